"""One gauge of one process, or of a group of them, over a run, a watch, a log or a file."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Falls(StrEnum):
    RESTARTS = "restarts"
    COLLECTIONS = "collections"


@dataclass(frozen=True)
class Gauge:
    """A resource that can leak. Amounts are in its own unit, over the part that is judged."""

    column: str
    tolerance: float  # a steady rise of more is a leak
    leeway: float  # steps and creep of up to this are ordinary
    resource: str = "memory"
    in_use: bool = True  # and so covered by the resolution, unlike an allocator's free space
    may_be_cache: bool = True  # false for what a runtime sizes by itself
    drift: float = 0.0  # for each job, that the tooling around the job may keep
    per_thread: float = 0.0  # that each new thread brings with it
    per_worker: float = 0.0  # of further leeway, for each job in flight
    room: float = 0.0  # the share of it that may be unused, where a leak would not show


@dataclass(frozen=True, eq=False)
class Readings:
    name: str
    gauge: Gauge
    values: Floats  # 0 where the process was down
    time: Floats | None  # seconds
    jobs: Floats | None = None  # done so far
    load: Floats | None = None
    cpu: Floats | None = None
    life: Floats | None = None  # it changes at each restart, as a pid or a restart count does
    excused: Floats | None = None  # the growth so far that something else accounts for
    falls: Falls | None = None  # what its other sudden falls are, where that is known
    settled: bool = False  # taken after a collection and a quiet, and not under load
    limit: float | None = None
    copies: float = 1.0  # processes like it that share the jobs

    def __len__(self) -> int:
        return len(self.values)

    @property
    def clock(self) -> Floats:
        """What the readings are in order of."""
        found = self.jobs if self.time is None else self.time
        assert found is not None
        return found

    @property
    def exposure(self) -> Floats:
        """What a leak grows with: the work done where that is known, and otherwise time."""
        if self.jobs is not None:
            return self.jobs
        if self.load is not None and self.load.any():
            return np.cumsum(self.load / self.load.mean() * np.gradient(self.clock))
        return self.clock

    def take(self, points: Indices | slice) -> Self:
        arrays = {k: v[points] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]
