"""Break runs of leaking workloads. None may pass, leave a process behind, or fail to open.

Usage: python benchmarks/faults.py [kill|suspend|disk|clock]... [SEED]
Linux only. The clock section needs libfaketime. Two runs go at a time.
"""

import collections
import contextlib
import ctypes
import glob
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workloads import kinds, services

import leakcheck

COMMAND = [sys.executable, "-m", "leakcheck"]
BUDGET, FIRST_SECONDS, CLEANUP_SECONDS = 15, 5, 15
PR_SET_CHILD_SUBREAPER = 36
FAKETIME = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
# Generations below the controller. The guardian is the first.
DEPTHS = {"controller": 0, "target": 2, "worker": 3}
VICTIMS = [
    ("controller", "in_a_child_process"),
    ("controller", "gunicorn"),
    ("target", "python_leak"),
    ("target", "gunicorn"),
    ("worker", "in_a_child_process"),
    ("worker", "gunicorn"),
]


class Trial(NamedTuple):
    fault: str
    victim: str
    workload: str
    amount: int = 0  # seconds suspended, KiB of disk, or seconds that the clock steps by

    @property
    def budget(self):
        return BUDGET * 2 if self.fault == "clock" else BUDGET  # libfaketime slows start-up


def trials(section):
    if section == "kill":
        return [Trial("kill", *VICTIMS[number % len(VICTIMS)]) for number in range(100)]
    if section == "suspend":
        paused = [Trial("suspend", *each, 3) for each in VICTIMS]
        return paused + [Trial("freeze", *each) for each in VICTIMS if each[0] != "controller"]
    if section == "clock" and not FAKETIME:
        sys.exit("The clock section needs libfaketime.")
    amounts = {"disk": (4, 16, 32, 64, 128), "clock": (-86_400, -3600, 3600, 86_400)}[section]
    workloads = ("python_leak", "gunicorn")
    return [Trial(section, "controller", each, amount) for each in workloads for amount in amounts]


def find(victim, controller):
    """Waits until there is such a process, and gives all that there are."""
    while controller.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            found = [controller]
            for _ in range(DEPTHS[victim]):
                found = [child for parent in found for child in parent.children()]
            if found := [each for each in found if "resource_tracker" not in str(each.cmdline())]:
                return found
        time.sleep(0.01)
    return []


def checkpoints(run):
    count = 0
    with contextlib.suppress(pa.ArrowInvalid, OSError):
        for batch in pa.ipc.open_stream(str(run / "samples.arrows")):
            count += len(batch)
    return count


def orphans():
    """What is left below this process, which adopts every orphan of its trial."""
    _, left = psutil.wait_procs(psutil.Process().children(recursive=True), CLEANUP_SECONDS)
    names = [each.name() for each in left]
    for each in left:
        each.kill()
    return names


@contextlib.contextmanager
def small_disk(folder, kib):
    """Gives what to call in the controller before it starts."""
    mount = ["mount", "-t", "tmpfs", "-o", f"size={kib}k", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (kib * 256, kib * 256))
        return
    try:
        yield None
    finally:
        subprocess.run(["cp", "-r", folder, f"{folder}-kept"], check=True)
        subprocess.run(["umount", folder], check=True)
        os.replace(f"{folder}-kept", folder)


def false_clock(offset):
    offset.write_text("+0")
    # With a real monotonic clock, libfaketime 0.9.10 makes time.sleep fail.
    sleep = "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds)"
    offset.with_name("sitecustomize.py").write_text(sleep)
    paths = filter(None, (str(offset.parent), os.environ.get("PYTHONPATH")))
    return {
        "PYTHONPATH": os.pathsep.join(paths),
        "LD_PRELOAD": FAKETIME[0],
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # which stalls the GIL's timed waits
    }


