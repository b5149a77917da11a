"""Everything about a run that is not a table."""

from dataclasses import dataclass, field

from leakcheck.model.evidence import Census, Site
from leakcheck.model.records import Ending, Exercised, JobError, Notice, Words


@dataclass(frozen=True)
class Manifest:
    profile: dict[str, object]
    mode: str
    started: str = ""
    machine: dict[str, object] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)  # on `memory`, and on single gauges
    budget: float = 0.0
    launched: bool = False  # whether leakcheck started the target
    collected: bool = False  # whether a collection was forced before each reading
    idle_cpu: float | None = None  # the cores that a program which a function feeds uses by itself
    probes: tuple[str, ...] = ()  # that the runtimes offer, and that have not failed
    censuses: tuple[Census, ...] = ()
    timers: dict[str, float] = field(default_factory=dict)  # when the program's own are due
    timers_asked: float = 0.0  # at which reading, the last time
    ending: Ending = Ending.INTERRUPTED
    fault: str | None = None
    words: Words = field(default_factory=Words)  # only with --keep-output
    samples: int = 0  # rows in the finished run, to tell a damaged copy from a killed run
    errors: dict[int, JobError] = field(default_factory=dict)  # by the jobs table's `outcome`
    notices: tuple[Notice, ...] = ()
    repeat: str = ""  # the command that repeats the run
    sites: tuple[Site, ...] = ()
    exercised: tuple[Exercised, ...] = ()
    routes: dict[str, float] = field(default_factory=dict)  # the leak per request, each sent alone
