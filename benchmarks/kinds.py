"""Score leakcheck at default settings on the test suite's workloads of known answer.

Usage: python benchmarks/kinds.py functions|services|browser|NAME...
A name is a function's, or SERVER/PATH, or browser/JOB.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workloads import kinds, pages, services

COMMON = ("healthy", "leak", "lru", "hungry", "pool")
GROUPS = {
    "functions": list(kinds.KINDS),
    "services": [
        *(f"{server}/{path}" for server in ("flask", "fastapi", "node") for path in COMMON),
        *("flask/native", "flask/rare", "flask/tiny", "fastapi/tiny", "node/buffer", "node/rare"),
        *("recycled/leak", "recycled/healthy", "gevent/leak"),
    ],
    "browser": [f"browser/{job}" for job in pages.JOBS],
}


def arguments_and_truth(name):
    server, _, path = name.partition("/")
    if server == "browser":
        return [f"{pages.__file__}:{path}", "--browser", "kept"], pages.JOBS[path]
    if path:
        return services.arguments(server, path), services.PATHS[path]
    return [f"{kinds.__file__}:{name}"], kinds.KINDS[name]


def main(*wanted):
    folder, wrong = tempfile.mkdtemp(prefix="leakcheck-kinds-"), 0
    names = [name for each in wanted or GROUPS for name in GROUPS.get(each, [each])]
    for name in names:
        arguments, truth = arguments_and_truth(name)
        command = ["leakcheck", "run", "--json", "--out", f"{folder}/{name}", *arguments]
        started = time.monotonic()
        done = subprocess.run([sys.executable, "-m", *command], capture_output=True)
        result = json.loads(done.stdout)
        faults = kinds.faults(truth, result)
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
