"""The runtime of each process in a target."""

from collections.abc import Iterator

from leakcheck.model.records import Counters
from leakcheck.process.context import Context
from leakcheck.process.link import Link
from leakcheck.runtimes.agented import Agented
from leakcheck.runtimes.cpython.runtime import CPython
from leakcheck.runtimes.runtime import Browser, Runtime
from leakcheck.sampling import roles
from leakcheck.sampling.source import MemorySource

BY_AGENT: dict[str, type[Agented]] = {"cpython": CPython, "node": Agented}


class Runtimes:
    def __init__(self, context: Context, source: MemorySource) -> None:
        self._agents, self._source = context.agents, source
        self._known: dict[int, tuple[Link | None, Runtime]] = {}
        context.resources.callback(self._close)

    def _close(self) -> None:
        for _, runtime in self._known.values():
            runtime.close()

    def _recognise(self, pid: int, link: Link | None) -> Runtime:
        if self._source.describe(pid)[1] in roles.OF_A_BROWSER:
            return Browser(Agented(link).collect if link else None)
        return BY_AGENT[link.runtime](link) if link else Runtime()

    def of(self, pid: int) -> Runtime:
        link = self._agents.get(pid)
        if pid not in self._known or (link and self._known[pid][0] is not link):
            self._known[pid] = link, self._recognise(pid, link)
        return self._known[pid][1]

    def items(self) -> Iterator[tuple[int, Runtime]]:
        pids = self._source.pids()
        for ended in self._known.keys() - pids:
            self._known.pop(ended)[1].close()
            self._agents.pop(ended, None)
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