def strike(trial, controller, folder, chance):
    """Says whether the run was still going."""
    while controller.poll() is None and not (folder / "run").exists():
        time.sleep(0.005)
    find(trial.victim, controller)
    time.sleep(chance.uniform(0, FIRST_SECONDS))
    if not (victims := find(trial.victim, controller)):
        return False
    victim = chance.choice(victims)
    if trial.fault == "kill":
        victim.kill()
    elif trial.fault == "clock":
        (folder / "offset").write_text(f"{trial.amount:+}")
    else:
        victim.suspend()
        if trial.fault == "suspend":
            time.sleep(trial.amount)
            victim.resume()
    return True


def problems(trial, result, run):
    if left := orphans():
        yield f"left behind: {left}"
    done = subprocess.run([*COMMAND, "analyze", "--json", run], capture_output=True)
    reopened = json.loads(done.stdout)
    if result.get("passed") or reopened["passed"]:
        yield "a false pass"
    if reopened["exit_code"] in (2, 5):
        yield f"does not open: {reopened['error']}"
    elif len(leakcheck.analyze(run).samples) != checkpoints(run):
        yield "opens without its last checkpoint"
    error = result.get("error") or ""
    if trial.fault == "disk":
        if str(run) not in error or "itself failed" in error:
            yield f"no clear error: {error}"
    elif result.get("exit_code") in (2, 5) or not (result or trial.victim == "controller"):
        yield f"leakcheck failed: {error}"
    elif trial.fault in ("clock", "suspend") and result["verdict"] != "leak":
        yield f"the leak was not found: {error or result['reasons']}"
    elif trial.fault == "clock" and not 0 < result["horizon"]["seconds"] < trial.budget:
        yield f"the horizon is {result['horizon']}"


def attempt(trial, folder, seed):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folder.mkdir()
    run = folder / "run"
    target = [f"{kinds.__file__}:{trial.workload}"]
    if trial.workload == "gunicorn":
        target = services.arguments("sync", "leak")
    environment = os.environ | (false_clock(folder / "offset") if trial.fault == "clock" else {})
    disk = small_disk(folder, trial.amount) if trial.fault == "disk" else contextlib.nullcontext()
    with disk as prepare:
        controller = psutil.Popen(
            [*COMMAND, "run", "--json", "--budget", f"{trial.budget}s", "--out", run, *target],
            env=environment,
            preexec_fn=prepare,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        struck = trial.fault == "disk" or strike(trial, controller, folder, random.Random(seed))
        found = [] if struck else ["it ended before the fault"]
        try:
            printed = controller.communicate(timeout=trial.budget + CLEANUP_SECONDS)[0]
        except subprocess.TimeoutExpired:
            controller.kill()
            printed, found = controller.communicate()[0], ["it did not end"]
    result = json.loads(printed or "{}")
    found += problems(trial, result, run)
    outcome = f"exit {controller.returncode}, {result.get('verdict') or 'no verdict'}"
    detail = f"{run} {'; '.join(found)}" if found else ""
    line = f"{'WRONG' if found else 'right'} {folder.name:48}{outcome:22}{detail}"
    print(f"{line}\n", end="", flush=True)
    return outcome, bool(found)


def main(*words):
    seed = next((word for word in words if word.isdigit()), "0")
    sections = [word for word in words if word != seed] or ["kill", "suspend", "disk", "clock"]
    folder, all_wrong = tempfile.mkdtemp(prefix="leakcheck-faults-"), 0
    for section in sections:
        planned = trials(section)
        names = ["-".join(map(str, (number, *trial))) for number, trial in enumerate(planned)]
        folders, seeds = [Path(folder, n) for n in names], [f"{seed} {n}" for n in names]
        with ProcessPoolExecutor(2) as pool:
            outcomes, wrong = zip(*pool.map(attempt, planned, folders, seeds), strict=True)
        all_wrong += sum(wrong)
        tally = "; ".join(f"{n} with {each}" for each, n in collections.Counter(outcomes).items())
        print(f"{section}: {len(planned) - sum(wrong)} of {len(planned)} right ({tally})")
    print(f"the runs are in {folder}")
    return bool(all_wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
