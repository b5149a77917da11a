"""The recorder and admission control, in hosts that do the awkward things that real ones do."""

import asyncio
import contextlib
import dataclasses
import datetime
import decimal
import gc
import inspect
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

import leakcheck
from leakcheck.production import admission


def run_host(script):
    source = "import leakcheck, os, resource\n" + textwrap.dedent(script)
    done = subprocess.run([sys.executable, "-B", "-c", source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def logged():
    return leakcheck.analyze("jobs.jsonl").jobs


def test_a_host_that_closes_its_descriptors_keeps_its_own_file():
    run_host("""
        log = leakcheck.JobLog("jobs.jsonl")
        with log.attempt(): pass
        os.closerange(3, 64)
        with open("ledger", "w") as ledger, log.attempt():
            ledger.write("paid")
    """)
    assert Path("ledger").read_text() == "paid"
    assert logged()["finished"].count() == 2


def test_a_log_for_each_call_leaves_nothing_behind():
    before = psutil.Process().num_fds()
    for _ in range(50):
        with leakcheck.JobLog("jobs.jsonl").attempt():
            pass
    gc.collect()
    assert psutil.Process().num_fds() <= before
    assert not any(type(each) is leakcheck.JobLog for each in gc.get_objects())


def test_rows_wait_for_a_descriptor_and_are_warned_of_once():
    done = run_host("""
        import contextlib, time
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        log, held = leakcheck.JobLog("jobs.jsonl"), []
        for n in range(60):
            with contextlib.suppress(OSError), log.attempt(n):
                time.sleep(0.004)
                held.append(open(os.devnull))
        leakcheck.JobLog("jobs.jsonl")
        print(len(held), log.dropped)
        held.clear()
    """)
    opened, dropped = map(int, done.stdout.split())
    assert dropped >= 2 * (60 - opened)
    assert done.stderr.count("Cannot write") == 1
    assert logged()["code"].value_counts().to_dict() == {"EMFILE": 60 - opened}
    assert logged()["finished"].count() == 60


def test_a_missing_or_removed_folder_is_made():
    job = leakcheck.JobLog("logs/today/jobs.jsonl").job()(abs)
    job(1)
    shutil.rmtree("logs")
    job(2)
    assert len(leakcheck.analyze("logs/today/jobs.jsonl").jobs) == 1


def test_a_child_forked_within_an_attempt_does_not_end_it():
    run_host("""
        with leakcheck.JobLog("jobs.jsonl").attempt():
            if not os.fork():
                raise SystemExit(3)
            os.wait()
    """)
    assert logged()["failed"].tolist() == [False]


ODD_VALUES = [
    *(float("nan"), float("-inf"), True, -1, 0, 2.5, 10**400, decimal.Decimal("1.5"), 45_000.0),
    *("", "total", "null", "\udcff", 'a"\n\0', "2026-10-01T00:00:00Z", b"\xff", (1, 2), None),
    *(time.time() * 1000, datetime.datetime.min, datetime.date(2026, 10, 1)),
]


@pytest.mark.parametrize("field", ["id", "profile", "priority", "attempt", "enqueued_at"])
def test_whatever_the_recorder_accepts_can_be_read(field):
    for number, value in enumerate(ODD_VALUES):
        for path in (f"{number}.jsonl", "jobs.jsonl"):
            log = leakcheck.JobLog(path)
            with log.attempt():
                pass
            with contextlib.suppress(KeyError), log.attempt(**{field: value}) as attempt:
                attempt.step(value)
                raise KeyError
            assert log.dropped == 0
        assert leakcheck.analyze(f"{number}.jsonl").to_dict()["jobs"]["total"] == 2
    assert logged()["failed"].sum() == len(ODD_VALUES)


def test_a_log_whose_jobs_are_all_unfinished_can_be_read():
    log = leakcheck.JobLog("jobs.jsonl")
    log.enqueued("waits")
    assert len(logged()) == 1
    log.attempt("runs").__enter__().suspend()
    assert logged()["started"].count() == 1


def rows(fail):
    leakcheck.mark_step("read")
    got = yield 1
    time.sleep(0.05)
    if fail:
        raise ConnectionError
    return got


async def async_rows(fail):
    yield 1
    await asyncio.sleep(0.05)
    if fail:
        raise ConnectionError


@pytest.mark.parametrize("function", [rows, lambda fail: rows(fail)])
def test_a_generator_is_recorded_as_it_ends(function):
    job = leakcheck.JobLog("jobs.jsonl").job()(function)
    assert inspect.isgeneratorfunction(job) == inspect.isgeneratorfunction(function)
    whole, failing, abandoned = job(False), job(True), job(False)
    assert [next(each) for each in (whole, failing, abandoned)] == [1, 1, 1]
    leakcheck.mark_step("the reader's own")
    with pytest.raises(StopIteration, match="sent"):
        whole.send("sent")
    with pytest.raises(ConnectionError):
        next(failing)
    abandoned.close()
    jobs = logged().sort_values("finished")
    assert jobs["failed"].tolist() == [False, True, False]
    assert (jobs["finished"] - jobs["started"]).min() > 0.04
    assert jobs["step"].dropna().tolist() == ["read"]


@pytest.mark.parametrize("function", [async_rows, lambda fail: async_rows(fail)])
def test_an_async_generator_is_recorded_as_it_ends(function):
    job = leakcheck.JobLog("jobs.jsonl").job()(function)

    async def read():
        assert [row async for row in job(False)] == [1]
        with pytest.raises(ConnectionError):
            _ = [row async for row in job(True)]
        async with contextlib.aclosing(job(True)) as abandoned:
            await anext(abandoned)

    asyncio.run(read())
    assert logged()["failed"].tolist() == [False, True, False]


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    key: str


def test_exceptions_pass_through_admission_untouched():
    gate, error = leakcheck.Admission(2), Frozen("a")

    async def handle():
        try:
            async with gate.admit_async():
                raise error
        except Frozen as caught:
            return caught

    with pytest.raises(Frozen) as raised, gate.admit():
        raise error
    assert raised.value is asyncio.run(handle()) is error


def test_a_failing_reader_of_memory_fails_no_job(monkeypatch, caplog):
    monkeypatch.setattr(admission, "LONGEST_WINDOW_SECONDS", 0)
    gate = leakcheck.Admission(1, memory=lambda: 1 // 0)
    with gate.admit():
        pass
    assert (gate.in_flight, "ZeroDivisionError" in caplog.text) == (0, True)


def test_a_child_forked_in_a_slot_starts_with_all_of_its_own():
    done = run_host("""
        gate = leakcheck.Admission(1)
        with gate.admit():
            if not (child := os.fork()):
                with gate.admit():
                    print(gate.in_flight)
        print(gate.in_flight) if not child else os.wait()
    """)
    assert done.stdout.split() == ["1", "0"]
