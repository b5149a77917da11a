"""What the heap shows of a growth. It holds names of types, attributes and globals, never data."""

from dataclasses import dataclass, field
from enum import StrEnum


class Trimming(StrEnum):
    """What the program's code can take out of a holder."""

    NOTHING = "nothing"
    BY_KEY = "by_key"  # only an entry that it is asked for
    UNKNOWN = "unknown"  # it evicts, or may stop adding, in a way that only a guard can explain


@dataclass(frozen=True)
class Guard:
    """A comparison on which a removal, or an addition, depends."""

    place: str  # FILE:LINE:COLUMN
    gap: float  # between its two sides, at their nearest since the last census
    seconds: float  # when that was, on the run's clock
    fired: str = ""  # size or age, where it has had a loop evict until it held again


@dataclass(frozen=True)
class Holding:
    """One owner of growth at one census, summed over the processes."""

    path: str
    type: str
    bytes: float  # that it keeps alive
    gained: float  # since the census before
    role: str = "main"  # of the processes
    gauge: str = "live"  # that counts its bytes
    at_rest: bool = True  # a heap that was at work names a leak's holder, and proves none
    of_a_harness: bool = False  # it is pytest's or a plugin's
    entries: float | None = None
    lost: bool = False  # nothing points to it
    keyed: bool = False  # so that a key which recurs adds nothing
    trimming: Trimming = Trimming.UNKNOWN
    capacity: float | None = None  # entries, where it declares a size
    delay: float | None = None  # seconds, until a pending timer frees what comes in
    due: float | None = None  # when a timer next runs the code that evicts from it
    bound_by: str = ""  # where the size or the timer is set
    timer_adds: bool = False  # only code that a timer runs adds to it
    follows: str = ""  # the holder whose entries keep its own alive, as in a weak dictionary
    guards: tuple[Guard, ...] = ()
    fds: float = 0.0
    copies: int = 1  # the processes that have it
    chain: tuple[str, ...] = ()  # the types from it down to what it mostly keeps


@dataclass(frozen=True)
class TypeGrowth:
    name: str
    count: float
    bytes: float


@dataclass(frozen=True)
class Census:
    time: float
    jobs: int
    holdings: tuple[Holding, ...] = ()
    types: tuple[TypeGrowth, ...] = ()  # since the census before
    rested: bool = False  # whether a long quiet came before it
    draining: bool = False  # and memory was still falling at its end
    ended: float = 0.0
    own: dict[str, float] = field(default_factory=dict)  # the bytes that it left, by role
    room: dict[str, float] = field(default_factory=dict)  # and those freed, but resident
    lag: float = 0.0  # from `time` until the heap was read, while timers went on


class Nature(StrEnum):
    LOST = "lost"
    HELD = "held"
    UNEXPLAINED = "unexplained"
    QUEUED = "queued"
    BOUNDED = "bounded"
    TIMED = "timed"
    FOLLOWS = "follows"
    KNOWN = "known"  # a leak that the user has accepted, at no more than its rate

    @property
    def leaks(self) -> bool:
        return self in (Nature.LOST, Nature.HELD)

    @property
    def is_explained(self) -> bool:
        return not self.leaks and self != Nature.UNEXPLAINED


@dataclass(frozen=True)
class Owner:
    """What the censuses of one holding add up to."""

    latest: Holding
    nature: Nature
    bytes_per_job: float | None
    bytes_per_second: float
    entries_per_job: float | None
    entries_per_second: float | None
    ceiling: float | None = None  # bytes
    bound_by: str = ""
    weights: dict[float, float] = field(default_factory=dict)  # its bytes, by the census's time
    grows: bool = False  # from census to census, and never shrinks
    lately: bool = False  # too, and at no less than half of its earlier pace
    wavers: bool = False  # up and down, by more than it has gained

    @property
    def may_drain(self) -> bool:
        return self.nature == Nature.UNEXPLAINED and self.latest.trimming != Trimming.NOTHING

    @property
    def pace(self) -> float:
        """Bytes for each job, or for each second where there are no jobs."""
        return self.bytes_per_second if self.bytes_per_job is None else self.bytes_per_job


@dataclass(frozen=True)
class Site:
    """A line that keeps memory, or leaves handles open."""

    file: str
    line: int
    per_job: float
    method: str
    code: str = ""
    inside: str = ""  # the line that allocates, where that is deeper in a library
    types: list[str] = field(default_factory=list)
    chain: list[str] = field(default_factory=list)  # of references, from a global down
    native: list[str] = field(default_factory=list)  # innermost first
    opened: str = ""  # one of the descriptors' targets, or the threads' names
    call: str = ""  # the native function that loses it
