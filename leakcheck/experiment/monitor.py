"""The continuous trace, and the safety stop that rides on it."""

import math
from collections.abc import Callable

from leakcheck.experiment.target import Target
from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import TracePoint
from leakcheck.model.units import MIB, format_size
from leakcheck.recording.storage import RunWriter
from leakcheck.sampling import limits
from leakcheck.sampling.tree import total

POINT_SECONDS = 0.05
POINTS_PER_AGE = 2000  # points thin out with age, so that days of trace stay small
POINTS_PER_WRITE = 20
# Jobs in flight may finish above the stop; this far above it, they are not waited for.
RUNAWAY_SHARE, RUNAWAY_BYTES = 1.5, 256 * MIB


def _default_stop(target: Target) -> float:
    if not (tree := target.program.tree):
        return math.inf
    held = total(tree.read({}).values()).rss if target.program.outlives_the_run else 0
    return limits.default_stop(tree.root, held)


class Monitor:
    def __init__(
        self, target: Target, writer: RunWriter, clock: Callable[[], float], stop: float | None
    ) -> None:
        self.stop = stop or _default_stop(target)
        self.workers = 0
        self.keeps_trace = True
        self.rss = self.peak = 0
        self.cpu_seconds = 0.0
        self._target, self._writer, self._clock = target, writer, clock
        self._points: list[TracePoint] = []
        self._last_time, self._last_cpu = -math.inf, 0.0
        self._point_peak = self._point_workers = 0

    @property
    def passed_stop(self) -> bool:
        return self.peak > self.stop

    def begin_stretch(self, workers: int) -> None:
        self.workers, self.peak = workers, 0

    def sample(self) -> None:
        self.rss, self.cpu_seconds = self._target.source.glance()
        self.peak, self._point_peak = max(self.peak, self.rss), max(self._point_peak, self.rss)
        self._point_workers = max(self._point_workers, self.workers)
        now = self._clock()
        if (elapsed := now - self._last_time) >= max(POINT_SECONDS, now / POINTS_PER_AGE):
            cpu = (self.cpu_seconds - self._last_cpu) / elapsed
            self._points.append(TracePoint(now, self._point_peak, cpu, self._point_workers))
            self._last_time, self._last_cpu = now, self.cpu_seconds
            self._point_peak = self._point_workers = 0
            if len(self._points) >= POINTS_PER_WRITE:
                self.flush()

    def require_no_runaway(self) -> None:
        if self.rss > max(self.stop * RUNAWAY_SHARE, self.stop + RUNAWAY_BYTES):
            raise WorkloadError(
                f"Memory reached {format_size(self.rss)}, far past the safety stop of"
                f" {format_size(self.stop)}, with no new job started."
                " Raise --max-memory or lower the concurrency."
            )

    def flush(self) -> None:
        if self._points and self.keeps_trace:
            self._writer.add_trace(self._points)
        self._points = []
