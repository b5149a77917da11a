"""Each API call and command on a small input, a usual one, and ten times that.

A run's size is its number of jobs, a watch's its processes, and a rehearsal's its steps.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed import KINDS, LEAKCHECK

import leakcheck

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workloads.graphs import graph
from workloads.logs import queue

WORKFLOW = """def flow(step):
    for number in range({}):
        with step(str(number)):
            pass
def check(): pass
"""
SCALES = (0.1, 1, 10)


def seconds(action, clock=time.perf_counter):
    began = clock()
    action()
    return clock() - began


def command(*arguments):
    def run():
        done = subprocess.run([LEAKCHECK, *arguments], capture_output=True, text=True)
        assert done.returncode in (0, 1, 3), done.stderr

    return run


def costs(scale, folder):
    run, series, log, flow = (str(folder / name) for name in ("run", "s.csv", "j.jsonl", "f.py"))
    graph("saw", True, 1, int(100_000 * scale))[0].to_csv(series, index=False)
    queue(8, int(100_000 * scale)).to_json(log, orient="records", lines=True)
    Path(flow).write_text(WORKFLOW.format(max(1, int(2 * scale))))
    jobs = int(5_000_000 * scale)
    tree = ["sh", "-c", f"for n in $(seq {int(20 * scale)}); do sleep 60 & done; wait"]
    actions = {
        "soak()": lambda: leakcheck.soak(f"{KINDS}:empty", min_jobs=jobs, budget=600, out=run),
        "run": command("run", f"{KINDS}:empty", f"--min-jobs={jobs}", f"--out={run}2"),
        "compare": command("compare", run, f"{run}2"),
        "Diagnosis.jobs": lambda: leakcheck.analyze(run).jobs,
        "rehearse": command("rehearse", f"{flow}:flow", "--check", "check"),
    }
    for kind, path in (("run", run), ("series", series), ("job log", log)):
        actions[f"analyze({kind})"] = lambda path=path: leakcheck.analyze(path).to_dict()
        actions[f"analyze {kind}"] = command("analyze", path)
        actions[f"report {kind}"] = command("report", path)
    found = {name: seconds(action) for name, action in actions.items()}
    found["watch(), CPU in 5 s"] = seconds(
        lambda: leakcheck.watch(command=tree, budget=5, out=f"{run}3"), time.process_time
    )
    return found


def main():
    columns = []
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(costs(scale, Path(folder)))
    print(f"{'seconds':22}   small   usual     10x   growth")
    for name in columns[0]:
        small, usual, large = (column[name] for column in columns)
        print(f"{name:22}{small:8.2f}{usual:8.2f}{large:8.2f}{large / usual:8.1f}x")


if __name__ == "__main__":
    main()
