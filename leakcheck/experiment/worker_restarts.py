"""Spaces readings so that each life of a recycled worker gets several."""

import math

READINGS_PER_LIFE = 10
FEWEST_JOBS = 20  # processes that last only a job or two are no workers


class WorkerRestarts:
    def __init__(self) -> None:
        self._first_seen: dict[int, int] = {}
        self._life = math.inf

    def observe(self, pids: set[int], jobs: int) -> int:
        """Gives the number of processes that have ended."""
        ended = self._first_seen.keys() - pids
        if ended and pids - self._first_seen.keys():
            self._life = max(jobs - self._first_seen[pid] for pid in ended)
        self._first_seen = {pid: self._first_seen.get(pid, jobs) for pid in pids}
        return len(ended)

    def jobs(self) -> float:
        return max(FEWEST_JOBS, self._life / READINGS_PER_LIFE)
