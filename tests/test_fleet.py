"""Real Prometheus and real Locust, on loopback."""

import base64
import contextlib
import http.server
import json
import os
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from conftest import WORKLOADS, cli, cli_json, judged, needs
from workloads import graphs, kinds, services

import leakcheck

USER, PASSWORD = "reader", "test-password"
PASSWORD_HASH = "$2b$04$wohK/M5PkJN/G/VK2LDe0uwu0n1EsIqfx.BR8qPvedcV2DWtoQs/q"
CREDENTIALS = {"PROMETHEUS_USERNAME": USER, "PROMETHEUS_PASSWORD": PASSWORD}
METRIC = "container_memory_working_set_bytes"
LOCUSTFILE = WORKLOADS / "locustfile.py"
MINUTES = 9 * 24 * 60  # more points than one reply may hold


def get(url):
    token = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    request = urllib.request.Request(url, headers={"Authorization": f"Basic {token}"})
    with urllib.request.urlopen(request, timeout=10) as reply:
        return reply.read()


@contextlib.contextmanager
def prometheus(folder, config="", ready="up or vector(1)"):
    needs("prometheus")
    port = services.free_port()
    (folder / "config.yml").write_text(config)
    (folder / "web.yml").write_text(json.dumps({"basic_auth_users": {USER: PASSWORD_HASH}}))
    command = [
        *("prometheus", f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"),
        *(f"--config.file={folder}/config.yml", f"--web.config.file={folder}/web.yml"),
        f"--storage.tsdb.path={folder}/data",
    ]
    url, end = f"http://127.0.0.1:{port}", time.monotonic() + 60
    with services.running(command, port):
        while time.monotonic() < end:
            with contextlib.suppress(OSError):
                if b'"value"' in get(f"{url}/api/v1/query?query={urllib.parse.quote(ready)}"):
                    break
            time.sleep(0.1)
        yield url


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    needs("promtool")
    folder, end = tmp_path_factory.mktemp("prometheus"), int(time.time()) - 4 * 3600
    lines = [
        f'{METRIC}{{namespace="shop",pod="{pod}"}} {size} {end - 60 * (MINUTES - minute)}\n'
        for seed, pod in enumerate(("api-0", "api-1", "cart-0"), 2)
        for minute, size in enumerate(
            graphs.graph("warm-up", pod == "cart-0", seed, MINUTES, (40, 60))[0]["rss_bytes"]
        )
    ]
    lines += [f"brief_bytes {n * 2**20} {end - 1000 + n}\n" for n in range(100, 400)]
    for minute in range(600):  # two processes with one saw; only the first restarts at each fall
        at, age = end - 60 * (600 - minute), minute % 70
        for name, started in (("crashes", at - 60 * age), ("collects", 1)):
            labels = f'{{job="app",instance="{name}"}}'
            lines += [f"process_resident_memory_bytes{labels} {(200 + age) * 2**20} {at}\n"]
            lines += [f"process_start_time_seconds{labels} {started} {at}\n"]
    lines.sort(key=lambda line: line.partition(" ")[0])
    (folder / "metrics").write_text("".join(lines) + "# EOF\n")
    backfill = (
        "promtool tsdb create-blocks-from openmetrics -q --max-block-duration=500h metrics data"
    )
    subprocess.run(backfill.split(), cwd=folder, check=True)
    with prometheus(folder) as url:
        yield url


def from_history(url, query, *options, credentials=CREDENTIALS):
    arguments = ["--prometheus", url, "--query", query, *options]
    return cli_json("analyze", *arguments, env=os.environ | credentials)


@pytest.mark.xdist_group("history")
def test_days_of_pods_come_in_pages_and_worst_first(history, monkeypatch):
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    diagnosis = leakcheck.analyze(prometheus=history, query=METRIC, since="10d", step="60s")
    assert diagnosis.series["name"][0] == "pod=cart-0"
    assert list(diagnosis.series["verdict"]) == ["leak", "cache", "cache"]
    assert diagnosis.to_dict()["horizon"]["seconds"] == pytest.approx(60 * MINUTES, abs=600)
    assert PASSWORD not in diagnosis.to_html()


@pytest.mark.xdist_group("history")
def test_five_minutes_in_a_week_are_found_and_their_echo_is_no_plateau(history):
    leak = from_history(history, "brief_bytes")["leak"]
    assert leak["bytes_per_hour"] == pytest.approx(3600 * 2**20, rel=0.01)


@pytest.mark.xdist_group("history")
def test_a_start_time_tells_restarts_from_collections(history):
    found = from_history(history, "process_resident_memory_bytes", "--since", "1d", "--step", "60s")
    verdicts = {each["name"]: each["verdict"] for each in found["series"]}
    assert verdicts == {"instance=crashes": "leak", "instance=collects": "stable"}


@pytest.mark.xdist_group("history")
def test_a_saved_reply(history):
    now = int(time.time())
    times = f"start={now - 60 * MINUTES}&end={now}&step=600"
    Path("reply.json").write_bytes(get(f"{history}/api/v1/query_range?query={METRIC}&{times}"))
    assert leakcheck.analyze("reply.json").series["verdict"][0] == "leak"
    Path("instant.json").write_bytes(get(f"{history}/api/v1/query?query=vector(1)"))
    with pytest.raises(leakcheck.UsageError, match="vector"):
        leakcheck.analyze("instant.json")


@pytest.mark.xdist_group("history")
@pytest.mark.parametrize(
    ("query", "credentials", "message"),
    [
        ("no_such_bytes", CREDENTIALS, "matched no series"),
        ("sum(", CREDENTIALS, "parse error"),
        (f"{METRIC} / 2^20", CREDENTIALS, "--unit"),
        (METRIC, {}, "PROMETHEUS_TOKEN"),
    ],
)
def test_what_prometheus_cannot_answer(history, query, credentials, message):
    result = from_history(history, query, credentials=credentials)
    assert (result["exit_code"], result["verdict"]) == (2, None)
    assert message in result["error"]


def test_a_time_out_is_reported_and_the_token_is_sent_but_not_shown():
    seen, done = [], threading.Event()

    class Silent(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers["Authorization"])
            done.wait(30)

    with http.server.HTTPServer(("127.0.0.1", 0), Silent) as server:
        threading.Thread(target=server.handle_request).start()
        url = f"http://127.0.0.1:{server.server_port}"
        result = from_history(
            url, METRIC, "--timeout", "2s", credentials={"PROMETHEUS_TOKEN": "t0ken"}
        )
        done.set()
    assert (result["exit_code"], seen) == (4, ["Bearer t0ken"])
    assert "timed out" in result["error"]
    assert "t0ken" not in json.dumps(result)


def with_locust(mode, path, *arguments):
    return judged(mode, "--locust", LOCUSTFILE, *arguments, env=CREDENTIALS | {"VISITED": path})


SESSIONS = """
import time
from locust import HttpUser, TaskSet, constant, task
class Shopping(TaskSet):
    wait_time = constant(30)
    @task
    def buy(self):
        self.client.get("/buffer?basket=7")
class Shopper(HttpUser):
    tasks = [Shopping]
    def on_start(self):
        self.client.post("/login")
        time.sleep(1)
"""


def test_users_log_in_once_and_their_tasks_run():
    Path("sessions.py").write_text(SESSIONS)
    options = ["--locust", "sessions.py", "--max-concurrency", 4, "--budget", "20s"]
    result = judged("soak", *options, *services.arguments("sync", "healthy"))
    routes = {route["name"]: route["completed"] for route in result["jobs"]["routes"]}
    assert routes == {"POST /login": 4, "GET /buffer": result["jobs"]["total"]}
    assert kinds.faults(services.PATHS["buffer"], result) == []


def test_nothing_passes_where_no_task_ran():
    Path("sessions.py").write_text(SESSIONS.replace("time.sleep(1)", "self.stop(force=True)"))
    options = ["--locust", "sessions.py", "--locust-workers", 1, "--budget", "14s"]
    result = judged("soak", *options, *services.arguments("sync", "healthy"))
    assert (result["exit_code"], "tasks ever ran" in result["error"]) == (4, True)


def test_a_locustfile_that_loads_something_else_does_not_pass():
    elsewhere = services.free_port()
    with services.running(services.command("sync", elsewhere), elsewhere):
        url = f"http://127.0.0.1:{elsewhere}/healthy"
        result = with_locust("soak", url, *services.arguments("flask", "healthy"))
    assert (result["exit_code"], "another host" in result["error"]) == (4, True)


def test_a_broken_locustfile_shows_its_own_error():
    Path("broken.py").write_text("import no_such_module")
    done = cli("soak", "--locust", "broken.py", *services.arguments("flask", "healthy"))
    assert (done.returncode, "no_such_module" in done.stdout) == (4, True)


def test_a_fleet_with_workers_started_apart_and_memory_from_prometheus(tmp_path):
    port, master = services.free_port(), services.free_port()
    job = {"job_name": "app", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    config = json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]})
    query = "process_resident_memory_bytes"
    worker = [sys.executable, "-m", "locust", "-f", "-", "--worker", "--master-port", str(master)]
    with (
        services.running(services.command("flask", port), port),
        prometheus(tmp_path, config, query) as url,
        subprocess.Popen(worker, env=os.environ | {"VISITED": "/rare"}) as remote,
    ):
        try:
            result = with_locust(
                *("soak", "", "--url", f"http://127.0.0.1:{port}/", "--budget", "25s"),
                *("--locust-master", f"127.0.0.1:{master}", "--locust-workers", "1"),
                *("--prometheus", url, "--query", query, "--scrape-interval", "400ms"),
            )
            assert remote.wait(20) == 0
        finally:
            remote.kill()
    assert kinds.faults(services.PATHS["rare"], result) == []


def test_memory_beside_the_history_that_locust_writes():
    port = services.free_port()
    command = [sys.executable, "-m", "locust", "-f", LOCUSTFILE, "--headless", "-u", "5", "-r", "1"]
    command += ["-t", "4s", "--csv", "load", "--csv-full-history", "-H", f"http://127.0.0.1:{port}"]
    with services.running(services.command("sync", port), port):
        subprocess.run(command, env=os.environ | {"VISITED": "/healthy"}, check=True)
    frame = graphs.graph("plain", False, 0, 300)[0].assign(
        time=lambda f: time.time() - f.index / 10
    )
    diagnosis = leakcheck.analyze(frame, load="load_stats_history.csv")
    assert "Locust's users" in diagnosis.to_dict()["read_as"]
    assert 1 <= diagnosis.plot().axes[1].dataLim.ymax <= 5
