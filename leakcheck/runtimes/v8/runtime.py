"""Node with its agent, and Python with the pages that it drives."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from leakcheck.model.evidence import Holding, Site
from leakcheck.model.records import Counters
from leakcheck.process.link import Link
from leakcheck.runtimes.agented import Agented
from leakcheck.runtimes.cpython.runtime import CPython
from leakcheck.runtimes.runtime import CENSUS, Findings, Tracing
from leakcheck.runtimes.v8.heaps import FROM_THE_SOURCE, SAMPLING, Heaps, as_a_file
from leakcheck.runtimes.v8.scripts import Script, is_own
from leakcheck.runtimes.v8.source_maps import SourceMap

LONGEST_SCRIPT = 2**22


def _text(file: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        return Path(file).read_text(errors="replace") if file.startswith("/") else ""
    return ""


class Node(Agented):
    name, name_from_outside = "node", "node from outside"
    sizes_itself = True

    def __init__(self, link: Link, keep_in: Path | None, snapshots_disturb: bool) -> None:
        super().__init__(link)
        self.probes = () if snapshots_disturb else (CENSUS,)
        self._heaps = Heaps("live", self._ask, self._scripts, keep_in)
        self._loaded: dict[str, Script] = {}
        self._first: dict[str, int] = {}
        self._latest: dict[str, int] = {}

    def _ask(self, question: str, **arguments: object) -> list[Any]:
        return list((self.link.ask(question, **arguments) or {}).get("heaps", ()))

    def _scripts(self, wanted: set[str]) -> list[Script]:
        wanted = set(map(as_a_file, wanted))
        for file in wanted - self._loaded.keys():
            text = _text(file)[:LONGEST_SCRIPT]
            self._loaded[file] = Script(file, text, SourceMap.of(file, text, _text))
        return [each for file, each in self._loaded.items() if file in wanted or is_own(file)]

    def collect(self) -> Callable[[], list[str] | None]:
        answer = self.link.put("collect")
        return lambda: answer() and None

    def counters(self) -> Callable[[], Counters | None]:
        answer = self.link.put("read")

        def wait() -> Counters | None:
            if not (found := answer()):
                return None
            heaps, opened = found["heaps"], found["open"] or {}
            self._latest = sums = {name: sum(each[name] for each in heaps) for name in heaps[0]}
            sums["room"] = min(each["limit"] - each["heap"] for each in heaps)
            self._first = self._first or sums
            self.name = "node with playwright" if opened else self.name
            return Counters(sums["heap"] + sums["external"], sums["mapped"], **opened)

        return wait

    def heap_limit(self) -> float | None:
        """Buffers lie outside the heap, so it is no limit on a growth that is mostly theirs."""
        now, first = self._latest, self._first
        if not now or now["external"] - first["external"] > max(0, now["heap"] - first["heap"]):
            return None
        return now["heap"] + now["external"] + now["room"]

    def census(self) -> Findings:
        return self._heaps.census(self._latest.get("heap", 0))

    def tracings(self, gauge: str, holders: list[Holding]) -> list[Tracing]:
        return self._heaps.tracings(holders) if gauge in ("live", "uncounted") else []

    def start_tracing(self, tracing: Tracing) -> bool:
        return self._heaps.start_tracing(tracing.method)

    def finish_tracing(self) -> list[Site]:
        self.collect()()
        return self._heaps.finish_tracing()


class PythonWithPages(CPython):
    def __init__(self, link: Link, keep_in: Path | None) -> None:
        super().__init__(link)
        self._heaps = Heaps("page_heap", self._ask, self._scripts, keep_in)
        self._loaded: list[Script] = []
        self._in_pages = False

    def _ask(self, question: str, **arguments: object) -> list[Any]:
        return list(self.link.ask("in_pages", what=question, **arguments) or ())

    def _scripts(self, wanted: set[str]) -> list[Script]:
        def fetch(address: str) -> str:
            return "".join(self._ask("fetch", address=address))

        if not self._loaded:
            found = ((as_a_file(url) or "(evaluated)", text) for url, text in self._ask("scripts"))
            self._loaded = [
                Script(url, text, SourceMap.of(url, text, fetch)) for url, text in found
            ]
        return self._loaded

    def census(self) -> Findings:
        counts = self.counters()()
        pages, own = self._heaps.census(counts.page_heap if counts else 0), super().census()
        return Findings(pages.holdings + own.holdings, pages.types + own.types, own.own)

    def tracings(self, gauge: str, holders: list[Holding]) -> list[Tracing]:
        in_pages = gauge == "page_heap" or any(each.gauge == "page_heap" for each in holders[:1])
        return self._heaps.tracings(holders) if in_pages else super().tracings(gauge, holders)

    def start_tracing(self, tracing: Tracing) -> bool:
        self._in_pages = tracing.method in (FROM_THE_SOURCE, SAMPLING)
        return (
            self._heaps.start_tracing(tracing.method)
            if self._in_pages
            else super().start_tracing(tracing)
        )

    def finish_tracing(self) -> list[Site]:
        return self._heaps.finish_tracing() if self._in_pages else super().finish_tracing()
