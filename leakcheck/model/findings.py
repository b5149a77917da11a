"""What the analysis concludes from a recording."""

from dataclasses import dataclass
from enum import StrEnum

from leakcheck.model.errors import Exit
from leakcheck.model.lifecycle import Lifecycle
from leakcheck.model.records import Notice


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
class Leak:
    resource: str  # memory, fds, threads or processes
    gauge: str  # the column of the samples that shows it
    per_job: float  # in the resource's own unit
    bytes_per_job: float
    interval: tuple[float, float]  # 95%, of bytes_per_job
    bytes_per_hour: float
    driver: str  # jobs, time or unknown
    since_job: float
    seconds_to_limit: float | None
    recycled: bool = False  # seen within the lives of workers that restart


@dataclass(frozen=True)
class Cache:
    bytes: int  # the ceiling, above the baseline
    bound: float | None
    projected: bool
    containers: tuple[str, ...] = ()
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


@dataclass(frozen=True)
class Memory:
    """The memory finding, and how far the evidence for it has come."""

    verdict: Verdict
    reasons: tuple[str, ...]
    leak: Leak | None = None
    tolerated: Leak | None = None  # a leak under the tolerance
    cache: Cache | None = None
    saturation: Saturation | None = None
    resolution: float | None = None  # bytes per job that could have gone unseen
    rss_resolution: float | None = None  # the same outside the exact counters
    rss_per_job: float | None = None
    conclusive: bool = False  # running on is unlikely to change the verdict
    growing: bool = False  # some gauge has yet to level off
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Findings:
    memory: Memory | None = None  # None with nothing to judge
    capacity: Capacity | None = None
    gates: tuple[Gate, ...] = ()
    error: str | None = None  # why the workload could not be measured
    notices: tuple[Notice, ...] = ()
    lifecycle: Lifecycle | None = None
    series: tuple[tuple[str, Memory], ...] = ()  # where the input holds several, worst first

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
