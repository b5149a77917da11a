"""The peers' side of `cases.py`. It runs in a case's environment, on the workload in $WORKLOAD.

`python case_peers.py psleak` and `python case_peers.py rss` print JSON lines, and pytest runs the
test for pytest-memray. Each peer calls the job in a plain loop on one thread.
"""

import gc
import math
import os
import resource
import runpy
import sys
import time
from pathlib import Path

SECONDS = 20  # about what leakcheck takes over a clear leak or a cache
WARM_UP = 0.2  # the share of a run that is not judged
PERIOD = 0.01  # the fastest leaks reach a limit within a second, and still need samples
MAX_RSS = 2 * 2**30
MAX_THREADS = 2000


def load():
    return runpy.run_path(os.environ["WORKLOAD"])["job"]


def loop(job, seconds, jobs=math.inf):
    """Call the job and yield RSS now and then. Stop before a leak can make the job fail."""
    max_fds = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    end = time.monotonic() + seconds
    while jobs and (now := time.monotonic()) < end:
        while jobs and time.monotonic() < now + PERIOD:
            job()
            jobs -= 1
        lines = Path("/proc/self/status").read_text().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        rss = int(status["VmRSS"].split()[0]) * 1024
        yield rss
        if (
            rss > MAX_RSS
            or int(status["Threads"]) > MAX_THREADS
            or int(status["FDSize"]) >= max_fds
        ):
            return


def run_psleak():
    import psleak

    # Its garbage check fails any job that makes a reference cycle, even one that GC frees. Its
    # README shows this way to switch that off. All else is at its defaults.
    checkers = psleak.Checkers.exclude("gcgarbage")
    job = load()
    try:
        psleak.MemoryLeakTestCase().execute(job, checkers=checkers)
    except psleak.Error:
        print("true")
    else:
        print("false")


def run_rss():
    # Printed at once, because a list of samples would itself be a rising trend.
    for rss in loop(load(), SECONDS):
        print(rss, flush=True)


if __name__ == "__main__":
    {"psleak": run_psleak, "rss": run_rss}[sys.argv[1]]()
elif "pytest" in sys.modules:
    import pytest

    @pytest.fixture
    def warm_job():
        # Fixtures are not tracked, so lazy imports and small caches do not count.
        job = load()
        for _ in loop(job, SECONDS * WARM_UP, jobs=1000):
            pass
        return job

    # The limit is the one in its manual. The manual's 100 calls would show no leak under 10 KiB a
    # job; these show one of 11 B.
    @pytest.mark.limit_leaks("1 MB")
    def test_job(warm_job):
        for _ in loop(warm_job, SECONDS * (1 - WARM_UP), jobs=100_000):
            pass
        gc.collect()
