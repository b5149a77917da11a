"""What the probes cost: time to a proof, a heap of 1 GiB, reading from outside, the pytest screen.

Usage: python benchmarks/heaps.py [proofs|large|outside|screen] [PYTHON]...  Use an idle machine.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

import leakcheck

PROOFS = """import ctypes
kept, libc = [], ctypes.CDLL(None)
def held(): kept.append(bytearray(100))
def lost(): libc.strdup(b"x" * 100)
"""
LARGE = """class Row:
    def __init__(self, n): self.id, self.name, self.body = n, str(n) * 3, bytes(200) + b"!"
rows, kept = [Row(n) for n in range(2_400_000)], []
def job(): kept.append(bytearray(1000))
"""
RUNNING = """import json, sys, time
class Session:
    def __init__(self): self.body = bytearray(2000)
sessions, ballast = [], [str(n) * 9 for n in range(500_000)]
while True:
    began, done = time.monotonic(), 0
    while time.monotonic() < began + 0.5:
        json.loads(json.dumps(list(range(50))))
        done += 1
        if done % 200 == 0:
            sessions.append(Session())
    print(time.time(), done / (time.monotonic() - began), flush=True)
"""
TESTS = """import json, pytest, psleak
def work(): json.loads(json.dumps({"a": list(range(20))}))
@pytest.mark.parametrize("n", range(40))
def test_plain(n): work()
@pytest.mark.parametrize("n", range(40))
def test_psleak(n): psleak.MemoryLeakTestCase().execute(work)
"""


def timed(*arguments):
    began = time.monotonic()
    command = [sys.executable, "-m", "leakcheck", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True).stdout), time.monotonic() - began


def proofs(python):
    Path("app.py").write_text(PROOFS)
    for name in ("held", "lost"):
        runs = [timed("soak", f"app.py:{name}", "--python", python) for _ in range(3)]
        shown = {result["leak"] and result["leak"]["evidence"] for result, _ in runs}
        print(f"{name}: {shown} in {statistics.median(seconds for _, seconds in runs):.1f} s")


def large(python):
    Path("app.py").write_text(LARGE)
    own, peaks, done = psutil.Process(), [], threading.Event()

    def sample():
        while not done.wait(0.02):
            peaks.append(own.memory_info().rss)

    threading.Thread(target=sample).start()
    found = leakcheck.soak("app.py:job", python=python, budget="120s")
    done.set()
    taken = [each.ended - each.time for each in found.result.recording.manifest.censuses]
    print(
        f"{found.verdict}; a heap of {found.samples['live'][0] / 2**30:.2f} GiB took at most"
        f" {max(taken):.1f} s and {(max(peaks) - peaks[0]) / 2**30:.2f} GiB to probe"
    )


def outside(python):
    with subprocess.Popen([python, "-c", RUNNING], stdout=subprocess.PIPE) as running:
        time.sleep(5)
        began = time.time()
        result, seconds = timed("watch", "--pid", running.pid, "--budget", "25s")
        time.sleep(4)
        running.kill()
        paces = [tuple(map(float, line.split())) for line in running.stdout][2:]
    during, apart = (
        statistics.fmean(pace for at, pace in paces if (began < at < began + seconds) == watched)
        for watched in (True, False)
    )
    leak = result["leak"] or {"holders": [], "types": []}
    named = [each["path"] for each in leak["holders"][:1]], [each["name"] for each in leak["types"]]
    print(f"{named} in {seconds:.0f} s, at a cost of {1 - during / apart:.1%}")


def screen(python):
    Path("test_it.py").write_text(TESTS)

    def seconds(*options, before=()):
        began = time.monotonic()
        command = [*before, python, "-m", "pytest", "-q", *options]
        subprocess.run(command, check=True, capture_output=True)
        return time.monotonic() - began

    plain, ours = seconds("-k", "plain"), seconds("-k", "plain", "--leakcheck")
    theirs = seconds("-k", "psleak", before=("env", "PYTHONMALLOC=malloc", "PYTHONUNBUFFERED=1"))
    print(
        f"a healthy test: {(ours - plain) * 25:.0f} ms, and psleak {(theirs - plain) * 25:.0f} ms"
    )


if __name__ == "__main__":
    for interpreter in sys.argv[2:] or [sys.executable]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            {each.__name__: each for each in (proofs, large, outside, screen)}[sys.argv[1]](
                interpreter
            )
