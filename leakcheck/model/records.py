"""The rows that a run records. Times are seconds since the run began; sizes are bytes."""

import math
from dataclasses import dataclass
from enum import StrEnum

UNKNOWN = math.nan


class Phase(StrEnum):
    WARMUP = "warmup"
    STEP = "step"
    SOAK = "soak"
    WATCH = "watch"


class Ending(StrEnum):
    DECIDED = "decided"
    BUDGET = "budget"
    EXITED = "exited"  # the watched process ended
    LIMIT = "limit"  # the safety stop, or a limit on descriptors, threads or mappings
    TOO_SLOW = "too_slow"  # the budget could not have held enough jobs
    FAULT = "fault"  # the workload did not start, died or hung
    INTERRUPTED = "interrupted"  # also what a killed run is left with


@dataclass(frozen=True)
class Load:
    """One stretch of work: it ends after `jobs` jobs or `seconds`, whichever comes first."""

    concurrency: int
    jobs: int
    seconds: float
    rate: float | None = None  # arrivals a second; None starts a job as soon as a worker is free


@dataclass(frozen=True)
class Counters:
    """What an agent reads inside its process."""

    live: int = 0  # allocated and not yet freed
    mapped: int = 0  # what the counted allocators have mapped, outside glibc's heaps
    counts_malloc: bool = False
    page_heap: int = 0
    pages: int = 0
    contexts: int = 0
    playwright_objects: int = 0
    goroutines: int = 0


@dataclass(frozen=True)
class Reading:
    """The resources of a process, or of a whole tree."""

    rss: int = 0  # resident or swapped, without files; a shared page counts once
    live: int = 0
    uncounted: int = 0  # resident memory that no exact counter covers
    virtual: int = 0
    mappings: int = 0
    fds: int = 0
    threads: int = 0
    processes: int = 0
    page_heap: int = 0  # in the pages of a browser job
    pages: int = 0
    contexts: int = 0
    playwright_objects: int = 0
    browsers: int = 0
    ram_files: int = 0  # in memfd, shared memory and tmpfs
    goroutines: int = 0

    @property
    def held(self) -> int:
        """Memory in use, which leaves out the allocators' free space."""
        return self.live + self.uncounted + self.ram_files


@dataclass(frozen=True)
class Work:
    """What one stretch delivered."""

    completed: int = 0
    failed: int = 0
    undelivered: int = 0  # arrivals that were due and never started
    seconds: float = 0.0
    throughput: float = UNKNOWN  # successes a second
    p50: float = UNKNOWN
    p95: float = UNKNOWN
    in_flight: float = UNKNOWN
    mean_wait: float = 0.0  # from when a job was due until it started
    longest_wait: float = 0.0
    failed_network: int = 0
    failed_selector: int = 0
    failed_auth: int = 0
    failed_resource: int = 0
    failed_validation: int = 0
    failed_unknown: int = 0
    driver_busy: float = 0.0  # the share of a core that the HTTP driver took


@dataclass(frozen=True)
class Checkpoint:
    """Where a settled reading stands in the run, and what led up to it."""

    time: float
    jobs: int  # since the run began
    phase: str
    cycle: int
    concurrency: int
    peak_rss: int
    cpu: float  # cores used during the stretch
    released: int  # live while jobs ran, gone once settled
    garbage: int  # freed by the forced collection
    drained: int  # freed during the quiet that followed
    settled: bool  # false where memory was still falling when time ran out
    restarts: int = 0  # processes of a service that ended since the last reading
    rested: bool = False  # after a long quiet
    full: str = ""  # the resource that has no room left
    stretch_seconds: float = 0.0  # that `cpu` is over, with any wait for a worker to drain


@dataclass(frozen=True)
class ProcessRow:
    """Which process a reading of the processes table is from, and when."""

    time: float
    jobs: int
    pid: int
    name: str
    role: str
    runtime: str


@dataclass(frozen=True)
class TracePoint:
    time: float
    rss: int  # the highest since the previous point
    cpu: float
    workers: int  # taking jobs; 0 during a quiet


@dataclass(frozen=True)
class Progress:
    phase: str
    concurrency: int
    jobs: int
    rss: int
    seconds: float
    budget: float
    suspect: str = ""  # the holder that has grown most so far


@dataclass(frozen=True)
class JobError:
    """One kind of failure, with its first occurrence."""

    code: str
    category: str
    message: str  # types, codes and places
    count: int = 0


@dataclass(frozen=True)
class Words:
    """What the target said, which may hold secrets. It is shown, and saved only on request."""

    errors: str = ""  # tracebacks, with their messages
    output: str = ""  # its last lines


@dataclass(frozen=True)
class Exercised:
    """How often one route of a service, or one task of a locustfile, was run."""

    kind: str  # route or task
    name: str
    completed: int = 0
    failed: int = 0
    required: bool = True  # for a pass; a request that only comes with a login is not


@dataclass(frozen=True)
class Notice:
    code: str
    message: str
