"""A callable runs in the process that passed it, and leaves that process as it was."""

import asyncio
import contextvars
import itertools
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
import pytest
from forking import in_its_own_process

import leakcheck

QUICK = {"budget": "60s", "pass_after": "0.5s", "max_concurrency": 1}
tenant = contextvars.ContextVar("tenant")


def send_email(to):
    Path("really sent").touch()


@in_its_own_process
def test_a_job_sees_mocks_connections_threads_and_context_and_their_records_are_no_leak():
    database, soak, before = sqlite3.connect(":memory:"), leakcheck.soak, dict(os.environ)
    database.execute("create table orders as select 7 as id")
    tenant.set("north")
    with ThreadPoolExecutor(1) as pool, mock.patch(f"{__name__}.send_email") as sent:
        pool.submit(int).result()
        threads, children = threading.active_count(), psutil.Process().children()

        def job():
            order = database.execute("select id from orders").fetchone()
            send_email(pool.submit(str, order).result() + tenant.get())

        diagnosis = soak(job, **QUICK)
        assert (threading.active_count(), psutil.Process().children()) == (threads, children)
    assert diagnosis.passed, diagnosis
    assert sent.call_count == diagnosis.to_dict()["jobs"]["total"] > 100
    sent.assert_called_with("(7,)north")
    assert not Path("really sent").exists()
    assert dict(os.environ) == before


@in_its_own_process
def test_an_async_job_runs_on_the_loop_that_is_waiting_for_it():
    async def main():
        requests, answered = asyncio.Queue(), itertools.count()

        async def serve():
            while reply := await requests.get():
                reply.set_result(next(answered))

        async def job():
            requests.put_nowait(reply := loop.create_future())
            await reply

        loop, server = asyncio.get_running_loop(), asyncio.create_task(serve())
        diagnosis = leakcheck.soak(job, **QUICK)
        requests.put_nowait(None)
        await server
        return diagnosis, next(answered)

    diagnosis, answered = asyncio.run(main())
    assert (diagnosis.passed, diagnosis.to_dict()["jobs"]["total"]) == (True, answered)


def test_state_that_cannot_be_kept_is_refused_before_any_job():
    with pytest.raises(leakcheck.UsageError, match="another process"):
        leakcheck.soak(lambda: send_email("me"), python=sys.executable)
    assert not Path("really sent").exists()


def rows():
    yield 1


async def returns_a_coroutine():
    return asyncio.sleep(0)


@pytest.mark.parametrize("job", [lambda: rows(), returns_a_coroutine])
def test_a_job_that_only_returns_its_work_has_not_run(job):
    with pytest.raises(leakcheck.UsageError, match="never ran"):
        leakcheck.soak(job, **QUICK)


@in_its_own_process
def test_a_job_that_hangs_gives_the_caller_back_its_thread():
    torn_down = []
    diagnosis = leakcheck.soak(
        lambda: time.sleep(999), teardown=lambda: torn_down.append(1), budget="6s"
    )
    assert (diagnosis.exit_code, torn_down) == (4, [1])
    assert "time.sleep(999)" in diagnosis.to_dict()["error"]


@in_its_own_process
def test_ctrl_c_stops_every_worker_and_saves_the_run():
    calls = itertools.count()

    def job():
        time.sleep(0.001)
        if next(calls) == 200:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        leakcheck.soak(job, out="run")
    assert not any("leakcheck" in thread.name for thread in threading.enumerate())
    assert leakcheck.analyze("run").exit_code == 3


SUITE = """
import itertools, logging, threading, uuid
workers = set()

def signup():
    from django.contrib.auth.models import Group
    assert Group.objects.filter(name="staff").exists()
    Group.objects.create(name=uuid.uuid4().hex).delete()
    logging.getLogger("shop").warning("signed up")
    workers.add(threading.current_thread())

def test_database(leakcheck, db):
    from django.contrib.auth.models import Group
    Group.objects.create(name="staff")
    leakcheck(signup)
    assert workers == {threading.current_thread()}

def test_assertion(leakcheck):
    calls = itertools.count()
    def job():
        assert next(calls) != 20, "wrong answer"
    leakcheck(job)
"""
SETTINGS = """
SECRET_KEY = "x"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "real.sqlite3"}}
"""


def test_under_pytest_with_django():
    Path("test_suite.py").write_text(SUITE)
    Path("settings.py").write_text(SETTINGS)
    command = [sys.executable, "-m", "pytest", "--ds", "settings", "-q"]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in printed, printed
    assert "test_assertion - AssertionError: wrong answer" in printed
    assert not Path("real.sqlite3").exists()
