"""`compare` on repeated runs, the pytest plugin's cost, and a report of ten million jobs.

Usage: python benchmarks/gating.py [compare|plugin|report]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed import KINDS, LEAKCHECK

import leakcheck

PAIRS = 20
WORKLOAD = """
import ctypes, itertools, os, threading, time
pool = threading.Semaphore(int(os.environ["POOL"]))
numbers, libc = itertools.count(), ctypes.CDLL(None)
LEAKS = os.environ["LEAKS"] == "yes"
def job():
    if LEAKS and next(numbers) % 2:
        libc.malloc(24)  # a chunk of 32 bytes
    with pool:
        time.sleep(0.001)
"""


def timed(*command, folder):
    """Seconds and peak MiB."""
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def compare(folder):
    (folder / "app.py").write_text(WORKLOAD)

    def run(name, pool=8, leaks="no"):
        os.environ.update(POOL=str(pool), LEAKS=leaks)
        return leakcheck.run(f"{folder}/app.py:job", out=folder / name)

    old = run("old")
    passed = sum(leakcheck.compare(old, run(f"same-{n}")).passed for n in range(PAIRS))
    print(f"the same code: {passed} of {PAIRS} pass")
    for name, change in (("16 B/job", {"leaks": "yes"}), ("half the pool", {"pool": 4})):
        changes = leakcheck.compare(old, run(name[:2], **change)).changes
        print(f"{name}: {[each.name for each in changes if each.regressed]} regressed")


def plugin(folder):
    (folder / "test_idle.py").write_text("def test_idle(): pass")
    (folder / "test_gate.py").write_text("def test_gate(leakcheck): leakcheck(lambda: str(1))")
    pytest = [sys.executable, "-m", "pytest", "-q"]
    idle, without = [*pytest, "test_idle.py"], [*pytest, "-p", "no:leakcheck", "test_idle.py"]
    pairs = [(timed(*idle, folder=folder)[0], timed(*without, folder=folder)[0]) for _ in range(15)]
    added = statistics.median(one - other for one, other in pairs)
    start = statistics.median(one for one, _ in pairs)
    gate = timed(*pytest, "test_gate.py", folder=folder)[0]
    print(
        f"the plugin adds {added * 1e3:.0f} ms to {start:.2f} s; a healthy gate adds"
        f" {gate - start:.1f} s"
    )


def report(folder):
    timed(
        LEAKCHECK, "run", f"{KINDS}:empty", "--min-jobs", "10000000", "--out", "run", folder=folder
    )
    seconds, peak = timed(LEAKCHECK, "report", "run", folder=folder)
    jobs = leakcheck.analyze(folder / "run").to_dict()["jobs"]["total"]
    size = (folder / "run/report.html").stat().st_size / 1e6
    print(f"{jobs:,} jobs judged and reported in {seconds:.1f} s and {peak:.0f} MiB; {size:.2f} MB")


if __name__ == "__main__":
    for benchmark in (compare, plugin, report):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
