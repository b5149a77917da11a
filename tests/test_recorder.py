import asyncio
import contextlib
import shutil
import subprocess
import sys
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import cli, needs
from playwright.sync_api import sync_playwright

import leakcheck
from leakcheck.agent.classify import classify

WORKERS = """
import multiprocessing, leakcheck
log = leakcheck.JobLog("jobs.jsonl")
@log.job()
def job(_): pass
job(0)
with multiprocessing.get_context("fork").Pool(4) as pool:
    pool.map(job, range(4000), chunksize=10)
import sys; assert "pandas" not in sys.modules
"""


def test_threads_and_tasks():
    log = leakcheck.JobLog("jobs.jsonl", rules={KeyError: "auth"}, browsers=lambda: 2)

    @log.job(profile="threads", priority=3)
    def job(number):
        leakcheck.mark_step("login")
        return {}[number] if number == 7 else number

    @log.job()
    async def task():
        await asyncio.sleep(0.01)

    async def tasks():
        await asyncio.gather(*(task() for _ in range(20)))

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(job, number) for number in range(100)]
    asyncio.run(tasks())
    log.enqueued("never", profile="bulk")
    jobs = leakcheck.analyze("jobs.jsonl").jobs
    assert isinstance(futures[7].exception(), KeyError)
    assert jobs["profile"].value_counts().to_dict() == {"threads": 100, "task": 20, "bulk": 1}
    assert jobs[jobs["failed"]][["error", "code", "step"]].values.tolist() == [
        ["auth", "KeyError", "login"]
    ]
    assert (jobs["tasks_start"].max(), jobs["browsers_end"].max()) == (20, 2)


def test_a_priority_may_be_a_word_or_any_number():
    log, priorities = leakcheck.JobLog("jobs.jsonl"), ["high", 1234567, 0.5]
    for priority in priorities:
        with log.attempt(priority=priority):
            pass
    assert list(leakcheck.analyze("jobs.jsonl").jobs["priority"]) == list(map(str, priorities))


def test_many_processes_share_a_log_and_need_no_pandas():
    subprocess.run([sys.executable, "-c", WORKERS], check=True)
    jobs = leakcheck.analyze("jobs.jsonl").jobs
    assert len(jobs) == jobs["id"].nunique() == jobs["finished"].count() == 4001


def test_a_full_disk_breaks_no_job_and_is_counted():
    script = """
import leakcheck, resource
log = leakcheck.JobLog("jobs.jsonl")
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, -1))
assert [log.job()(abs)(-n) for n in range(3000)] == list(range(3000))
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
log.job()(abs)(1)
print(log.dropped)"""
    dropped = int(subprocess.run([sys.executable, "-B", "-c", script], capture_output=True).stdout)
    irregular = leakcheck.analyze("jobs.jsonl").to_dict()["jobs"]["irregular_rows"]
    assert irregular["rows that the recorder could not write"] == dropped > 50


def test_disk_use_is_bounded():
    job = leakcheck.JobLog("jobs.jsonl", max_size="200KiB", sample=0).job()(abs)
    for number in range(5000):
        job(number)
    assert sum(path.stat().st_size for path in Path().iterdir()) < 210 * 1024
    assert len(leakcheck.analyze("jobs.jsonl").jobs) > 150


def test_a_browser_failure_has_a_private_trace_that_reports_leave_out():
    needs("chromium")
    log = leakcheck.JobLog("jobs.jsonl", sample=0)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content("<p>private words</p>")
        for selector in ("p", "p", "#missing"):
            with contextlib.suppress(Exception), log.attempt() as attempt:
                attempt.page = page
                attempt.step("click")
                page.click(selector, timeout=200 if selector == "#missing" else 20_000)
    files = sorted(Path("jobs.jsonl.traces").iterdir())
    assert [(f.name.partition(".")[2], f.stat().st_mode & 0o777) for f in files] == [
        ("dom.txt", 0o600),
        ("jpg", 0o600),
        ("txt", 0o600),
    ]
    assert leakcheck.analyze("jobs.jsonl").to_dict()["jobs"]["errors"] == {"selector": 1}
    for options, shown in (([], False), (["--with-traces"], True)):
        cli("report", "jobs.jsonl", *options)
        assert ("private words" in Path("jobs.jsonl.html").read_text()) == shown


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ConnectionRefusedError(), ("ConnectionRefusedError", "network")),
        (OSError(24, "Too many open files"), ("EMFILE", "resource")),
        (urllib.error.HTTPError("", 401, "", None, None), ("HTTP 401", "auth")),
        (UnicodeError(), ("UnicodeError", "validation")),
        (KeyError(), ("KeyError", "unknown")),
    ],
)
def test_error_classes(error, expected):
    assert classify(error) == expected
