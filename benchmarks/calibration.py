"""How often leakcheck is wrong at default settings, and whether its intervals hold the truth.

Usage: python benchmarks/calibration.py [healthy|intervals|tiny|runtimes|JOB]...
A job is one of healthy.py's. Two runs go at a time.
"""

import contextlib
import ctypes.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import healthy

KINDS = Path(__file__).parents[1] / "tests" / "workloads" / "kinds.py"
MODES = ("run", "soak")
LEAKING = """import ctypes, itertools, random
libc, numbers, kept = ctypes.CDLL(None), itertools.count(), None
def job():
    global kept
    sum(range(2000))
    if {when}:
        {keep}
"""
# How to keep something, and the chunk that it takes. glibc adds 8 bytes and rounds up to 16. A pair
# is 56 bytes in pymalloc's block of 64, and chaining pairs needs no list that grows in stairs.
CHUNKS = {
    "malloc24": ("libc.malloc(24)", 32),
    "malloc200": ("libc.malloc(200)", 208),
    # Written to, since untouched pages are not resident, and a large leak's rate is RSS's.
    "strdup5000": ("libc.strdup(b'x' * 4999)", 5008),
    "pair": ("kept = (kept, None)", 64),
    # The call comes first: a change of thread during it would lose a link of the chain.
    "bytes1000": ("kept = (bytes(1000), kept)", 64 + 1056),
}
# When to keep it, and for what share of the jobs.
PATTERNS = {
    "always": ("True", 1),
    "every7": ("next(numbers) % 7 == 0", 1 / 7),
    "every30": ("next(numbers) % 30 == 0", 1 / 30),
    "random2": ("random.random() < 1 / 2", 1 / 2),
    "random10": ("random.random() < 1 / 10", 1 / 10),
    "random30": ("random.random() < 1 / 30", 1 / 30),
}


class Case(NamedTuple):
    name: str
    arguments: tuple
    truth: float = 0  # bytes per job
    environment: tuple = ()


@contextlib.contextmanager
def busy_core():
    # It also ends by itself, should this script be killed.
    source = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with subprocess.Popen([sys.executable, "-c", source]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def measure(folder, case):
    out, started = tempfile.mkdtemp(prefix=f"{case.name}-", dir=folder), time.monotonic()
    command = [sys.executable, "-m", "leakcheck", *case.arguments, "--json", "--out", out]
    done = subprocess.run(command, capture_output=True, env=os.environ | dict(case.environment))
    result = json.loads(done.stdout)
    right, detail = result["passed"], ""
    if case.truth:
        right = result["verdict"] == "leak" and result["leak"]["resource"] == "memory"
    if case.truth and right:
        rate, (low, high) = result["leak"]["bytes_per_job"], result["leak"]["interval"]
        result["covered"] = low <= case.truth <= high
        detail = f"{case.truth:.6g} B/job read as {rate:.6g} ({low:.6g} to {high:.6g})"
        detail += "" if result["covered"] else f" MISSED {out}"
    elif not right:
        detail = f"{out} {result['error'] or ' '.join(result['reasons'])}"
    line = f"{'right' if right else 'WRONG'} {case.name:32}{result['verdict']!s:13}"
    print(f"{line}{time.monotonic() - started:5.1f} s {detail}\n", end="", flush=True)
    return result | {"right": right}


def measure_all(folder, cases):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda case: measure(folder, case), cases))


def healthy_jobs(folder, jobs=healthy.JOBS):
    results = []
    for beside, context in [("alone", contextlib.nullcontext), ("busy", busy_core)] * 2:
        cases = [
            Case(f"{job}-{mode}-{beside}", (mode, f"{healthy.__file__}:{job}"))
            for mode, job in itertools.product(MODES, jobs)
        ]
        with context():
            results += measure_all(folder, cases)
    leaks = sum(result["verdict"] == "leak" for result in results)
    passes = sum(result["right"] for result in results)
    print(f"healthy: {passes} of {len(results)} passed, and {leaks} were called a leak")
    return not leaks and passes >= 0.97 * len(results)


def intervals(folder):
    cases = []
    for number, (chunk, pattern) in enumerate(itertools.product(CHUNKS, PATTERNS)):
        (keep, size), (when, share) = CHUNKS[chunk], PATTERNS[pattern]
        path = Path(folder, f"{chunk}_{pattern}.py")
        path.write_text(LEAKING.format(when=when, keep=keep))
        mode = MODES[(number + number // len(PATTERNS)) % 2]
        cases.append(Case(f"{path.stem}-{mode}", (mode, f"{path}:job"), size * share))
    results = measure_all(folder, cases)
    found, covered = (sum(each.get(key, 0) for each in results) for key in ("right", "covered"))
    print(f"intervals: {found} of {len(cases)} leaks found, and {covered} intervals held the truth")
    return found == len(cases) and covered >= 0.9 * len(cases)


def all_right(name, results):
    right = sum(result["right"] for result in results)
    print(f"{name}: {right} of {len(results)} right")
    return right == len(results)


def tiny(folder):
    cases = [Case(f"one_byte-{mode}", (mode, f"{KINDS}:native_one_byte"), 1) for mode in MODES]
    with busy_core():
        return all_right("1 B/job beside a busy core", measure_all(folder, cases * 2))


def runtimes(folder):
    path = Path(folder, "runtime_leak.py")
    path.write_text(LEAKING.format(when="next(numbers) % 8 == 0", keep="libc.malloc(100)"))
    pythons = filter(shutil.which, (f"python3.{minor}" for minor in range(10, 20)))
    setups = [(python, ("--python", python), ()) for python in pythons]
    setups.append(("malloc", (), (("PYTHONMALLOC", "malloc"),)))
    if jemalloc := ctypes.util.find_library("jemalloc"):
        setups.append(("jemalloc", (), (("LD_PRELOAD", jemalloc),)))
    else:
        print("jemalloc is not installed, so it is left out")
    # 100 bytes take 112 in glibc and in jemalloc alike.
    jobs = {"healthy": (f"{healthy.__file__}:json_round_trip", 0), "leak": (f"{path}:job", 112 / 8)}
    cases = [
        Case(f"{name}-{kind}", ("run", target, *options), truth, environment)
        for name, options, environment in setups
        for kind, (target, truth) in jobs.items()
    ]
    return all_right("runtimes", measure_all(folder, cases))


SECTIONS = {"healthy": healthy_jobs, "intervals": intervals, "tiny": tiny, "runtimes": runtimes}


def main(*wanted):
    if unknown := set(wanted) - {*SECTIONS, *healthy.JOBS}:
        return f"Unknown: {', '.join(unknown)}\n{__doc__}"
    folder = tempfile.mkdtemp(prefix="leakcheck-calibration-")
    met = [SECTIONS[name](folder) for name in wanted or SECTIONS if name in SECTIONS]
    if jobs := [name for name in wanted if name in healthy.JOBS]:
        met.append(healthy_jobs(folder, jobs))
    print(f"the runs are in {folder}")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
