"""What jobs did beyond success and failure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Level:
    """The jobs that started at one concurrency."""

    concurrency: int
    completed: int
    failed: int
    throughput: float
    p50: float
    p95: float
    cpu: float | None
    rss: float | None
    errors: dict[str, int]
    thin: bool = False  # too few jobs for its figures to be relied on


@dataclass(frozen=True)
class Outage:
    """A time when nearly all jobs failed or hung, though the load was ordinary."""

    start_s: float  # from the log's first job
    seconds: float
    jobs: int


@dataclass(frozen=True)
class FailuresFrom:
    """The concurrency from which nearly all failures come."""

    concurrency: int
    rate: float
    rate_below: float


@dataclass(frozen=True)
class Workload:
    name: str
    knee: int | None
    bottleneck: str  # workers: jobs wait for one; jobs: the time goes to running them
    mean_wait: float
    mean_run: float
    slowdown: float  # of successes, at the highest level over the lowest
    levels: tuple[Level, ...]
    shared_pool: bool = False  # so that its concurrency counts the other workloads' jobs too
    slows: bool = False  # as concurrency rises, beyond noise
    cpu_full: float | None = None  # the cores at which CPU use stays when it is busiest
    failures_from: FailuresFrom | None = None
    outage: Outage | None = None
    met: tuple[Level, ...] = ()  # by the higher of the concurrencies at a job's start and end


@dataclass(frozen=True)
class Queue:
    """The jobs of one priority and profile."""

    priority: int | float | str | None
    profile: str | None
    oldest_age_s: float  # the longest wait, counting jobs that never started
    never_started: int
    starved: bool


@dataclass(frozen=True)
class Lifecycle:
    total: int
    failed: int
    errors: dict[str, int]  # by class
    workloads: tuple[Workload, ...]
    queues: tuple[Queue, ...] = ()
    retries: dict[str, int] | None = None  # by reason
    failed_steps: dict[str, int] | None = None
