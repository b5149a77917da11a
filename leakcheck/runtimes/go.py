"""A Go service, through net/http/pprof: its live heap, its goroutines, and their stacks."""

import math
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from leakcheck.model.errors import WorkloadError
from leakcheck.model.evidence import Holding, Site
from leakcheck.model.records import Counters
from leakcheck.runtimes.runtime import Counts, Runtime, Tracing

HEAP, GOROUTINES = "heap?debug=1", "goroutine?debug=1"
STATISTIC = re.compile(r"^# (\w+) = (\d+)", re.MULTILINE)
RECORD = re.compile(r"^(\d+)(?:: (\d+) \[.*\])? @.*\n(?:# labels.*\n)?((?:#\t.*\n)+)", re.MULTILINE)
FRAME = re.compile(r"#\t\S+\t(\S+?)\+0x\w+\s+(.+):(\d+)")
SHOWN_FRAMES = 6
Stack = tuple[tuple[str, str, str], ...]  # each function, file and line, innermost first


class Pprof(NamedTuple):
    serving: Callable[[], set[int]]
    get: Callable[[str], bytes]


def _stacks(profile: str) -> Counter[Stack]:
    """Goroutines, or bytes. The heap is sampled, so each record stands for more."""
    rate = re.match(r"heap profile: .* @ heap/(\d+)", profile)
    found = Counter[Stack]()
    for count, size, frames in RECORD.findall(profile):
        amount = int(count)
        if rate and amount:
            amount = round(int(size) / -math.expm1(-int(size) / amount / (int(rate[1]) / 2)))
        found[tuple(FRAME.findall(frames))] += amount
    return found


class Go(Runtime):
    name = "go"
    collects = sizes_itself = True

    def __init__(self, pprof: Pprof) -> None:
        self._pprof, self._page, self._collected = pprof, HEAP, ""
        self._first: dict[str, str] = {}
        self._standard_library = "/"

    def _get(self, page: str) -> str:
        return self._pprof.get(page).decode(errors="replace")

    def collect(self) -> Callable[[], list[str] | None]:
        self._get("heap?gc=1")  # a sync.Pool lets go at the second collection
        self._collected = self._get(f"{HEAP}&gc=1")
        self._first.setdefault(HEAP, self._collected)
        return lambda: None

    def counters(self) -> Callable[[], Counters | None]:
        heap, self._collected = self._collected or self._get(HEAP), ""
        goroutines = self._get(GOROUTINES)
        self._first.setdefault(GOROUTINES, goroutines)
        sizes = {name: int(value) for name, value in STATISTIC.findall(heap)}
        if not ("HeapAlloc" in sizes and (count := re.match(r".* total (\d+)", goroutines))):
            raise WorkloadError("target.pprof: what is at that path is not Go's net/http/pprof.")
        mapped = sizes["HeapSys"] - sizes["HeapReleased"] + sizes["Stack"]
        found = Counters(sizes["HeapAlloc"], mapped, goroutines=int(count[1]))
        return lambda: found

    def tracings(self, gauge: str, holders: list[Holding]) -> list[Tracing]:
        self._page = HEAP if gauge == "live" else GOROUTINES
        return [Tracing("pprof", Counts.SHARES, needs_load=False)] * (
            gauge in ("live", "goroutines")
        )

    def start_tracing(self, tracing: Tracing) -> bool:
        """The profiles have been running all along."""
        inside = re.search(r"\s(\S+/)runtime/pprof/pprof\.go", self._first[GOROUTINES])
        self._standard_library = inside[1] if inside else "runtime/"
        return True

    def _distance(self, frame: tuple[str, str, str]) -> int:
        file = frame[1]
        return 2 if file.startswith(self._standard_library) else int("@v" in file)

    def finish_tracing(self) -> list[Site]:
        latest = self._get(f"{self._page}&gc=1")
        gains = _stacks(latest) - _stacks(self._first[self._page])
        return [
            Site(
                nearest[1],
                int(nearest[2]),
                amount,
                "pprof",
                native=[function for function, _, _ in stack[:SHOWN_FRAMES]],
            )
            for stack, amount in gains.most_common()
            if stack and (nearest := min(stack, key=self._distance))
        ]
