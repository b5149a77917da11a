import ctypes.util
import json
import os
import subprocess
import sys
import time

import psutil
import pytest
from conftest import COMMAND, app, needs

from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import Counters
from leakcheck.model.units import MIB
from leakcheck.process.child import exact_counting_environment
from leakcheck.sampling import procfs
from leakcheck.sampling.limits import cgroup_limits
from leakcheck.sampling.tree import ProcessTree, total

FORKS = """import os, sys
block = bytearray(100 * 2**20)
os.fork() and os.fork() and print(flush=True)
sys.stdin.read()"""


@pytest.mark.parametrize(("linux", "copies"), [(True, 1), (False, 3)])
def test_a_tree_counts_shared_pages_once_on_linux(linux, copies):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FORKS], **pipes) as parent:
        parent.stdout.readline()
        tree = ProcessTree(parent.pid, with_root=True, linux=linux)
        reading = total(tree.read({}).values())
        assert os.getpid() not in tree.pids()
        assert (reading.processes, reading.rss // (100 * MIB)) == (3, copies)
        assert tree.glance()[0] == pytest.approx(reading.rss, rel=0.05)


def test_an_empty_reading_of_a_live_process_is_a_fault(monkeypatch):
    monkeypatch.setattr(procfs, "_bytes", lambda path: b"")
    with pytest.raises(WorkloadError, match="no memory"):
        ProcessTree(os.getpid(), with_root=True).read({})


def test_a_process_is_read_after_its_first_thread_has_ended():
    script = """import ctypes, sys, threading
block = bytearray(50 * 2**20)
threading.Thread(target=sys.stdin.read).start()
ctypes.CDLL(None).pthread_exit(None)"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as process:
        while psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
        reading = ProcessTree(process.pid, with_root=True).read({})[process.pid]
        process.kill()
    assert reading.rss > 50 * MIB


def test_a_leak_is_found_under_gvisor():
    needs("runsc")
    if os.geteuid():
        pytest.skip("runsc needs root")
    source = """import mmap, time
kept = []
def job():
    kept.append(region := mmap.mmap(-1, 2**20, flags=mmap.MAP_PRIVATE))
    region.write(bytes(2**20))
    time.sleep(0.01)"""
    sandbox = ["runsc", "--root", "state", "--network=none", "--ignore-cgroups", "do", *COMMAND]
    options = ["soak", app(source), "--json", "--max-memory", "200MiB", "--concurrency", "2"]
    result = json.loads(subprocess.run([*sandbox, *options], stdout=subprocess.PIPE).stdout)
    assert result["leak"]["bytes_per_job"] == pytest.approx(2**20, rel=0.1)


def test_every_limit_up_the_cgroup_tree_counts(tmp_path):
    for folder, limit in (("pod", "1000"), ("pod/app", "max")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "memory.max").write_text(limit)
        (tmp_path / folder / "memory.current").write_text("400")
        (tmp_path / folder / "memory.stat").write_text("anon 300\ninactive_file 100\n")
    assert list(cgroup_limits("0::/pod/app\n", tmp_path)) == [(1000, 700)]


def test_a_heap_that_grows_after_a_fork_is_still_the_allocators():
    script = """import os, sys, threading
blocks = []
def grow(count):
    worker = threading.Thread(target=lambda: blocks.extend(bytearray(50_000) for _ in range(count)))
    worker.start(), worker.join()
grow(10)
if not os.fork():
    grow(400)
    print(os.getpid(), flush=True)
sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        reading = procfs.read(int(parent.stdout.readline()), Counters(counts_malloc=True))
    assert reading.rss > 20 * MIB > 10 * MIB > reading.uncounted


def growth(statement, **environment):
    """The live bytes that the statement leaves in a new process."""
    script = f"""import ctypes, numpy
from leakcheck.agent.counters import Heap
heap, malloc = Heap(), ctypes.CDLL(None).malloc
def live():
    heap.collect()
    return heap.read()["live"]
before = live()
{statement}
print(live() - before)"""
    environment = exact_counting_environment() | environment
    return int(subprocess.check_output([sys.executable, "-c", script], env=environment))


def test_numpys_spare_buffers_are_not_growth():
    assert growth("for size in range(1024): numpy.empty(size, 'b')") < 8192


def test_jemalloc_is_counted():
    if not (jemalloc := ctypes.util.find_library("jemalloc")):
        pytest.skip("jemalloc is not installed")
    leaked = growth("for _ in range(5000): malloc(100)", LD_PRELOAD=jemalloc)
    assert leaked == pytest.approx(5000 * 112, rel=0.02)
