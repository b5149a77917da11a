"""What an experiment needs from any source of load."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from leakcheck.model.records import Exercised, JobError, Load

# The agent's `journal.JOB`, as NumPy reads it.
JOB = np.dtype(
    [("enqueued", "i8"), ("started", "i8"), ("finished", "i8"), ("worker", "i4"), ("outcome", "i4")]
)
JobSink = Callable[[NDArray[np.void]], None]


class LoadDriver(ABC):
    routes: Sequence[str] = ()  # the names in a mix of requests
    busy = 0.0  # the share of a core that driving the last stretch took, outside the tree
    drain_seconds = 0.0  # that the target went on working for, after the last stretch's jobs
    idle_cpu: float | None = None  # of a target whose work the jobs' success does not show

    @abstractmethod
    def await_ready(self) -> None:
        """Returns once jobs can begin."""

    @abstractmethod
    def begin(self, load: Load, sink: JobSink) -> None:
        """Starts a stretch of jobs, which reach `sink` as they finish."""

    @abstractmethod
    def finished(self) -> bool:
        """Whether the stretch is over, and `sink` has all of its jobs."""

    @abstractmethod
    def halt(self) -> None:
        """Starts no more jobs in this stretch."""

    @abstractmethod
    def describe(self, outcome: int) -> tuple[JobError, str]:
        """What a failed job's outcome number stands for, and the target's own words for it."""

    def exercised(self) -> list[Exercised]:
        """The parts of the load that a pass has to cover."""
        return []

    def stuck_at(self) -> str:
        """Where unfinished jobs are, if that can be told."""
        return ""

    def require_alive(self) -> None:  # noqa: B027
        """Raises if a process of the driver's own has ended."""

    def send_only(self, route: int | None) -> None:  # noqa: B027
        """Narrows the mix to one of `routes`, or with None widens it again."""

    def tear_down(self) -> None:  # noqa: B027
        """Lets the workload clean up, before its processes are ended."""
