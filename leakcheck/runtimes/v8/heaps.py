"""The V8 heaps of one process, or of its pages: their censuses, and the lines that fill them."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from leakcheck.model.evidence import Holding, Site
from leakcheck.model.units import MIB
from leakcheck.process.link import AgentFailed
from leakcheck.runtimes.runtime import Counts, Findings, ProbeFailed, Tracing
from leakcheck.runtimes.v8.holders import Holders
from leakcheck.runtimes.v8.scripts import Place, Script, is_own

LARGEST_HEAP = 256 * MIB  # V8 needs some seconds for that, and several times as much memory
SAMPLE_BYTES, SHOWN = 2048, 10
FROM_THE_SOURCE, SAMPLING = "source", "sampling"
Frame = tuple[str, int, int]  # a function's file, line and column


def as_a_file(url: str) -> str:
    return (
        unquote(url.removeprefix("file://")) if url.startswith("file://") else url.partition("?")[0]
    )


def _samples(head: dict[str, Any]) -> Iterator[tuple[int, tuple[Frame, ...]]]:
    """Bytes that are still alive, each with its stack, innermost first."""
    pending: list[tuple[dict[str, Any], tuple[Frame, ...]]] = [(head, ())]
    while pending:
        node, stack = pending.pop()
        call = node["callFrame"]
        if call["url"] and call["lineNumber"] >= 0:
            stack = (as_a_file(call["url"]), call["lineNumber"], call["columnNumber"]), *stack
        yield node["selfSize"], stack
        pending += [(child, stack) for child in node["children"]]


class Heaps:
    """`ask` puts a question to each heap, and gives their answers."""

    def __init__(
        self,
        gauge: str,
        ask: Callable[..., list[Any]],
        scripts: Callable[[set[str]], list[Script]],
        keep_in: Path | None,
    ) -> None:
        self._gauge, self._ask, self._scripts, self._keep_in = gauge, ask, scripts, keep_in
        self._holders: dict[str, Holders] = {}
        self._followed: list[str] = []
        self._method = ""

    def _keep(self, snapshot: Path) -> None:
        if self._keep_in:
            self._keep_in.mkdir(0o700, exist_ok=True)
            snapshot.chmod(0o600)
            shutil.move(snapshot, self._keep_in / snapshot.name)

    def census(self, heap_bytes: int) -> Findings:
        if heap_bytes > LARGEST_HEAP:
            raise ProbeFailed("its heap is too large for a snapshot")
        found = Findings([], [])
        # The folder is readable by this user alone.
        with tempfile.TemporaryDirectory(prefix="leakcheck-") as folder:
            try:
                for snapshot in map(Path, self._ask("snapshot", folder=folder)):
                    holders = Holders(self._gauge, self._scripts)
                    part = self._holders.setdefault(snapshot.name, holders).census(
                        snapshot.read_bytes()
                    )
                    found = Findings(found.holdings + part.holdings, found.types + part.types)
                    self._keep(snapshot)
            except (AgentFailed, OSError, ValueError, KeyError) as error:
                raise ProbeFailed(
                    f"its snapshot could not be read ({type(error).__name__})"
                ) from None
        return found

    def _adders(self, path: str) -> list[Place]:
        found = (each.adders.get(path, ()) for each in self._holders.values())
        lines = {
            (s.file, s.place(at)[0]): (s, at) for each in found for s, at in each if is_own(s.file)
        }
        return list(lines.values())

    def tracings(self, holders: list[Holding]) -> list[Tracing]:
        self._followed = [each.path for each in holders if each.gauge == self._gauge]
        known = any(len(self._adders(path)) == 1 for path in self._followed)
        return [
            *[Tracing(FROM_THE_SOURCE, Counts.ENTRIES, needs_load=False)] * known,
            Tracing(SAMPLING),
        ]

    def start_tracing(self, method: str) -> bool:
        self._method = method
        if method == SAMPLING:
            self._ask(
                "post",
                method="HeapProfiler.startSampling",
                params={"samplingInterval": SAMPLE_BYTES},
            )
        return True

    def _sampled(self) -> Iterator[Site]:
        kept, inside = Counter[Frame](), dict[Frame, Frame]()
        for answer in self._ask("post", method="HeapProfiler.stopSampling", params={}):
            for size, stack in sorted(_samples(answer["profile"]["head"])):
                outside_node = [
                    each for each in stack if is_own(each[0]) or "/node_modules/" in each[0]
                ]
                if size and outside_node:
                    frame = min(outside_node, key=lambda each: not is_own(each[0]))
                    kept[frame] += size
                    inside[frame] = outside_node[0]
        scripts = {each.file: each for each in self._scripts({file for file, _, _ in kept})}
        adders = sorted((s.file, *s.place(at)) for p in self._followed for s, at in self._adders(p))
        for frame, size in kept.most_common(SHOWN):
            # The profile has only the function, in which the next addition is the likely line.
            line = next((each for each in adders if each[0] == frame[0] and each >= frame), frame)
            file, number, code = scripts.get(frame[0], Script(frame[0], "")).origin(*line[1:])
            deeper = f"{inside[frame][0]}:{inside[frame][1] + 1}" * (inside[frame] != frame)
            yield Site(file, number, size, SAMPLING, code, deeper)

    def finish_tracing(self) -> list[Site]:
        if self._method == SAMPLING:
            return list(self._sampled())
        return [
            Site(file, line, 1, FROM_THE_SOURCE, code, chain=[path])
            for path in self._followed
            if len(adders := self._adders(path)) == 1
            for script, at in adders
            for file, line, code in [script.origin(*script.place(at))]
        ]
