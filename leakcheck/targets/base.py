"""What an experiment needs from any kind of workload."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import Counters, DeclaredCache, Exercised, JobError, Load, Notice
from leakcheck.sampling.tree import ProcessTree
from leakcheck.targets.child import Child
from leakcheck.targets.link import Link
from leakcheck.targets.pump import Pump

# The agent's `journal.JOB`, as NumPy reads it.
JOB = np.dtype(
    [("enqueued", "i8"), ("started", "i8"), ("finished", "i8"), ("worker", "i4"), ("outcome", "i4")]
)
SILENCE = 1.0  # seconds, after which an agent that has not answered is looked for
JobSink = Callable[[NDArray[np.void]], None]


def failure(what: str, error: dict[str, str]) -> WorkloadError:
    """From an agent's description of an exception."""
    return WorkloadError(f"{what}:\n{error['message']}", error["words"])


class Target(ABC):
    tree: ProcessTree
    pid: int  # whose limits apply
    spares_its_host = False  # whether what it leaks stays in a process that the user goes on with
    local = True  # whether it runs on this machine

    def __init__(self) -> None:
        self.pump = Pump()
        self.resources = contextlib.ExitStack()
        self.child: Child | None = None
        self.agents: dict[int, Link] = {}
        self.notices: list[Notice] = []
        self.words: list[str] = []  # of its errors: see `Words`
        self.versions: dict[str, str] = {}

    @abstractmethod
    def launch(self) -> None:
        """Starts the workload's processes, and sets `tree`."""

    @abstractmethod
    def await_ready(self) -> None:
        """Returns once the workload can take jobs, and sets `pid`."""

    def close(self) -> None:
        self.resources.close()
        self.pump.selector.close()

    def require_alive(self) -> None:
        if self.child:
            self.child.require_alive()


class Driven(Target):
    """A workload that leakcheck loads, and whose agents it can ask."""

    routes: Sequence[str] = ()  # the names in a mix of requests
    driver_busy = 0.0  # the share of a core that driving the last stretch took, outside the tree

    @abstractmethod
    def begin(self, load: Load, sink: JobSink) -> None:
        """Starts a stretch of jobs, which reach `sink` as they finish."""

    @abstractmethod
    def finished(self) -> bool:
        """Whether the stretch is over, and `sink` has all of its jobs."""

    @abstractmethod
    def halt(self) -> None:
        """Starts no more jobs in this stretch."""

    def stuck_at(self) -> str:
        """Where unfinished jobs are, if that can be told."""
        return ""

    def tear_down(self) -> None:
        """Lets the workload clean up, before `close` ends it."""

    @abstractmethod
    def describe(self, outcome: int) -> tuple[JobError, str]:
        """What a failed job's outcome number stands for, and the target's own words for it."""

    def exercised(self) -> list[Exercised]:
        """The parts of the load that a pass has to cover."""
        return []

    def serving(self) -> set[int]:
        """The processes that take the load."""
        return {self.pid}

    def verify(self) -> None:
        """Raises if the load may have gone to something other than the measured tree."""

    def send_only(self, route: int) -> None:
        """Narrows the mix to one of `routes`."""

    def ask(self, question: str, **arguments: object) -> dict[int, Any]:
        """Every agent's answer, by process."""
        asked = dict(self.agents)
        for link in asked.values():
            link.inbox.pop("reply", None)
            link.send([question, arguments])
        while not self.pump.until(lambda: all(each.answered for each in asked.values()), SILENCE):
            # A child that it forked may hold the connection of a process that has ended.
            for pid in asked.keys() - self.tree.running():
                asked[pid].closed = True
        for pid, link in asked.items():
            if "crashed" in link.inbox:
                raise failure(
                    f"Process {pid} failed to answer {question!r}", link.inbox.pop("crashed")
                )
            if link.closed:
                self.lose_agent(pid)
        return {pid: link.inbox.pop("reply") for pid, link in asked.items() if not link.closed}

    def lose_agent(self, pid: int) -> None:
        del self.agents[pid]

    def counters(self) -> dict[int, Counters]:
        return {pid: Counters(**answer) for pid, answer in self.ask("read").items()}

    def collect(self) -> None:
        for written in self.ask("collect").values():
            self.tree.files.claim(written or ())

    def survey_caches(self) -> None:
        self.ask("survey_caches")

    def growing_caches(self) -> list[DeclaredCache]:
        """Declared caches that have grown since the survey, summed over processes."""
        found = [cache for caches in self.ask("compare_caches").values() for cache in caches or ()]
        names = sorted({cache["name"] for cache in found if cache["grew"]})
        self.ask("keep_caches", names=names)
        groups = {name: [cache for cache in found if cache["name"] == name] for name in names}
        return [
            DeclaredCache(name, sum(c["entries"] for c in group), sum(c["capacity"] for c in group))
            for name, group in groups.items()
        ]

    def clear_cache(self, name: str, spare_hot: bool = False) -> float:
        """Gives the number of entries that it held."""
        held = self.ask("clear_cache", name=name, spare_hot=spare_hot)
        return float(sum(filter(None, held.values())))
