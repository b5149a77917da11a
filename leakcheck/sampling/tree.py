"""A process and all of its descendants."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace

import psutil

from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import Counters, Reading
from leakcheck.sampling import limits, portable, procfs, roles
from leakcheck.sampling.ram_files import RamFiles

MARK = "LEAKCHECK_TREE"
ON_LINUX = sys.platform == "linux"
READ_TRIES, EXEC_SECONDS = 5, 0.02  # in the middle of an exec, a process has no memory yet
GONE = (FileNotFoundError, ProcessLookupError, IndexError, psutil.NoSuchProcess)
DENIED = (PermissionError, psutil.AccessDenied)


def total(readings: Iterable[Reading]) -> Reading:
    rows = list(readings)
    return Reading(*(sum(getattr(row, column.name) for row in rows) for column in fields(Reading)))


def runs(pid: int) -> bool:
    return bool((procfs if ON_LINUX else portable).runs(pid))


class ProcessTree:
    """`mark` is the value of LEAKCHECK_TREE in its processes, by which orphans are known."""

    delay = 0.0

    def __init__(
        self, root: int, *, with_root: bool, linux: bool = ON_LINUX, mark: str = ""
    ) -> None:
        self.root, self.linux, self._mark = root, linux, mark
        self.files = RamFiles()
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
        strangers = self._adopt(parents)
        self._members.update(filter(self._is_marked, strangers if self._mark else ()))
        self._adopt(strangers)
        for pid in self._members - alive:
            self._members.remove(pid)
            for by_pid in (self._overcount, self._cpu, self._roles, self._skim_error):
                by_pid.pop(pid, None)
        return self._members - self._hidden

    def _adopt(self, parents: dict[int, int]) -> dict[int, int]:
        """Takes in the members' children, and gives the rest."""
        while joined := [pid for pid, parent in parents.items() if parent in self._members]:
            self._members.update(joined)
            parents = {pid: parent for pid, parent in parents.items() if pid not in self._members}
        return parents

    def _is_marked(self, pid: int) -> bool:
        with contextlib.suppress(psutil.Error, OSError):
            return psutil.Process(pid).environ().get(MARK) == self._mark
        return False

    def leave_out(self, pids: Iterable[int]) -> None:
        """These, and the children that they have from now on, are not measured."""
        self.pids()
        self._members -= set(pids)

    def end_period(self, *, loaded: bool) -> None:
        self.files.end_period(loaded=loaded)

    def limits(self, pid: int) -> dict[str, float]:
        return limits.of_process(pid) | self.files.limit()

    def running(self) -> list[int]:
        return [pid for pid in self.pids() if self._system.runs(pid)]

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
        pids = self.pids()
        in_files = self.files.read(pids) if self.linux else 0
        readings = {pid: found for pid in pids if (found := self._whole(pid, read))}
        if readings:  # files belong to the tree, and are listed with its first process
            readings[min(readings)] = replace(readings[min(readings)], ram_files=in_files)
        return readings

    def _whole(self, pid: int, read: Callable[[int], Reading]) -> Reading | None:
        """None for a process that has gone. One that lives never reads as nothing."""
        for _ in range(READ_TRIES):
            reading, problem = (
                None,
                f"This system shows no memory for process {pid}, which is running.",
            )
            try:
                reading = read(pid)
            except GONE:
                pass
            except DENIED:
                problem = f"This user may not read process {pid}. Run leakcheck as its owner."
            if reading and reading.rss:
                return replace(reading, browsers=int(self.role(pid) == roles.BROWSER))
            if not self._system.runs(pid):
                return reading
            time.sleep(EXEC_SECONDS)
        raise WorkloadError(problem)

    def _read(self, pid: int, counters: Counters) -> Reading:
        before = self._system.glance(pid)[0]
        reading: Reading = self._system.read(pid, counters, self.files.accounts_for)
        self._overcount[pid] = max(before, self._system.glance(pid)[0]) - reading.rss
        return replace(
            reading,
            page_heap=counters.page_heap,
            pages=counters.pages,
            contexts=counters.contexts,
            playwright_objects=counters.playwright_objects,
            goroutines=counters.goroutines,
        )
