"""Watches a tree that something else loads: no pause, no collection, no signal."""

import contextlib
import math
import time
from collections.abc import Callable

from leakcheck.experiment.monitor import Monitor
from leakcheck.experiment.recorder import Recorder
from leakcheck.experiment.target import Target
from leakcheck.model.records import Checkpoint, Ending, Phase, Progress, Work
from leakcheck.profile import Profile
from leakcheck.recording.storage import RunWriter
from leakcheck.sampling.tree import total

SHORTEST_GAP = 0.25  # seconds between readings
READINGS_PER_AGE = 100  # they thin out with age
FULL_READING_SECONDS = 60  # between the costly readings that correct the cheap ones


class Watcher(Recorder):
    def __init__(
        self,
        target: Target,
        writer: RunWriter,
        profile: Profile,
        on_progress: Callable[[Progress], None],
    ) -> None:
        super().__init__(target, writer, profile, time.monotonic())
        self._on_progress, self._end = on_progress, profile.load.budget or math.inf
        self._monitor = Monitor(target, writer, self.clock, profile.load.max_memory)
        self._next_full = 0.0

    def time_left(self) -> float:
        return self._end - self.clock()

    def expose(self, concurrency: int, enough: float, seconds: float) -> float:
        self.poller.pause(seconds)
        return seconds

    def _over_the_stop(self) -> bool:
        return bool(self.target.program.child) and self._monitor.rss > self._monitor.stop

    def _take_reading(self) -> None:
        program, monitor, began = self.target.program, self._monitor, self.clock()
        assert program.tree
        cpu_before = monitor.cpu_seconds
        monitor.begin_stretch(0)
        gap = min(max(SHORTEST_GAP, began / READINGS_PER_AGE), self.time_left())
        self.poller.until(
            lambda: self._over_the_stop() or (program.child and program.has_ended()), gap
        )
        readings = program.tree.skim(correct=began >= self._next_full)
        self._next_full += FULL_READING_SECONDS * (began >= self._next_full)
        if (rss := total(readings.values()).rss) and not program.has_ended():
            now, peak = self.clock(), max(monitor.peak, rss)
            cpu = (monitor.cpu_seconds - cpu_before) / (now - began)
            self.record(
                Checkpoint(now, 0, Phase.WATCH, 0, 0, peak, cpu, 0, 0, 0, True), readings, Work()
            )
        self._on_progress(Progress(Phase.WATCH, 0, 0, monitor.rss, self.clock(), self._end))

    def _until_the_end(self) -> Ending:
        program = self.target.program
        # Ctrl-C is one of the ordinary ways for a watch to end.
        with contextlib.suppress(KeyboardInterrupt):
            while not program.has_ended():
                if self.time_left() <= 0 or self._over_the_stop():
                    return Ending.LIMIT if self._over_the_stop() else Ending.BUDGET
                self._take_reading()
            if program.child and program.child.exit_code:
                program.require_alive()
            return Ending.EXITED
        return Ending.BUDGET

    def watch(self) -> None:
        self.target.await_ready()
        self.poller.tick_seconds = self.profile.load.interval
        self.poller.on_tick = self._monitor.sample
        try:
            self.writer.update(ending=self._until_the_end())
        finally:
            self._monitor.flush()
