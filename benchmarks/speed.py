"""Time to a verdict, the cost of driving a job, and start-up. Run it on an idle machine."""

import functools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import leakcheck

KINDS = Path(__file__).parents[1] / "tests" / "workloads" / "kinds.py"
LEAKCHECK = Path(sys.executable).with_name("leakcheck")


def seconds(*command, repeats=1, code=0):
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            assert subprocess.run(command, cwd=folder, capture_output=True).returncode == code
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def bare_call(calls=5_000_000):
    def job():
        pass

    started = time.perf_counter()
    for _ in range(calls):
        job()
    return (time.perf_counter() - started) / calls


def main():
    start_up = functools.partial(seconds, repeats=21)
    ours, floor = start_up(LEAKCHECK, "--help"), start_up(sys.executable, "-c", "import click")
    print(f"--help: {ours * 1e3:.0f} ms, {ours / floor:.2f} times `import click`")
    with tempfile.TemporaryDirectory() as folder:
        samples = leakcheck.soak(f"{KINDS}:empty", concurrency=1, out=folder).samples
        stored = Path(folder, "jobs.arrows").stat().st_size / samples["jobs"].iloc[-1]
    cost = samples["seconds"].sum() / samples["completed"].sum()
    print(f"an empty job: {cost * 1e6:.2f} us, {cost / bare_call():.1f} times a bare call")
    print(f"on disk: {stored:.1f} B/job")
    late = samples[samples["jobs"] >= 10_000]
    growth, jobs = (late[name].iloc[-1] - late[name].iloc[0] for name in ("live", "jobs"))
    print(f"growth in the target: {growth} B over {jobs:,} jobs")
    for mode, job in (("soak", "healthy"), ("run", "healthy"), ("run", "python_leak")):
        took = seconds(LEAKCHECK, mode, f"{KINDS}:{job}", code=job != "healthy")
        print(f"{mode} {job}: {took:.1f} s")


if __name__ == "__main__":
    main()
