"""How many jobs the next stretch may run, so that no resource is used up between readings."""

import math
from dataclasses import dataclass

from leakcheck.analysis.leak import MUCH_MEMORY
from leakcheck.model.records import Reading

# More than any pool holds, and little enough to leave the machine usable.
MAX_THREADS = 4000
MAX_PROCESSES = 400
FULL = 0.9  # of a limit; the rest is for the jobs that test the verdict
READINGS_TO_FULL = 48  # half for the steps, and enough left to fit the soak
RAMP = 3  # times the jobs so far, so that the unknown is met in small steps
DRAIN_SECONDS = 0.6  # the backlog that one stretch may leave


@dataclass(frozen=True)
class Ceilings:
    rss: float
    fds: float
    mappings: float
    threads: float = MAX_THREADS
    processes: float = MAX_PROCESSES


class Allowance:
    def __init__(self) -> None:
        self.full: str | None = None  # the resource that has no room left
        self.baseline = self.latest = Reading()
        self._jobs = 0
        self._by_resources = self._per_drain_second = math.inf

    def observe(self, reading: Reading, ceilings: Ceilings, jobs: int, drain: float) -> None:
        if not self._jobs:
            self.baseline = self.latest = reading
        previous, self.latest = self.latest, reading
        self._jobs += jobs
        self.full, self._by_resources = None, math.inf
        for name, ceiling in vars(ceilings).items():
            start, before, now = (getattr(r, name) for r in (self.baseline, previous, reading))
            rise, share = now - before, ceiling - start
            if name == "rss":  # untouched allocations are not resident, but could become so
                rise, now = reading.held - previous.held, now + reading.ram_files
                share = max(now - start, min(share, MUCH_MEMORY))
            if now >= min(ceiling, start + FULL * (ceiling - start)):
                self.full = name
            total = reading.held - self.baseline.held if name == "rss" else now - start
            if (per_job := max(rise / max(1, jobs), total / max(1, self._jobs))) > 0:
                room = min(share / READINGS_TO_FULL, (ceiling - now) / 2)
                self._by_resources = min(self._by_resources, room / per_job)
        self._per_drain_second = max(1, jobs) / drain if drain else math.inf

    def jobs(self, drain_seconds: float = DRAIN_SECONDS) -> int:
        by_backlog = self._per_drain_second * drain_seconds
        return max(1, int(min(RAMP * self._jobs, self._by_resources, by_backlog)))
