"""What the analysis concludes from a recording."""

from dataclasses import dataclass
from enum import StrEnum

from leakcheck.model.errors import Exit
from leakcheck.model.evidence import Owner
from leakcheck.model.lifecycle import Lifecycle
from leakcheck.model.readings import Floats, Indices, Readings
from leakcheck.model.reasons import Reason
from leakcheck.model.units import HOUR


class Verdict(StrEnum):
    """In order of precedence."""

    LEAK = "leak"
    INCONCLUSIVE = "inconclusive"
    CACHE = "cache"
    SATURATION = "saturation"
    STABLE = "stable"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True)
class Rate:
    """A side is None where the input has no jobs, or no clock."""

    per_job: float | None
    per_hour: float | None

    @property
    def value(self) -> float:
        return self.per_job if self.per_job is not None else self.per_hour or 0.0

    def times(self, factor: float) -> Rate:
        return Rate(*(None if n is None else n * factor for n in (self.per_job, self.per_hour)))

    def __add__(self, other: Rate) -> Rate:
        pairs = ((self.per_job, other.per_job), (self.per_hour, other.per_hour))
        return Rate(*(None if a is None or b is None else a + b for a, b in pairs))


@dataclass(frozen=True)
class Leak:
    resource: str  # memory, or a kind of handle
    gauge: str  # the column of the samples that shows it
    amount: Rate  # in the resource's own unit
    bytes: Rate
    interval: tuple[Rate, Rate]  # 95%, of the bytes
    driver: str = "unknown"  # jobs or time, where that is clear
    since_job: float | None = None
    seconds_to_limit: float | None = None
    recycled: bool = False  # seen within the lives of workers that restart
    evidence: str = "trend"  # or lost, or held
    owners: tuple[Owner, ...] = ()  # largest first
    types: tuple[tuple[str, Rate, Rate], ...] = ()  # each name, count and bytes
    parts: tuple[tuple[str, Rate], ...] = ()  # each fingerprint with its amount, largest first

    @property
    def fingerprint(self) -> str:
        return self.parts[0][0]

    @property
    def pace(self) -> float:
        """Its amount for each job, or for each second where there are no jobs."""
        return self.amount.value / (HOUR if self.amount.per_job is None else 1)


@dataclass(frozen=True)
class Cache:
    bytes: int  # the ceiling, above the baseline
    bound: float | None
    projected: bool = False
    owners: tuple[Owner, ...] = ()
    fds: int = 0


@dataclass(frozen=True)
class Saturation:
    cause: str  # in_flight or backlog
    bytes: int
    concurrency: int
    bytes_per_concurrent_job: float | None
    safe_concurrency: int | None


@dataclass(frozen=True)
class Capacity:
    knee: int | None
    throughput: float
    p95: float
    highest_tried: int
    driver_limited: bool = False


@dataclass(frozen=True)
class Gate:
    name: str
    limit: float
    value: float | None  # None where the run did not measure it
    passed: bool
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Curve:
    """The floor of one life, as it was fitted."""

    readings: Readings
    floor: Indices
    fitted: Floats  # NaN during the warm-up


@dataclass(frozen=True)
class Extent:
    """What was seen: memory at the start, the peak and the end, and for how long."""

    baseline: int
    peak: int
    last: int
    jobs: int | None
    seconds: float | None


@dataclass(frozen=True)
class Memory:
    verdict: Verdict
    reasons: tuple[Reason, ...]
    leak: Leak | None = None
    tolerated: Leak | None = None  # a leak that is known, or under the tolerance
    cache: Cache | None = None
    saturation: Saturation | None = None
    resolution: Rate | None = None  # the leak that could have gone unseen, in any memory in use
    rss_resolution: Rate | None = None  # the same with the allocators' free space
    rss_per_job: float | None = None
    rising: bool = False  # some gauge has yet to level off
    decides: bool = True  # false for a series that is too short or too young to count
    curves: tuple[Curve, ...] = ()


@dataclass(frozen=True)
class Findings:
    memory: Memory | None = None  # None with nothing to judge
    capacity: Capacity | None = None
    gates: tuple[Gate, ...] = ()
    error: tuple[Reason, ...] = ()  # why the workload could not be measured
    notes: tuple[Reason, ...] = ()
    lifecycle: Lifecycle | None = None
    series: tuple[tuple[str, Memory], ...] = ()  # where the input holds several, worst first
    worst: Readings | None = None  # of those
    extent: Extent | None = None

    @property
    def verdict(self) -> Verdict | None:
        return self.memory.verdict if self.memory else None

    @property
    def exit_code(self) -> Exit:
        failed = [gate for gate in self.gates if not gate.passed]
        if any(gate.value is not None for gate in failed):
            return Exit.GATE_FAILED
        if self.error:
            return Exit.UNMEASURED
        if failed or self.verdict == Verdict.INCONCLUSIVE or not (self.memory or self.lifecycle):
            return Exit.INCONCLUSIVE
        return Exit.PASSED
