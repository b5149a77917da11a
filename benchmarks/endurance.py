"""Soak a healthy job, while a second leakcheck judges the first and its folder is weighed.

Usage: python benchmarks/endurance.py [MINUTES [JOBS_A_SECOND]]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import leakcheck
from leakcheck.recording.storage import MAX_STORED_JOBS

KINDS = Path(__file__).parents[1] / "tests" / "workloads" / "kinds.py"
WEIGHINGS = 10
MIB = 2**20


def start(*arguments):
    command = [sys.executable, "-m", "leakcheck", *map(str, arguments), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def main(minutes=30.0, rate=1000.0):
    folder, seconds = Path(tempfile.mkdtemp(prefix="leakcheck-endurance-")), minutes * 60
    soaked, watched = folder / "soak", folder / "watch"
    load = ("--duration", f"{seconds}s", "--rate", rate)
    soak = start("soak", f"{KINDS}:healthy", *load, "--out", soaked)
    # The watch ends first, so that it judges the soak and not the drawing of its figure.
    watch = start("watch", "--pid", soak.pid, "--budget", f"{seconds - 5}s", "--out", watched)
    for number in range(1, WEIGHINGS + 1):
        time.sleep(seconds / WEIGHINGS)
        sizes = {path.stem: path.stat().st_size for path in sorted(soaked.glob("*.arrows"))}
        line = ", ".join(f"{name} {size / 1024:,.0f} KiB" for name, size in sizes.items())
        print(f"{number * minutes / WEIGHINGS:5.1f} min: {line}", flush=True)

    results = [json.loads(each.communicate()[0]) for each in (soak, watch)]
    for name, result in zip(("the job", "leakcheck's own tree"), results, strict=True):
        print(f"{name}: {result['verdict']}. {result['error'] or ' '.join(result['reasons'])}")
    controller = leakcheck.analyze(watched).processes.query(f"pid == {soak.pid}")
    floors = controller.groupby(controller["time"] * WEIGHINGS // seconds)["rss"].min()
    print("the controller's lowest RSS in each tenth, MiB:", *(f"{n / MIB:.1f}" for n in floors))
    jobs = results[0]["jobs"]["total"]
    each = sizes["jobs"] / min(jobs, MAX_STORED_JOBS)
    print(f"{jobs:,} jobs at {each:.1f} B each, up to {each * MAX_STORED_JOBS / MIB:.0f} MiB")
    print(f"the runs are in {folder}")
    return not all(result["passed"] for result in results)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
