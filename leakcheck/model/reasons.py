"""Why the analysis concluded what it did. `report/` puts these in words."""

from dataclasses import dataclass, field
from enum import Enum, auto


class Why(Enum):
    # Growth.
    STEADY_RISE = auto()
    IN_EVERY_LIFE = auto()
    FOLLOWS_THE_CLOCK = auto()
    OUTSIDE_THE_COUNTERS = auto()
    MORE_OPEN = auto()
    BESIDE_THE_CACHES = auto()
    LOST = auto()
    HELD = auto()
    # Doubt.
    TOO_FEW_JOBS = auto()
    TOO_SHORT = auto()
    TOO_FEW_READINGS = auto()
    NEVER_RAN = auto()
    MAY_BE_RISING = auto()
    SLOWING = auto()
    BEGAN_LATE = auto()
    FEW_STAIRS = auto()
    STEP_AT_THE_END = auto()
    GAVE_BACK = auto()
    ROSE_WITH_THE_LOAD = auto()
    TOO_NOISY = auto()
    TOO_COARSE = auto()
    ACROSS_THE_TOLERANCE = auto()
    UNDER_THE_BOUND = auto()
    CUT_SHORT = auto()
    INTERRUPTED = auto()
    STILL_DRAINING = auto()
    STILL_GROWS = auto()
    RESTARTS_OR_COLLECTIONS = auto()
    SHORT_LIVES = auto()
    LEVEL_WHEN_IDLE = auto()
    LEVEL_AT_THE_LIMIT = auto()
    YOUNG = auto()
    # Health.
    LEVEL = auto()
    TOLERATED = auto()
    KNOWN = auto()
    ALL_BOUNDED = auto()
    # The work.
    FAULT = auto()
    NO_READING = auto()
    MOST_JOBS_FAILED = auto()
    LAST_JOBS_FAILED = auto()
    SUCCEED_ALONE = auto()
    COMMONEST_ERROR = auto()
    ALWAYS_FAILED = auto()
    ATTEMPTS_FAILED = auto()
    NO_TASK_RAN = auto()
    DID_NO_WORK = auto()
    # Notes, whose names are their codes in JSON.
    JOBS_FAILED = auto()
    UNDELIVERED_LOAD = auto()
    DRIVER_BOTTLENECK = auto()
    ALLOCATOR_RETENTION = auto()
    GARBAGE = auto()
    NO_MEMORY = auto()
    BRIEF_SERIES = auto()
    # Comparisons.
    NO_VERDICT = auto()
    DIFFERS = auto()
    DIFFERENT_LOADS = auto()
    DIFFERENT_MACHINES = auto()
    JOBS_AND_NO_JOBS = auto()
    PROVES_NOTHING = auto()


@dataclass(frozen=True)
class Reason:
    why: Why
    values: dict[str, object] = field(default_factory=dict)


def because(why: Why, **values: object) -> Reason:
    return Reason(why, values)
