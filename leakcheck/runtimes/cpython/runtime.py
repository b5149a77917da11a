"""CPython with an agent: exact counters, a census of its heap, and its lines."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from leakcheck.model.evidence import Guard, Holding, Site, Trimming
from leakcheck.process.link import AgentFailed, Link
from leakcheck.runtimes.agented import Agented
from leakcheck.runtimes.cpython.memory import Memory
from leakcheck.runtimes.cpython.observed import RIGHTS
from leakcheck.runtimes.cpython.scan import Scan
from leakcheck.runtimes.cpython.types import RAW_NAME, Types
from leakcheck.runtimes.heap_tree import LOST, Blocks, HeapTree
from leakcheck.runtimes.holdings import Holdings, Named
from leakcheck.runtimes.runtime import CENSUS, TIMERS, Counts, Findings, ProbeFailed, Tracing
from leakcheck.runtimes.sleepers import waking_times


def _stepping(method: str, counts: Counts, **options: Any) -> list[Tracing]:
    """The second steps into libraries, since the whole application may be one."""
    way = Tracing(method, counts, one_at_a_time=True, options=options)
    return [way, replace(way, into_libraries=True)]


# Tried in order until a leak is explained. memray does not see a malloc called through ctypes.
BY_CHANGE = _stepping("net change", Counts.NET)
BY_ALLOCATION = (Tracing("tracemalloc", warms_up=True), Tracing("memray"), *BY_CHANGE)


class CPython(Agented):
    name, probes = "cpython", (CENSUS, TIMERS)

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._types, self._holdings = Types(), Holdings(self._name)
        self._chains: dict[str, list[int]] = {}  # by which the agent finds each holder again
        self._gauge = ""

    def timers(self) -> list[tuple[str, float]]:
        return self.link.ask("timers", wakings=list(waking_times(self.link.pid).items())) or []

    def _name(self, tree: HeapTree, anchors: list[int], newest: dict[int, int]) -> list[Named]:
        ids = dict(zip(tree.ids[anchors].tolist(), anchors, strict=True))
        way = dict.fromkeys(node for anchor in anchors for node in tree.chain(anchor))
        answer = self.link.ask(
            "describe_holders",
            anchors=list(ids),
            way=[*tree.ids[list(way)].tolist(), *(n for c in self._chains.values() for n in c)],
            newest=[tree.ids[list(pair)].tolist() for pair in newest.items()],
            wakings=list(waking_times(self.link.pid).items()),
        )
        named = []
        for found in answer or ():
            self._chains[found["path"]] = found.pop("way")
            nodes, own = [ids.pop(each) for each in found.pop("anchors")], found.pop("ids")
            if found.pop("is_ours"):
                continue
            found["guards"] = tuple(Guard(*guard) for guard in found["guards"])
            found["trimming"] = Trimming(found["trimming"])
            weakly = found.pop("weakly", [])
            named.append(Named(Holding(bytes=0, gained=0, **found), nodes, own, weakly))
        # The agent cannot reach what only native code holds.
        unreached: dict[str, list[int]] = {}
        for node in ids.values():
            unreached.setdefault(tree.type_names[tree.types[node]], []).append(node)
        for kind, nodes in unreached.items():
            holding = Holding(f"a {kind} that native code holds", kind, 0, 0)
            named.append(Named(holding, nodes, tree.ids[nodes].tolist()))
        return named

    def _scan(self, roots: list[int]) -> Blocks:
        released = self.link.put("hold_still")
        try:
            with Memory(self.link.pid) as memory:
                return Scan(memory, self._types).blocks(roots)
        finally:
            self.link.send()
            released()

    def census(self) -> Findings:
        try:
            before = self.counters()()
            if not (before and (given := self.link.ask("roots"))):
                return Findings([], [])
            read_at, blocks = time.monotonic(), self._scan(given["roots"])
            # The agent has lost some blocks and holds an object, for the scan to prove itself on.
            lost = blocks.parents.take(np.searchsorted(blocks.ids, given["lost"]), mode="clip")
            if not (lost == LOST).any():
                raise ProbeFailed("the scan does not know its allocator")
            tree = HeapTree(blocks, self._types.names)
            del blocks
            holder, held = tree.find(given["held"])
            if min(holder, held) < 0 or tree.parents[held] != holder:
                raise ProbeFailed("the scan does not know its objects")
            found = self._holdings.update(tree)
            self.link.ask("collect_garbage")
            own = max(0, (self.counters()() or before).live - before.live)
            return replace(found, own=own, read_at=read_at)
        except PermissionError:
            raise ProbeFailed(RIGHTS) from None
        except (OSError, AgentFailed) as error:
            if self.link.ask("read") is None:  # it has ended, as a worker that is replaced does
                return Findings([], [])
            raise ProbeFailed(getattr(error, "strerror", None) or str(error)) from None

    def tracings(self, gauge: str, holders: list[Holding]) -> list[Tracing]:
        self._gauge = gauge
        if gauge in ("fds", "threads"):
            return _stepping("stepping", Counts.KEPT)
        if gauge in ("ram_files", "virtual"):
            return BY_CHANGE
        ways = []
        if counted := {
            h.path: self._chains[h.path] for h in holders if h.entries and h.path in self._chains
        }:
            ways += _stepping("entries", Counts.ENTRIES, holders=counted)
        if lost := [holder.type for holder in holders if holder.lost and holder.type != RAW_NAME]:
            ways.append(Tracing("references", Counts.CALLS, True, options={"kind": lost[0]}))
        return [*ways, *BY_ALLOCATION] if gauge not in ("processes", "page_heap") else []

    def start_tracing(self, tracing: Tracing) -> bool:
        options = tracing.options | {"into_libraries": tracing.into_libraries}
        return bool(
            self.link.ask("start_tracing", method=tracing.method, gauge=self._gauge, **options)
        )

    def mark_tracing(self) -> None:
        self.link.ask("mark_tracing")

    def finish_tracing(self) -> list[Site]:
        return [Site(**found) for found in self.link.ask("finish_tracing") or ()]
