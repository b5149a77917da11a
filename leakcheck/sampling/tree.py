"""A process and all of its descendants."""

import contextlib
import sys
from collections.abc import Iterable, Mapping
from dataclasses import fields

import psutil

from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import Counters, Reading
from leakcheck.sampling import portable, procfs

ON_LINUX = sys.platform == "linux"
GONE = (FileNotFoundError, ProcessLookupError, IndexError, psutil.NoSuchProcess)
DENIED = (PermissionError, psutil.AccessDenied)


def total(readings: Iterable[Reading]) -> Reading:
    rows = list(readings)
    return Reading(*(sum(getattr(row, column.name) for row in rows) for column in fields(Reading)))


class ProcessTree:
    def __init__(self, root: int, *, with_root: bool, linux: bool = ON_LINUX) -> None:
        self.root, self.linux = root, linux
        self._system = procfs if linux else portable
        self._hidden = set() if with_root else {root}
        self._members = {root}
        self._known = {root}
        self._overcount: dict[int, int] = {}  # plain RSS less the full reading's
        self._cpu: dict[int, float] = {}
        self._cpu_total = 0.0

    def pids(self) -> set[int]:
        """Only new processes are asked for their parent, and a member stays one when orphaned."""
        alive = self._system.pids()
        parents = {}
        for pid in alive - self._known:
            with contextlib.suppress(*GONE, *DENIED):
                parents[pid] = self._system.parent(pid)
        self._known = alive
        while joined := [pid for pid, parent in parents.items() if parent in self._members]:
            self._members.update(joined)
            parents = {pid: parent for pid, parent in parents.items() if pid not in self._members}
        for pid in self._members - alive:
            self._members.remove(pid)
            self._overcount.pop(pid, None)
            self._cpu.pop(pid, None)
        return self._members - self._hidden

    def glance(self) -> tuple[int, float]:
        """Cheap estimates: the tree's memory, and the CPU seconds that it has used."""
        memory = 0
        for pid in self.pids():
            with contextlib.suppress(*GONE, *DENIED):
                if pid not in self._overcount:
                    self._read(pid, Counters())
                rss, cpu = self._system.glance(pid)
                memory += max(0, rss - self._overcount[pid])
                self._cpu_total += cpu - self._cpu.get(pid, cpu)
                self._cpu[pid] = cpu
        return memory, self._cpu_total

    def read(self, counters: Mapping[int, Counters]) -> dict[int, Reading]:
        readings = {}
        for pid in self.pids():
            try:
                readings[pid] = self._read(pid, counters.get(pid, Counters()))
            except GONE:
                continue
            except DENIED:
                if self._runs(pid):
                    raise WorkloadError(
                        f"This user may not read the memory of process {pid}. Run leakcheck as"
                        " its owner."
                    ) from None
        return readings

    def _runs(self, pid: int) -> bool:
        """A process on its way out has no memory, and denies access to it."""
        with contextlib.suppress(*GONE):
            return bool(self._system.glance(pid)[0])
        return False

    def _read(self, pid: int, counters: Counters) -> Reading:
        before = self._system.glance(pid)[0]
        reading: Reading = self._system.read(pid, counters)
        self._overcount[pid] = max(before, self._system.glance(pid)[0]) - reading.rss
        return reading
