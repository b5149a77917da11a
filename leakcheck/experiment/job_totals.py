"""Sums up a stretch's jobs as they arrive, in fixed memory."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from leakcheck.model.records import Load, Work

BINS_PER_DOUBLING = 32  # percentiles come out within about 1%
BINS = 64 * BINS_PER_DOUBLING


class JobTotals:
    def __init__(self) -> None:
        self.completed = 0
        self.failures: Counter[int] = Counter()
        self.slowest = 0.0
        self._histogram = np.zeros(BINS, dtype=np.int64)
        self._busy = self._waited = self._longest_wait = 0
        self._first_start = self._last_start = self._last_finish = 0
        self._last_of_worker: dict[int, tuple[int, bool]] = {}

    def add(self, jobs: NDArray[np.void]) -> None:
        started, finished, outcome = jobs["started"], jobs["finished"], jobs["outcome"]
        latency = finished - jobs["enqueued"]
        bins = np.log2(latency.astype(np.float32) + 1) * BINS_PER_DOUBLING
        self._histogram += np.bincount(bins.astype(np.intp), minlength=BINS)
        self._busy += int((finished - started).sum())
        waits = started - jobs["enqueued"]
        self._waited += int(waits.sum())
        self._longest_wait = max(self._longest_wait, int(waits.max()))
        self.slowest = max(self.slowest, int(latency.max()) / 1e9)
        first = int(started.min())
        self._first_start = min(self._first_start, first) if self.completed else first
        self._last_start = max(self._last_start, int(started.max()))
        self._last_finish = max(self._last_finish, int(finished.max()))
        self.completed += len(jobs)
        if outcome.any():
            self.failures.update(
                {n: int(count) for n, count in enumerate(np.bincount(outcome)) if n and count}
            )
        # Only the last job before a change of worker can be that worker's last.
        workers = jobs["worker"]
        ends = jobs[np.append(np.flatnonzero(workers[1:] != workers[:-1]), -1)]
        self._last_of_worker.update(
            (worker, (end, not failure)) for _, _, end, worker, failure in ends.tolist()
        )

    def _percentile(self, share: float) -> float:
        index = np.searchsorted(self._histogram.cumsum(), share * self.completed)
        return float(2 ** ((index + 0.5) / BINS_PER_DOUBLING) / 1e9)

    def _steady_rate(self, successes: int) -> float:
        """Workers drop out one by one after the last start, and until then some jobs are half done.

        Either would understate the rate, so it is taken at the best moment of that tail.
        """
        ends = [end for end, ok in self._last_of_worker.values() if ok and end > self._last_start]
        moments = enumerate([self._last_start, *sorted(ends)], successes - len(ends))
        return max(done / (moment - self._first_start) for done, moment in moments)

    def summary(self, load: Load, halted: bool) -> Work:
        due = min(load.jobs, int(load.rate * load.seconds)) if load.rate and not halted else 0
        undelivered = max(0, due - self.completed)
        if not self.completed:
            return Work(undelivered=undelivered)
        failed = self.failures.total()
        span = max(1, self._last_finish - self._first_start)
        successes = self.completed - failed
        steady = self.completed >= 3 * load.concurrency and self._last_start > self._first_start
        return Work(
            completed=self.completed,
            failed=failed,
            undelivered=undelivered,
            seconds=max(span / 1e9, self.completed / load.rate if load.rate else 0),
            throughput=(self._steady_rate(successes) if steady else successes / span) * 1e9,
            p50=self._percentile(0.5),
            p95=self._percentile(0.95),
            in_flight=self._busy / span,
            longest_wait=self._longest_wait / 1e9,
            mean_wait=self._waited / self.completed / 1e9,
        )
