"""A function makes the load, and another program is measured."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import app, judged, needs
from workloads import services

import leakcheck

PROFILES = Path(__file__).parents[1] / "profiles"
ON_PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def profiles():
    return Path(shutil.copytree(PROFILES, "profiles"))


@pytest.fixture
def broker():
    needs("redis-server")
    port = services.free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with services.running(command, port):
        yield ON_PATH | {"REDIS_URL": f"redis://127.0.0.1:{port}"}


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_celery_worker_gives_its_line_and_holder(profiles, broker):
    leak = "    sent.append(bytearray(2000))\n    time.sleep"
    edit(profiles / "examples/invoices.py", "    time.sleep", leak)
    edit(profiles / "examples/invoices.py", "app = ", "sent = []\napp = ")
    found = judged("soak", profiles / "celery-worker.toml", env=broker)["leak"]
    assert found["holders"][0]["path"] == "invoices.sent"
    assert found["sites"][0]["code"] == "sent.append(bytearray(2000))"
    assert found["bytes_per_job"] == pytest.approx(2080, rel=0.25)


def test_the_login_flow_passes(profiles):
    environment = ON_PATH | {"ACCOUNTS_PORT": str(services.free_port())}
    assert judged("soak", profiles / "login-flow.toml", env=environment)["passed"]


def test_a_program_that_did_no_work_never_passes():
    job = app("import time\ndef job(): time.sleep(0.001)")
    result = judged("soak", job, "--budget", "8s", "--", "sleep", "60")
    assert (result["exit_code"], "did not reach them" in result["error"]) == (4, True)


WORKER = """import sys, time
kept = []
for line in sys.stdin:
    time.sleep(0.002)
    kept.append(bytes(20_000) + b"!")
"""


def test_a_reading_waits_for_a_running_worker_to_drain():
    with subprocess.Popen([sys.executable, "-c", WORKER], stdin=subprocess.PIPE) as worker:
        job = lambda: os.write(worker.stdin.fileno(), b"\n")  # noqa: E731
        leak = leakcheck.soak(job, pid=worker.pid, budget="14s", concurrency=1).to_dict()["leak"]
    assert leak["bytes_per_job"] == pytest.approx(20_050, rel=0.1)
    assert leak["holders"][0]["path"] == "__main__.kept"
