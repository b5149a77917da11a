"""Memory that a tree keeps in files: memfd, POSIX and System V shared memory, and tmpfs.

Files are only ever looked at. One counts if a process of the tree has it open or mapped for
writing, or its agent saw it written.
"""

import contextlib
import ctypes
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from leakcheck.agent.written_files import BLOCK, ram_mounts, used_bytes
from leakcheck.sampling import procfs

STRAY_PACE = 0.1  # of the pace under load; another program's own growth keeps all of it in a quiet
CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
FileId = tuple[int, int]  # its device and inode


def _memfd_device() -> int:
    """From libc, since a Python that was built for old systems has no `os.memfd_create`."""
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    if create and (descriptor := create(b"leakcheck", CLOSE_ON_EXEC)) >= 0:
        with open(descriptor, "rb"):
            return os.fstat(descriptor).st_dev
    return -1


@dataclass
class Gain:
    bytes: int = 0
    seconds: float = 0

    def add(self, change: int, seconds: float) -> None:
        self.bytes, self.seconds = self.bytes + max(0, change), self.seconds + seconds

    @property
    def rate(self) -> float:
        return self.bytes / self.seconds if self.seconds else 0


@dataclass
class Mount:
    """Native code can write a file and close it unseen, so the mount's own growth is watched too.

    That is the tree's only if it comes in most stretches of load, and all but stops in a quiet.
    """

    folder: str
    claimed: int = 0
    stretches: int = 0
    stretches_that_grew: int = 0

    def __post_init__(self) -> None:
        self._last = self._at_start = self.used()
        self._since, self._under_load, self._in_quiets = time.monotonic(), Gain(), Gain()

    def used(self) -> int:
        return used_bytes(self.folder)

    def end_period(self, loaded: bool) -> None:
        before, self._last = self._last, self.used()
        began, self._since = self._since, time.monotonic()
        if loaded:
            self._under_load.add(self._last - before, self._since - began)
            self.stretches += 1
            self.stretches_that_grew += self._last > before
        elif self.stretches:
            self._in_quiets.add(self._last - before, self._since - began)
        else:
            self._at_start = self._last - self.claimed

    @property
    def unclaimed(self) -> int:
        pauses = self._in_quiets.rate < STRAY_PACE * self._under_load.rate
        in_step = pauses and 2 * self.stretches_that_grew > self.stretches
        return max(0, self.used() - self._at_start - self.claimed) if in_step else 0


class RamFiles:
    def __init__(self) -> None:
        self._mounts: dict[int, Mount] = {}
        for folder in ram_mounts():
            with contextlib.suppress(OSError):
                self._mounts.setdefault(os.stat(folder).st_dev, Mount(folder))
        self._devices = {*self._mounts, _memfd_device()}
        self._paths: dict[str, FileId] = {}
        self._makers: set[int] = set()  # of System V segments, which outlive them
        self._written_before: int | None = None
        self._state: object = None
        self.counted: set[FileId] = set()

    def claim(self, paths: Iterable[str]) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                if self._in_ram(status := os.stat(path)):
                    self._paths[path] = status.st_dev, status.st_ino

    def end_period(self, *, loaded: bool) -> None:
        """Called as a stretch of load begins, and as it ends."""
        for mount in self._mounts.values():
            mount.end_period(loaded)

    def _in_ram(self, status: os.stat_result) -> bool:
        return status.st_dev in self._devices and stat.S_ISREG(status.st_mode)

    def _open_in(self, pid: int) -> Iterator[os.stat_result]:
        folder, captured_output = f"{procfs.folder_of(pid)}/fd", set()
        for name in sorted(os.listdir(folder), key=int):
            with contextlib.suppress(OSError):
                status = os.stat(link := f"{folder}/{name}")
                if not (self._in_ram(status) and os.lstat(link).st_mode & stat.S_IWUSR):
                    continue
                if name in ("1", "2") and not status.st_nlink:  # as pytest keeps it
                    captured_output.add(status.st_ino)
                elif status.st_ino not in captured_output:
                    self.claim([os.readlink(link)] if status.st_nlink else [])
                    yield status

    def _left(self) -> Iterator[os.stat_result]:
        for path, known in list(self._paths.items()):
            with contextlib.suppress(OSError):
                if ((status := os.stat(path)).st_dev, status.st_ino) == known:
                    yield status
                    continue
            del self._paths[path]

    def _segments(self) -> int:
        """Of System V. Those that are attached are in RSS already."""
        with contextlib.suppress(OSError, KeyError):
            names, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
            segments = [dict(zip(names, map(int, row), strict=True)) for row in rows]
            ours = [each for each in segments if each["cpid"] in self._makers]
            self._makers = {each["cpid"] for each in ours}
            return sum(each["rss"] + each["swap"] for each in ours if not each["nattch"])
        return 0

    def _unclaimed(self, pids: Collection[int]) -> int:
        """Another program may write in step with the jobs, if they call on it."""
        unclaimed = sum(mount.unclaimed for mount in self._mounts.values())
        if unclaimed or self._written_before is None:
            written = sum(map(procfs.written_bytes, pids))
            self._written_before = written if self._written_before is None else self._written_before
            return unclaimed * (written - self._written_before >= unclaimed)
        return 0

    def read(self, pids: Collection[int]) -> int:
        held: list[os.stat_result] = []
        # Reading a process's mappings is slow, and finds no growth while the mounts have none.
        state = {*pids}, [mount.used() for mount in self._mounts.values()]
        changed, self._state = state != self._state, state
        for pid in pids:
            with contextlib.suppress(OSError):  # which the reading of that process reports
                held += self._open_in(pid)
                self.claim(procfs.writable_shared_files(pid, self._mounts) if changed else ())
        sizes = {(s.st_dev, s.st_ino): s.st_blocks * BLOCK for s in (*held, *self._left())}
        self.counted = set(sizes)
        self._makers.update(pids)
        for device, mount in self._mounts.items():
            mount.claimed = sum(size for (where, _), size in sizes.items() if where == device)
        return sum(sizes.values()) + self._segments() + self._unclaimed(pids)

    def limit(self) -> dict[str, float]:
        """The size of the mount that holds most of them. A memfd has only the memory's limit."""
        fullest = max(self._mounts.values(), key=lambda mount: mount.claimed, default=None)
        if not (fullest and fullest.claimed):
            return {}
        space = os.statvfs(fullest.folder)
        return {"ram_files": fullest.claimed + space.f_bavail * space.f_frsize}

    def accounts_for(self, file: FileId, deleted: bool) -> bool:
        """Whether a mapped file is counted here, or is not the tree's at all."""
        return file in self.counted or (file[0] in self._mounts and not deleted)
