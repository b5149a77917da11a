"""Memory in memfd, shared memory and tmpfs."""

import itertools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import app, judged

from leakcheck.sampling import ram_files

JOBS = {
    "memfd": """spool = ctypes.CDLL(None).memfd_create(b"spool", 0)
def keep(): os.write(spool, bytes(8192))""",
    "file": "def keep(): pathlib.Path(name()).write_bytes(bytes(8192))",
    "segment": """import _posixshmem, mmap
def keep():
    descriptor = _posixshmem.shm_open(name().replace("/dev/shm", ""), os.O_CREAT | os.O_RDWR, 0o600)
    os.ftruncate(descriptor, 8192)
    with mmap.mmap(descriptor, 8192) as segment:
        segment.write(bytes(8192))
    os.close(descriptor)""",
    "native": """libc = ctypes.CDLL(None)
def keep():
    descriptor = libc.creat(name().encode(), 0o600)
    libc.write(descriptor, bytes(8192), 8192)
    libc.close(descriptor)""",
    "tidy": """def keep():
    pathlib.Path(path := name()).write_bytes(bytes(8192))
    os.unlink(path)""",
}
AROUND = """import ctypes, os, pathlib, time, uuid
def name(): return f"{prefix}-{{uuid.uuid4().hex}}"
{keep}
def job():
    keep()
    time.sleep(0.02)
"""
# Growth that no process is seen to make counts only while nothing else writes to that mount.
pytestmark = pytest.mark.xdist_group("tmpfs")


@pytest.fixture
def prefix():
    if not Path("/dev/shm").is_dir():
        pytest.skip("there is no /dev/shm")
    folder = Path(tempfile.mkdtemp(dir="/dev/shm"))
    yield folder
    for path in folder.parent.glob(f"{folder.name}-*"):
        path.unlink()
    shutil.rmtree(folder)


@pytest.mark.parametrize("kind", ["memfd", "segment", "native"])
def test_what_is_left_in_files_is_a_leak_and_is_not_deleted(kind, prefix):
    result = judged("soak", app(AROUND.format(prefix=prefix, keep=JOBS[kind])), "--budget", "8s")
    assert (result["verdict"], result["leak"]["gauge"]) == ("leak", "ram_files")
    assert result["leak"]["bytes_per_job"] == pytest.approx(8192, rel=0.1)
    assert ".write(" in result["leak"]["sites"][0]["code"]
    left = len(list(prefix.parent.glob(f"{prefix.name}-*")))
    assert kind == "memfd" or left >= result["jobs"]["total"]


def test_another_programs_files_are_not_the_jobs(prefix):
    source = AROUND.format(prefix=prefix, keep=JOBS["file"]) + "for _ in range(3000): job()"
    with subprocess.Popen([sys.executable, "-c", source]) as neighbour:
        target = app(AROUND.format(prefix=prefix, keep=JOBS["tidy"]))
        result = judged("soak", target, "--budget", "8s")
        neighbour.kill()
    assert result["verdict"] == "stable"


@pytest.mark.parametrize(
    ("in_quiets", "counted"), [([0] * 9 + [4096], True), ([2**20] * 10, False)]
)
def test_a_stray_file_hides_no_leak_and_a_steady_writer_is_none(in_quiets, counted, monkeypatch):
    used = [0]
    monkeypatch.setattr(ram_files.Mount, "used", lambda _: sum(used))
    monkeypatch.setattr(ram_files, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    mount = ram_files.Mount("mount")
    for foreign in in_quiets:
        for gain, loaded in ((foreign, False), (2**20, True)):
            used.append(gain)
            mount.end_period(loaded)
    assert (mount.unclaimed > 0) == counted
