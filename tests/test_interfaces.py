"""The command line and the Python API, as a user meets them."""

import asyncio
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from conftest import app, cli, cli_json, judged
from forking import in_its_own_process

import leakcheck

CONTRACT = {"schema", "verdict", "passed", "run", "resolution", "horizon", "rss", "leak", "cache"}
CONTRACT |= {"capacity", "jobs", "series", "gates", "warnings"}


def test_run_steps_twice_then_soaks_and_analyze_agrees():
    job = app("import time\ndef job(): time.sleep(0.001)")
    result = judged("run", job, env={"WITH_PICTURE": "1"})
    assert result.keys() >= CONTRACT
    assert result["verdict"] == "stable"
    assert cli_json("analyze", result["run"]) == result
    saved = leakcheck.analyze(result["run"])
    assert list(saved.steps["concurrency"][:22]) == 2 * [1, 2, 4, 8, 16, 32, 16, 8, 4, 2, 1]
    assert saved.samples["phase"].iloc[-1] == "soak"
    assert Path(result["run"], "memory.png").read_bytes().startswith(b"\x89PNG")


def test_demo():
    done = cli("demo")
    assert done.returncode == 0, done.stdout
    assert all(word in done.stdout for word in ("LEAK", "SATURATION", "CACHE", "[[cache]]"))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "leakcheck", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not any(name in imported for name in ("pandas", "pydantic", "rich", "statsmodels"))


@in_its_own_process
def test_a_closure_with_set_up_and_tear_down_has_every_job_recorded():
    made = []

    async def call(calls):
        calls["made"] += 1
        if calls["made"] % 4 == 0:
            raise ConnectionResetError
        await asyncio.sleep(0.001)

    around = {"setup": lambda: {"made": 0}, "teardown": lambda calls: made.append(calls["made"])}
    diagnosis = leakcheck.soak(lambda calls: call(calls), **around)  # which has to be awaited
    jobs, summary = diagnosis.jobs, diagnosis.to_dict()["jobs"]
    assert (diagnosis.passed, jobs["worker"].nunique()) == (True, 8)
    assert [len(jobs)] == [summary["total"]] == made
    assert (jobs["outcome"] == "ConnectionResetError").sum() == len(jobs) // 4
    assert summary["errors"] == {"network": len(jobs) // 4}
    assert ((jobs["enqueued"] <= jobs["started"]) & (jobs["started"] <= jobs["finished"])).all()
    assert "25% of the attempts failed" in " ".join(repr(diagnosis).split())
    assert len(diagnosis.plot().axes) == 3


def test_arrivals_that_could_not_start_are_reported():
    kept_up = leakcheck.soak(app("import time\ndef job(): time.sleep(0.01)"), rate=200, budget=6)
    assert kept_up.samples["throughput"].iloc[-5:].median() == pytest.approx(200, rel=0.1)
    behind = leakcheck.soak("app.py:job", rate=1000, concurrency=2, budget="4s")
    assert "undelivered_load" in [warning["code"] for warning in behind.to_dict()["warnings"]]
    assert (behind.jobs["started"] - behind.jobs["enqueued"]).max() > 0.02


def test_the_target_sees_only_its_own_environment():
    venv.create("bare", symlinks=True)
    source = """import importlib.util
assert not any(map(importlib.util.find_spec, ['psutil', 'leakcheck', 'driver']))
def job(): pass"""
    assert cli_json("soak", app(source), "--python", "bare/bin/python")["verdict"] == "stable"


def test_after_a_warm_up_a_million_empty_jobs_leave_no_growth():
    samples = leakcheck.soak(app("def job(): pass"), min_jobs=2_000_000, warmup=5000).samples
    assert samples[samples["phase"] == "warmup"]["jobs"].iloc[-1] == 5000
    late = samples[samples["jobs"] <= samples["jobs"].iloc[-1] - 1_000_000].iloc[-1]
    assert samples["live"].iloc[-1] - late["live"] < 2048


def test_the_lines_that_a_cache_verdict_prints_make_it_a_gate():
    app("""import cachetools, itertools, threading, time
cache, numbers, lock = cachetools.LRUCache(1_000_000), itertools.count(), threading.Lock()
def job():
    with lock:
        cache[next(numbers)] = bytearray(1000)
    time.sleep(0.001)""")
    printed = cli("soak", "app.py:job", env={"COLUMNS": "200"}).stdout
    lines = "\n".join(printed[printed.index("[[cache]]") :].splitlines()[:4])
    Path("p.toml").write_text(f'[target]\nfunction = "app.py:job"\n{lines}')
    result = cli_json("soak", "p.toml")
    assert (result["verdict"], result["passed"]) == ("cache", True)
    assert result["cache"]["bytes"] < result["cache"]["bound"]
