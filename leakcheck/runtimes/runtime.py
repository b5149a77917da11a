"""What any runtime offers. As it stands, it is one that can only be read from outside."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from leakcheck.model.evidence import Holding, Site, TypeGrowth
from leakcheck.model.records import Counters

CENSUS, TIMERS = "census", "timers"


class ProbeFailed(Exception):
    """The verdict then rests on the trend."""


@dataclass(frozen=True)
class Findings:
    """One process's part of a census."""

    holdings: list[Holding]
    types: list[TypeGrowth]
    own: int = 0  # the bytes that the census itself left there
    read_at: float | None = None  # on the monotonic clock, if it first had to get ready


class Counts(Enum):
    """What a tracing's sites are measured in."""

    KEPT = auto()  # bytes or handles that are still there
    NET = auto()  # the change across each line, which includes what is freed later
    ENTRIES = auto()  # of the holder at the head of the site's chain
    SHARES = auto()  # of all that has been kept since the run began
    CALLS = auto()  # that lose a reference


@dataclass(frozen=True)
class Tracing:
    """A way to find the lines behind a growth."""

    method: str
    counts: Counts = Counts.KEPT
    one_at_a_time: bool = False
    warms_up: bool = False  # what it sees in the first jobs is no growth
    needs_load: bool = True
    into_libraries: bool = False
    options: dict[str, Any] = field(default_factory=dict)


class Runtime:
    """Slow calls give a function that waits for the result, so that processes work together."""

    name = "unknown"  # which also names its gauges, in the judge's policy
    name_from_outside = "unknown"
    collects = False
    sizes_itself = False  # its heap takes and gives back room as it likes
    restless = False  # its memory is always falling somewhere, and that is no backlog
    probes: tuple[str, ...] = ()

    def collect(self) -> Callable[[], list[str] | None]:
        """The result is the RAM-backed files that it has written."""
        return lambda: None

    def counters(self) -> Callable[[], Counters | None]:
        return lambda: None

    def heap_limit(self) -> float | None:
        return None

    def timers(self) -> list[tuple[str, float]]:
        """The place of each of the program's own, and when it is due, on the monotonic clock."""
        return []

    def census(self) -> Findings:
        """What has grown since the last one. Its times are on the monotonic clock."""
        raise ProbeFailed

    def tracings(self, gauge: str, holders: list[Holding]) -> list[Tracing]:
        """The ways to try, in order."""
        return []

    def start_tracing(self, tracing: Tracing) -> bool:
        return False

    def mark_tracing(self) -> None:
        """Growth counts from here."""

    def finish_tracing(self) -> list[Site]:
        """Each site's `per_job` is its whole amount so far."""
        return []

    def close(self) -> None:
        """Removes whatever its probes left."""


class FromOutside(Runtime):
    """One whose heap sizes itself, and could be read if leakcheck had started it."""

    sizes_itself = True

    def __init__(self, runtime: str) -> None:
        self.name = self.name_from_outside = f"{runtime} from outside"


class Browser(Runtime):
    """Chromium's processes and Playwright's driver, whose heaps are not the job's."""

    name, restless = "browser", True

    def __init__(self, ask: Callable[[str], Callable[[], Any]] | None) -> None:
        self._ask = ask

    def collect(self) -> Callable[[], list[str] | None]:
        answer = self._ask("collect") if self._ask else super().collect()
        return lambda: answer() and None
