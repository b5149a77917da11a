"""Score leakcheck at default settings on the test suite's workloads of known answer.

A name is functions, services, runtimes, locust or browser; or a function's, or SERVER/PATH,
or browser/JOB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workloads import kinds, pages, services

COMMON = ("healthy", "leak", "lru", "hungry", "pool")
GROUPS = {
    "functions": list(kinds.KINDS),
    "services": [
        *(f"{server}/{path}" for server in ("flask", "fastapi", "node") for path in COMMON),
        *("flask/native", "flask/rare", "flask/tiny", "fastapi/tiny", "node/buffer", "node/rare"),
        *("recycled/leak", "recycled/healthy", "gevent/leak", "uwsgi/leak", "uwsgi/healthy"),
    ],
    "runtimes": [
        *(f"node/{path}" for path in ("map", "listener", "interval", "thread", "slight")),
        *("node/expiring", "node/declared", "go/goroutine"),
        *(f"{server}/{path}" for server in ("jvm", "go") for path in ("healthy", "small", "lru")),
    ],
    "locust": ["locust/pool", "locust/leak"],
    "browser": [f"browser/{job}" for job in pages.JOBS],
}


def arguments_and_truth(name):
    server, _, path = name.partition("/")
    if server == "browser":
        return [f"{pages.__file__}:{path}", "--browser", "kept"], pages.JOBS[path]
    if server == "locust":
        os.environ["VISITED"] = f"/{path}"
        locust = ["--locust", Path(kinds.__file__).with_name("locustfile.py")]
        return [*locust, *services.arguments("flask", "healthy")], services.PATHS[path]
    if path:
        return services.arguments(server, path), services.PATHS[path]
    return [f"{kinds.__file__}:{name}"], kinds.KINDS[name]


def record(folder, arguments, truth, python=sys.executable):
    """Runs it, and leaves the known answer and the one that it got beside the saved run."""
    command = [python, "-P", "-m", "leakcheck", "run", "--json", "--out", folder, *arguments]
    result = json.loads(subprocess.run(command, capture_output=True).stdout)
    answer = {"truth": truth, "recorded": result["verdict"]}
    Path(folder, "answer.json").write_text(json.dumps(answer))
    return result


def score(folder, name, budget):
    arguments, truth = arguments_and_truth(name)
    started = time.monotonic()
    arguments = ["--budget", budget, *arguments] if budget else arguments
    result = record(Path(folder, name.replace("/", "-")), arguments, truth)
    faults, leak = kinds.faults(truth, result), result["leak"] or {}
    print(
        f"{'WRONG' if faults else 'right'} {name:34}{result['verdict']!s:13}"
        f"{leak.get('evidence', ''):6}{leak.get('bytes_per_job', 0):9.2f} B/job"
        f"{time.monotonic() - started:6.1f} s {'; '.join(faults)}\n",
        end="",
        flush=True,
    )
    return not faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=GROUPS)
    parser.add_argument("--at-a-time", type=int, default=1)
    parser.add_argument("--budget", help="a trend takes all of it  [default: leakcheck's]")
    options, folder = parser.parse_args(), tempfile.mkdtemp(prefix="leakcheck-kinds-")
    names = [name for each in options.names for name in GROUPS.get(each, [each])]
    with ThreadPoolExecutor(options.at_a_time) as pool:
        right = sum(pool.map(lambda name: score(folder, name, options.budget), names))
    print(f"{right} of {len(names)} right; the runs are in {folder}")
    return right < len(names)


if __name__ == "__main__":
    sys.exit(main())
