"""Score leakcheck at default settings on the test suite's kinds of workload.

Usage: python benchmarks/kinds.py [run|soak|step] [NAME...]
"""

import json
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOADS = Path(__file__).parents[1] / "tests" / "workloads" / "kinds.py"


def main(mode="run", *names):
    kinds = runpy.run_path(str(WORKLOADS))
    folder, wrong = tempfile.mkdtemp(prefix="leakcheck-kinds-"), 0
    names = names or list(kinds["KINDS"])
    for name in names:
        command = ["leakcheck", mode, f"{WORKLOADS}:{name}", "--json", "--out", f"{folder}/{name}"]
        started = time.monotonic()
        result = json.loads(
            subprocess.run([sys.executable, "-m", *command], capture_output=True).stdout
        )
        faults = kinds["faults"](name, result)
        wrong += bool(faults)
        rate = (result["leak"] or {}).get("bytes_per_job", 0)
        print(
            f"{'WRONG' if faults else 'right'} {name:28}{result['verdict']!s:13}{rate:9.2f} B/job"
            f"{time.monotonic() - started:6.1f} s {'; '.join(faults)}",
            flush=True,
        )
    print(f"{len(names) - wrong} of {len(names)} right; the runs are in {folder}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
