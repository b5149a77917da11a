"""`record_celery` on a real worker and Redis."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import needs
from workloads.services import free_port, running

import leakcheck

TASKS = """
import celery, leakcheck, os, time
app = celery.Celery(broker="redis://127.0.0.1:PORT", backend="redis://127.0.0.1:PORT")
leakcheck.record_celery("jobs.jsonl")
@app.task
def slow():
    time.sleep(0.05)
@app.task(bind=True, autoretry_for=(ConnectionError,), default_retry_delay=0.1)
def flaky(self):
    if not self.request.retries:
        raise ConnectionResetError
@app.task(time_limit=1)
def overdue():
    time.sleep(60)
@app.task
def killed():
    os.kill(os.getpid(), 9)
@app.task(acks_late=True, reject_on_worker_lost=True)
def killed_once():
    if not os.path.exists("tried"):
        open("tried", "w").close()
        os.kill(os.getpid(), 9)
@app.task(acks_late=True, ignore_result=True)
def rejected():
    raise celery.exceptions.Reject("no", requeue=False)
"""


@pytest.fixture
def client():
    needs("redis-server")
    port = free_port()
    Path("tasks.py").write_text(TASKS.replace("PORT", str(port)))
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    worker = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "-c2", "--without-mingle"]

    def run(script):
        with running(redis, port), subprocess.Popen(worker) as process:
            try:
                command = [sys.executable, "-c", f"from tasks import *\n{script}"]
                subprocess.run(command, check=True, timeout=120)
            finally:
                process.terminate()
        return leakcheck.analyze("jobs.jsonl")

    return run


def test_waits_retries_and_the_knee(client):
    jobs = client("""
flaky.delay().get(timeout=60)
slow.apply_async(queue="nobody", priority=9)
for result in [slow.apply_async(priority=3) for _ in range(80)]:
    result.get(timeout=60)
""").to_dict()["jobs"]
    assert (jobs["total"], jobs["errors"], jobs["retries"]) == (
        83,
        {"network": 1},
        {"ConnectionResetError": 1},
    )
    assert (jobs["workloads"][0]["knee"], jobs["workloads"][0]["bottleneck"]) == (2, "workers")
    assert {(q["priority"], q["never_started"]) for q in jobs["queues"]} >= {(9, 1), (3, 0)}


def test_killed_and_rejected_tasks_fail_and_revoked_ones_do_not_starve(client):
    diagnosis = client("""
slow.delay().get(timeout=60)
app.control.revoke("unwanted", reply=True, limit=1, timeout=30)
slow.apply_async(task_id="unwanted", priority=1)
slow.apply_async(expires=0.0001, priority=2)
rejected.delay()
for result in [task.delay() for task in (overdue, killed, killed_once)]:
    result.get(timeout=60, propagate=False)
for _ in range(20):
    slow.delay().get(timeout=60)
""")
    jobs, summary = diagnosis.jobs, diagnosis.to_dict()["jobs"]
    assert sorted(jobs[jobs["failed"]]["profile"]) == [
        f"tasks.{name}" for name in ("killed", "killed_once", "overdue", "rejected")
    ]
    assert jobs["finished"].count() == len(jobs) == 26
    assert summary["starved"] == []
    assert summary["irregular_rows"]["cancelled attempts, left out"] == 2
