"""How many jobs the next stretch may run, so that no resource is used up between readings."""

import math
from collections.abc import Mapping

from leakcheck.model.records import Reading
from leakcheck.model.units import GIB, MIB
from leakcheck.process.programs import Program

# More than any pool or likely cache holds, and little enough to leave the machine usable.
MOST_GROWTH = {"held": 2 * GIB, "fds": 4000, "threads": 2000, "processes": 400}
KEPT_SHARE = 0.5  # of each limit, for a process that its user goes on with
FULL = 0.9  # of a limit; the rest is for the jobs that test the verdict
READINGS_TO_FULL = 64  # half for the steps, and enough left to fit the soak
# A census takes longer as the heap grows, so a stretch adds this much, or this share of the growth.
GENTLE_BYTES, GENTLE_SHARE = 2 * MIB, 1 / 12
RAMP = 3  # times the jobs so far, so that the unknown is met in small steps
JOBS_PER_WORKER = 8  # in a stretch, so that its edges matter little
DRAIN_SECONDS = 0.6  # the backlog that one stretch may leave


def _used(reading: Reading, name: str) -> int:
    return int(getattr(reading, name)) + reading.ram_files * (name == "rss")


class ResourceLimits:
    def __init__(self, stop: float, cache_bound: float | None, program: Program) -> None:
        self.full = ""  # the resource that has no room left
        self.baseline = self.latest = Reading()
        self._stop, self._share = stop, KEPT_SHARE if program.outlives_the_run else 1
        self._most = MOST_GROWTH | {"held": MOST_GROWTH["held"] * self._share + (cache_bound or 0)}
        self._jobs = 0
        self._by_resources = self._gently = self._per_drain_second = math.inf

    def _ceilings(self, limits: Mapping[str, float]) -> dict[str, float]:
        ceilings = {name: _used(self.baseline, name) + most for name, most in self._most.items()}
        for name in limits.keys() & {"fds", "mappings", "threads", "ram_files", "live"}:
            start = _used(self.baseline, name)
            ceilings[name] = min(
                ceilings.get(name, math.inf), start + self._share * (limits[name] - start)
            )
        return ceilings | {"rss": self._stop}

    def observe(
        self, reading: Reading, limits: Mapping[str, float], jobs: int, drain: float
    ) -> None:
        if not self._jobs:
            self.baseline = self.latest = reading
        previous, self.latest = self.latest, reading
        self._jobs += jobs
        self.full, self._by_resources = "", math.inf
        for name, ceiling in self._ceilings(limits).items():
            start, now = _used(self.baseline, name), _used(reading, name)
            if now >= min(ceiling, start + FULL * (ceiling - start)):
                self.full = name
            # Untouched allocations are not resident, but could become so.
            paced = "held" if name == "rss" else name
            first, before, last = (
                _used(each, paced) for each in (self.baseline, previous, reading)
            )
            if (
                per_job := max((last - before) / max(1, jobs), (last - first) / max(1, self._jobs))
            ) > 0:
                room = min((ceiling - start) / READINGS_TO_FULL, (ceiling - now) / 2)
                self._by_resources = min(self._by_resources, room / per_job)
        gained, grown = reading.live - previous.live, reading.live - self.baseline.live
        room = max(GENTLE_BYTES, GENTLE_SHARE * grown)
        self._gently = room * max(1, jobs) / gained if gained > 0 else math.inf
        self._per_drain_second = max(1, jobs) / drain if drain else math.inf

    def jobs(self, concurrency: int, drain_seconds: float = DRAIN_SECONDS) -> int:
        by_backlog = self._per_drain_second * drain_seconds
        gently = max(self._gently, JOBS_PER_WORKER * concurrency)
        return max(1, int(min(RAMP * self._jobs, self._by_resources, by_backlog, gently)))
