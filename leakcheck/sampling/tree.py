"""A process and all of its descendants."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace

import psutil

from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import Counters, Reading
from leakcheck.sampling import portable, procfs, roles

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
        self._roles: dict[int, tuple[str, str]] = {}
        self._skim_error: dict[int, int] = {}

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
            for by_pid in (self._overcount, self._cpu, self._roles, self._skim_error):
                by_pid.pop(pid, None)
        return self._members - self._hidden

    def glance(self) -> tuple[int, float]:
        """Cheap estimates: the tree's memory, and the CPU seconds that it has used."""
        memory, before = 0, set(self._members)
        # A process counts from its second sighting: until it execs, it may be its parent's memory.
        for pid in self.pids() & before:
            with contextlib.suppress(*GONE, *DENIED):
                if pid not in self._overcount:
                    self._read(pid, Counters())
                rss, cpu = self._system.glance(pid)
                memory += max(0, rss - self._overcount[pid])
                self._cpu_total += cpu - self._cpu.get(pid, cpu)
                self._cpu[pid] = cpu
        return memory, self._cpu_total

    def describe(self, pid: int) -> tuple[str, str]:
        """Its name and its role."""
        if pid not in self._roles:
            self._roles[pid] = roles.describe(pid, self._members - self._hidden)
        return self._roles[pid]

    def role(self, pid: int) -> str:
        return self.describe(pid)[1]

    def read(self, counters: Mapping[int, Counters]) -> dict[int, Reading]:
        return self._each(lambda pid: self._read(pid, counters.get(pid, Counters())))

    def skim(self, *, correct: bool) -> dict[int, Reading]:
        """Cheap readings, set to the level of a full one when `correct` or for a new process."""

        def skim(pid: int) -> Reading:
            reading: Reading = self._system.skim(pid)
            if correct or pid not in self._skim_error:
                self._skim_error[pid] = reading.rss - self._read(pid, Counters()).rss
            return replace(reading, rss=max(0, reading.rss - self._skim_error[pid]))

        return self._each(skim)

    def _each(self, read: Callable[[int], Reading]) -> dict[int, Reading]:
        readings = {}
        for pid in self.pids():
            try:
                readings[pid] = read(pid)
                if self.role(pid) == roles.BROWSER:
                    readings[pid] = replace(readings[pid], browsers=1)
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
        return replace(
            reading,
            page_heap=counters.page_heap,
            pages=counters.pages,
            contexts=counters.contexts,
            playwright_objects=counters.playwright_objects,
        )
