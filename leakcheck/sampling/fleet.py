"""Pods or hosts in Prometheus, read as a tree of processes is."""

import contextlib
import math
import time
from collections.abc import Mapping

from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.records import Counters, Reading
from leakcheck.model.units import SIZES
from leakcheck.sampling.prometheus import Labels, Prometheus, label_of

SCRAPE_MARGIN = 1.1  # scrapes are not exactly on time


class Fleet:
    """Each series stands for a process."""

    def __init__(self, server: Prometheus, unit: str | None, interval: float) -> None:
        self.delay = SCRAPE_MARGIN * interval
        if (unit := unit or server.unit) not in SIZES:
            raise UsageError("--query names no metric in bytes. Give its unit with --unit.")
        self._server, self._scale, self._interval = server, SIZES[str(unit)], interval
        self._numbers: dict[Labels, int] = {}
        self._latest: dict[int, Reading] = {}
        self._read_at = -math.inf

    def pids(self) -> set[int]:
        return set(self._latest)

    def describe(self, pid: int) -> tuple[str, str]:
        labels = list(self._numbers)[pid - 1]
        return label_of(tuple(pair for pair in labels if pair[0] != "__name__")), "member"

    def end_period(self, *, loaded: bool) -> None:
        """It has no files to watch."""

    def limits(self, pid: int) -> dict[str, float]:
        return {}

    def glance(self) -> tuple[int, float]:
        if time.monotonic() - self._read_at >= self._interval / 2:
            self._read_at = time.monotonic()
            with contextlib.suppress(WorkloadError):  # the trace can do without one point
                self.read({})
        return sum(reading.rss for reading in self._latest.values()), 0.0

    def _sizes(self) -> dict[Labels, float]:
        try:
            found = {labels: n for labels, n in self._server.now().items() if 0 < n < math.inf}
            if not found:
                raise UsageError(f"{self._server.name}: the query matches no series with a value.")
        except UsageError as error:
            # Once the query has worked, it is no fault of usage, and the run so far is kept.
            raise (WorkloadError(error) if self._latest else error) from None
        return found

    def read(self, counters: Mapping[int, Counters]) -> dict[int, Reading]:
        found = self._sizes()
        self._read_at, self._latest = time.monotonic(), {}
        for labels, size in found.items():
            number, held = (
                self._numbers.setdefault(labels, len(self._numbers) + 1),
                int(size * self._scale),
            )
            self._latest[number] = Reading(rss=held, uncounted=held)
        return self._latest
