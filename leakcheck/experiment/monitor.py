"""The continuous trace, and the safety stop that rides on it."""

import math
from collections.abc import Callable

from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import TracePoint
from leakcheck.model.units import MIB, format_size
from leakcheck.recording import Recorder
from leakcheck.targets.base import Target

POINT_SECONDS = 0.05
POINTS_PER_AGE = 2000  # points thin out with age, so that days of trace stay small
POINTS_PER_WRITE = 20
# Jobs in flight may finish above the stop; this far above it, they are not waited for.
RUNAWAY_SHARE, RUNAWAY_BYTES = 1.5, 256 * MIB


class Monitor:
    def __init__(
        self, target: Target, recorder: Recorder, clock: Callable[[], float], stop: float
    ) -> None:
        self.stop = stop
        self.workers = 0
        self.rss = self.peak = 0
        self.cpu_seconds = 0.0
        self.halted = False
        self._target, self._recorder, self._clock = target, recorder, clock
        self._points: list[TracePoint] = []
        self._last_time, self._last_cpu, self._point_peak = -math.inf, 0.0, 0

    def begin_stretch(self, workers: int) -> None:
        self.workers, self.peak, self.halted = workers, 0, False

    def tick(self) -> None:
        self._target.require_alive()
        self.rss, self.cpu_seconds = self._target.tree.glance()
        self.peak, self._point_peak = max(self.peak, self.rss), max(self._point_peak, self.rss)
        now = self._clock()
        if (elapsed := now - self._last_time) >= max(POINT_SECONDS, now / POINTS_PER_AGE):
            cpu = (self.cpu_seconds - self._last_cpu) / elapsed
            self._points.append(TracePoint(now, self._point_peak, cpu, self.workers))
            self._last_time, self._last_cpu, self._point_peak = now, self.cpu_seconds, 0
            if len(self._points) >= POINTS_PER_WRITE:
                self.flush()
        if self.rss > self.stop and self.workers:
            self.halted = True
            self._target.halt()
        if self.rss > max(self.stop * RUNAWAY_SHARE, self.stop + RUNAWAY_BYTES):
            raise WorkloadError(
                f"Memory reached {format_size(self.rss)}, far past the safety stop of"
                f" {format_size(self.stop)}, with no new job started. Raise --max-memory or lower"
                " the concurrency."
            )

    def flush(self) -> None:
        if self._points:
            self._recorder.add_trace(self._points)
            self._points = []
