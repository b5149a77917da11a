"""The runtime of each process in a target."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from leakcheck.model.records import Counters
from leakcheck.process.context import Context
from leakcheck.process.link import Link
from leakcheck.runtimes.cpython.observed import ObservedPython
from leakcheck.runtimes.cpython.runtime import CPython
from leakcheck.runtimes.go import Go, Pprof
from leakcheck.runtimes.jvm import Jvm
from leakcheck.runtimes.recognition import recognise
from leakcheck.runtimes.runtime import Browser, FromOutside, Runtime
from leakcheck.runtimes.v8.runtime import Node, PythonWithPages
from leakcheck.sampling import roles
from leakcheck.sampling.source import MemorySource
from leakcheck.sampling.tree import ProcessTree


@dataclass(frozen=True)
class Access:
    """What the user has allowed, beyond reading from outside."""

    watching: bool  # so that no collection is forced for a reading
    jvm: bool
    pprof: Pprof | None
    snapshots: Path | None  # where to keep them


class Runtimes:
    def __init__(self, context: Context, source: MemorySource, access: Access) -> None:
        self._agents, self._source, self._access = context.agents, source, access
        self._known: dict[int, tuple[Link | None, Runtime]] = {}
        self._asked = Counter[int]()
        context.resources.callback(self._close)

    def _close(self) -> None:
        for _, runtime in self._known.values():
            runtime.close()

    def _with_an_agent(self, link: Link) -> Runtime:
        access = self._access
        if link.runtime == "cpython":
            return CPython(link)
        if link.runtime == "node":
            return Node(link, access.snapshots, snapshots_disturb=access.watching)
        return PythonWithPages(link, access.snapshots)

    def _with_none(self, pid: int) -> Runtime:
        access, is_local = self._access, isinstance(self._source, ProcessTree)
        name, minor = recognise(pid) if is_local else ("", 0)
        if name == "cpython":
            return ObservedPython(pid, minor)
        if name == "jvm" and access.jvm and not access.watching:
            return Jvm(pid)
        if name == "go" and access.pprof and not access.watching and pid in access.pprof.serving():
            return Go(access.pprof)
        return FromOutside(name) if name else Runtime()

    def _recognise(self, pid: int, link: Link | None) -> Runtime:
        if self._source.describe(pid)[1] in roles.OF_A_BROWSER:
            return Browser(link.put if link else None)
        return self._with_an_agent(link) if link else self._with_none(pid)

    def of(self, pid: int) -> Runtime:
        link, known = self._agents.get(pid), self._known.get(pid)
        self._asked[pid] += 1
        # A new process may have yet to load its runtime, so it is looked at again, ever less often.
        again = known and type(known[1]) in (Runtime, FromOutside)
        if (
            not known
            or (link and known[0] is not link)
            or (again and self._asked[pid].bit_count() == 1)
        ):
            self._known[pid] = link, self._recognise(pid, link)
        return self._known[pid][1]

    def name_of(self, pid: int) -> str:
        """Which says what its readings have: those of a watch are all from outside."""
        runtime = self.of(pid)
        return runtime.name_from_outside if self._access.watching else runtime.name

    def items(self) -> Iterator[tuple[int, Runtime]]:
        pids = self._source.pids()
        for ended in self._known.keys() - pids:
            self._known.pop(ended)[1].close()
            self._agents.pop(ended, None)
            del self._asked[ended]
        return ((pid, self.of(pid)) for pid in sorted(pids))

    def __iter__(self) -> Iterator[Runtime]:
        return (runtime for _, runtime in self.items())

    def collect(self) -> list[str]:
        """Gives the RAM-backed files that were written since the last time."""
        waits = [runtime.collect() for runtime in self]
        return [path for wait in waits for path in wait() or ()]

    def counters(self) -> dict[int, Counters]:
        waits = {pid: runtime.counters() for pid, runtime in self.items()}
        return {pid: counts for pid, wait in waits.items() if (counts := wait())}
