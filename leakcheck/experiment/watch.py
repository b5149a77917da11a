"""Watches a tree that something else loads. Its heaps are read only while its memory rises."""

import contextlib
import math
import time
from collections.abc import Callable

from leakcheck.analysis.runs import look
from leakcheck.experiment.monitor import Monitor
from leakcheck.experiment.policy import CENSUS_SPACING
from leakcheck.experiment.probes.heap import take_census
from leakcheck.experiment.probes.sites import find_sites
from leakcheck.experiment.recorder import Recorder
from leakcheck.experiment.target import Target
from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import Checkpoint, Ending, Phase, Progress, Work
from leakcheck.model.units import KIB
from leakcheck.profile import Profile
from leakcheck.recording.storage import RunWriter
from leakcheck.runtimes.runtime import CENSUS
from leakcheck.sampling.tree import total

SHORTEST_GAP = 0.25  # seconds between readings
READINGS_PER_AGE = 100  # they thin out with age
FULL_READING_SECONDS = 60  # between the costly readings that correct the cheap ones
FIRST_CENSUS, WORTH_A_CENSUS = 1.0, 128 * KIB  # seconds, and the rise since the last one
CENSUS_SHARE = 0.15  # of the time, at most
EXPLAIN_SECONDS = 6.0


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
        self._next_full = self._next_census = 0.0
        self._rss_at_census: int | None = None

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
            self._ask_the_heap(rss)
        self._on_progress(
            Progress(Phase.WATCH, 0, 0, monitor.rss, self.clock(), self._end, self.suspect())
        )

    def _ask_the_heap(self, rss: int) -> None:
        manifest, began = self.writer.manifest, self.clock()
        if self._rss_at_census is None or began < FIRST_CENSUS:
            self._rss_at_census = rss
        rose = rss > self._rss_at_census + WORTH_A_CENSUS
        if CENSUS not in manifest.probes or began < self._next_census:
            return
        if not (rose or self.suspect()):
            return
        take_census(self)
        took, self._rss_at_census = self.clock() - began, rss
        self._next_census = began + max(took / CENSUS_SHARE, began * CENSUS_SPACING)
        if self.suspect() and not self.writer.manifest.sites:  # the command may end at any time
            owners = look(self.writer.so_far(), None).owners
            find_sites(self, 1, None, [each for each in owners if each.grows])

    def _explain(self) -> None:
        """What disturbs the readings comes after the last of them."""
        run, self._end = self.writer.so_far(), self.clock() + EXPLAIN_SECONDS
        if len(run.samples) > 1 and (leak := look(run, run.manifest.ending).memory.leak):
            with contextlib.suppress(KeyboardInterrupt, WorkloadError):
                find_sites(self, 1, leak, leak.owners)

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
        self._monitor.keeps_trace = False
        if self.target.program.child and not self.target.program.has_ended():
            self._explain()
