"""Pods or hosts in Prometheus, read as a tree of processes is."""

import math
import time
from collections.abc import Mapping

from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.records import Counters, Reading
from leakcheck.model.units import SIZES
from leakcheck.sampling.prometheus import Labels, Prometheus, label_of
from leakcheck.sampling.tree import ProcessTree


class Fleet(ProcessTree):
    """Each series stands for a process."""

    def __init__(self, server: Prometheus, unit: str | None, interval: float) -> None:
        super().__init__(0, with_root=False, linux=True)
        if not (unit := unit or server.unit):
            raise UsageError("--query names no metric in bytes. Give its unit with --unit.")
        self._server, self._scale, self._interval = server, SIZES[unit], interval
        self._numbers: dict[Labels, int] = {}
        self._latest: dict[int, Reading] = {}
        self._read_at = -math.inf

    def pids(self) -> set[int]:
        return set(self._latest)

    def describe(self, pid: int) -> tuple[str, str]:
        labels = list(self._numbers)[pid - 1]
        return label_of(tuple(pair for pair in labels if pair[0] != "__name__")), "member"

    def glance(self) -> tuple[int, float]:
        if time.monotonic() - self._read_at >= self._interval / 2:
            self.read({})
        return sum(reading.rss for reading in self._latest.values()), 0.0

    def read(self, counters: Mapping[int, Counters]) -> dict[int, Reading]:
        found = {
            labels: size
            for labels, size in self._server.now().items()
            if size > 0 and math.isfinite(size)
        }
        if not found:
            fault = WorkloadError if self._latest else UsageError
            raise fault(f"{self._server.name}: the query matches no series with a value now.")
        self._read_at, self._latest = time.monotonic(), {}
        for labels, size in found.items():
            number, held = (
                self._numbers.setdefault(labels, len(self._numbers) + 1),
                int(size * self._scale),
            )
            self._latest[number] = Reading(rss=held, uncounted=held)
        return self._latest
