"""Node, a JVM and Go, live. `test_replay.py` has more of each, as they were recorded."""

import json
import shutil
from pathlib import Path

from conftest import WORKLOADS, judged, needs
from workloads import services
from workloads.kinds import faults

import leakcheck

JOBS = WORKLOADS / "node/jobs.mjs"


def leak_of(server, path, budget, *options):
    needs({"jvm": "javac"}.get(server, server))
    result = judged("soak", "--budget", budget, *options, *services.arguments(server, path))
    assert faults(services.PATHS[path], result) == []
    return result["leak"]


def test_a_listener_in_express_has_its_holder_and_line():
    leak = leak_of("node", "listener", 120, "--keep-snapshots", "--out", "run")
    assert leak["sites"][0]["code"].endswith("// listener")
    (snapshot,) = Path("run/snapshots").iterdir()
    assert snapshot.stat().st_mode & 0o777 == 0o600


def test_a_jvm_has_its_class_and_its_own_limit():
    leak = leak_of("jvm", "small", 30, "--rate", 1500)
    assert leak["types"][0]["name"] == "Shop$Visit"
    assert leak["seconds_to_limit"] * leak["bytes_per_hour"] / 3600 < 256 * 2**20


def test_a_goroutine_leak_has_its_stack():
    assert leak_of("go", "goroutine", 14, "--rate", 500)["sites"][0]["native"] == ["main.wait"]


def test_a_node_job_that_fails_keeps_its_words_to_itself():
    needs("node")
    result = judged("soak", f"{JOBS}:refused", "--budget", "4s")
    assert (result["exit_code"], list(result["jobs"]["errors"])) == (4, ["network"])
    assert "sesame" not in json.dumps(result)


def test_contexts_that_playwright_for_node_never_closes_are_counted():
    needs("chromium")
    options = ["--setup", "launch", "--teardown", "close", "--concurrency", 1, "--budget", "10s"]
    environment = {"CHROMIUM": shutil.which("chromium"), "FORGET": "1"}
    result = judged("soak", f"{JOBS}:visit", *options, env=environment)
    samples = leakcheck.analyze(result["run"]).samples
    assert (samples["contexts"] == (samples["jobs"] + 1) // 2).all()
    assert not (result["passed"] or list(Path().rglob("*.heapsnapshot")))
