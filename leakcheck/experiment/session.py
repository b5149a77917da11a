"""One stretch of load followed by one settled reading: the move that every experiment repeats."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakcheck.experiment.allowance import (
    DRAIN_SECONDS,
    MAX_PROCESSES,
    MAX_THREADS,
    Allowance,
    Ceilings,
)
from leakcheck.experiment.monitor import Monitor
from leakcheck.experiment.settle import Settled, Settler
from leakcheck.experiment.tally import Tally
from leakcheck.experiment.turnover import Turnover
from leakcheck.model.records import Checkpoint, Limits, Load, Notice, Phase, Progress, Work
from leakcheck.model.units import MIB
from leakcheck.profile import Profile
from leakcheck.recording import Recorder
from leakcheck.sampling import limits
from leakcheck.sampling.tree import total
from leakcheck.targets.base import Driven, JobSink

# Kept back from the budget for the last reading, the verdict and its picture.
RESERVED_SHARE, RESERVED_SECONDS = 0.15, 3.0
HOSTS_SHARE = 0.5  # of each limit on handles, so that the rest of a test suite can still run
PROGRESS_SECONDS = 0.1
MUCH_GARBAGE = 4 * MIB  # it would pass for memory in flight, unless collected under load too


class Session:
    def __init__(
        self,
        target: Driven,
        recorder: Recorder,
        profile: Profile,
        began: float,
        on_progress: Callable[[Progress], None],
    ) -> None:
        self.target, self.recorder, self.profile = target, recorder, profile
        self.jobs = 0
        self.work = Work()  # of the last stretch
        self.read_seconds = self.slowest_job = 0.0
        self.expected_by = 0.0  # when the wait under way should have ended
        self.exhausted = False  # whether the last jobs mostly failed for want of a resource
        self.error_words: dict[int, str] = {}  # by outcome
        self.cleared: list[str] = []
        self.settler = Settler(target, profile.budget)
        self._began, self._on_progress = began, on_progress
        self._origin_ns = round(began * 1e9)
        self._phase, self._tally, self._shown = "starting", Tally(), -math.inf
        reserve = min(RESERVED_SHARE * profile.budget, RESERVED_SECONDS)
        self.last_start = profile.budget - reserve
        target.pump.deadline = began + profile.budget - reserve / 2
        stop = profile.load.max_memory or self._default_stop()
        self.monitor = Monitor(target, recorder, self.clock, stop)
        self._turnover = Turnover()
        self._garbage = 0
        target.pump.on_tick = self._tick
        self.allowance = Allowance()

    def _default_stop(self) -> float:
        tree = self.target.tree
        held = (
            total(tree.read({}).values()).rss
            if self.profile.target.pid or self.target.spares_its_host
            else 0
        )
        return limits.default_stop(tree.root, held) if self.target.local else math.inf

    def clock(self) -> float:
        return time.monotonic() - self._began

    def time_left(self) -> float:
        """For new load, after what the last jobs and their reading will take."""
        overrun = 0.0 if math.isnan(self.work.p95) else self.work.p95
        return self.last_start - self.clock() - overrun - self.read_seconds

    def can_go_on(self) -> bool:
        return self.time_left() > 0 and not self.allowance.full

    def samples(self) -> pd.DataFrame:
        return self.recorder.samples()

    def note(self, code: str, message: str) -> None:
        notices = self.recorder.manifest.notices
        if all(notice.code != code for notice in notices):
            notices.append(Notice(code, message))

    def _tick(self) -> None:
        self.target.require_alive()
        self.monitor.sample()
        if self.monitor.workers and self.monitor.passed_stop:
            self.target.halt()
        self.monitor.require_no_runaway()
        if (now := self.clock()) - self._shown >= PROGRESS_SECONDS:
            self._shown = now
            jobs = self.jobs + self._tally.completed
            self._on_progress(
                Progress(
                    self._phase,
                    self.monitor.workers,
                    jobs,
                    self.monitor.rss,
                    now,
                    self.profile.budget,
                )
            )

    def _take(self, jobs: NDArray[np.void]) -> None:
        self._tally.add(jobs)
        self.recorder.add_jobs(
            {
                "enqueued_ns": jobs["enqueued"] - self._origin_ns,
                "wait_ns": jobs["started"] - jobs["enqueued"],
                "run_ns": jobs["finished"] - jobs["started"],
                "worker": jobs["worker"].astype(np.int16),
                "outcome": jobs["outcome"].astype(np.int16),
            }
        )

    def _drive(self, load: Load, sink: JobSink) -> int:
        """Runs the stretch, and gives the live bytes from its middle."""
        target, live = self.target, 0
        self.expected_by = self.clock() + load.seconds
        self.monitor.begin_stretch(load.concurrency)
        target.tree.files.end_period(loaded=False)
        target.begin(load, sink)
        if not target.pump.until(target.finished, load.seconds / 2):
            if self._garbage > MUCH_GARBAGE and not self.recorder.manifest.drift:
                target.collect()
            live = self.settler.live()
        target.pump.until(target.finished)
        target.tree.files.end_period(loaded=True)
        self.monitor.sample()
        self.monitor.workers = 0
        return live

    def _settle(self, jobs: int, rest: float = 0.0) -> Settled:
        for name in self.cleared:
            self.target.clear_cache(name)
        self.expected_by = self.clock() + self.read_seconds
        quiet = self.settler.settle(self._began + self.last_start, rest)
        self.read_seconds, self._garbage = quiet.read_seconds, max(self._garbage, quiet.garbage)
        # A browser's memory is always falling somewhere, and that is no backlog.
        drain = 0 if self.recorder.manifest.drift else quiet.drain_seconds
        self.allowance.observe(quiet.reading, self._ceilings(), jobs, drain)
        return quiet

    def _account(self, load: Load) -> None:
        tally, self._tally = self._tally, Tally()
        errors, by_class = self.recorder.manifest.errors, Counter[str]()
        for outcome, count in tally.failures.items():
            if outcome not in errors:
                error, self.error_words[outcome] = self.target.describe(outcome)
                errors[outcome] = self.profile.reclassified(error, self.error_words[outcome])
            errors[outcome].count += count
            by_class[f"failed_{errors[outcome].category}"] += count
        self.recorder.manifest.exercised = self.target.exercised()
        work = tally.summary(load, self.monitor.passed_stop)
        self.work = replace(work, driver_busy=self.target.driver_busy, **by_class)
        self.jobs += tally.completed
        self.slowest_job = max(self.slowest_job, tally.slowest)
        # A service that sheds load with 503 has not run out of anything that could leak.
        self.exhausted = (
            not self.profile.target.url and self.work.failed_resource > tally.completed / 2
        )

    def _ceilings(self) -> Ceilings:
        """Read each time, since a workload may lower its own limits."""
        if not self.target.local:
            return Ceilings(self.monitor.stop, math.inf, math.inf)
        fds = limits.descriptor_limit(self.target.pid)
        known = self.recorder.manifest.limits
        self.recorder.manifest.limits = Limits(
            known.memory or limits.memory_limit_and_free(self.target.pid)[0], fds
        )
        share = HOSTS_SHARE if self.target.spares_its_host else 1
        ceilings = (fds, limits.mapping_limit(), MAX_THREADS, MAX_PROCESSES)
        return Ceilings(self.monitor.stop, *(share * each for each in ceilings))

    def advance(
        self,
        phase: Phase,
        concurrency: int,
        seconds: float,
        *,
        jobs: int | None = None,
        cycle: int = 0,
        rest: float = 0.0,
        drain_seconds: float = DRAIN_SECONDS,
        before_reading: Callable[[], None] = lambda: None,
    ) -> Work:
        phase = Phase.CLEARED if self.cleared else phase
        self._phase = phase
        rate = None if phase == Phase.STEP else self.profile.load.rate
        seconds = max(min(seconds, self.time_left()), 0.01)
        jobs = jobs or self.allowance.jobs(drain_seconds)
        if phase != Phase.STEP and self.profile.target.url:
            jobs = int(min(jobs, self._turnover.jobs()))
        load = Load(concurrency, jobs, seconds, rate)
        began, cpu_before = self.clock(), self.monitor.cpu_seconds
        live_under_load = self._drive(load, self._take)
        cpu = (self.monitor.cpu_seconds - cpu_before) / (self.clock() - began)
        self._account(load)
        before_reading()
        quiet = self._settle(self.work.completed, rest)
        ended = self._turnover.observe(set(self.settler.by_process), self.jobs)
        # A stretch of few jobs never has that many in flight.
        reached = max(1, min(concurrency, self.work.completed))
        checkpoint = Checkpoint(
            time=self.clock(),
            jobs=self.jobs,
            phase=phase,
            cycle=cycle,
            concurrency=concurrency if phase == Phase.STEP else reached,
            peak_rss=max(self.monitor.peak, quiet.reading.rss),
            cpu=cpu,
            released=0 if self.cleared else max(0, live_under_load - quiet.reading.live),
            garbage=0 if self.cleared else quiet.garbage,
            drained=quiet.drained,
            settled=quiet.settled,
            restarts=ended if self.profile.target.url else 0,
        )
        self.recorder.add_sample(checkpoint, quiet.reading, self.work)
        self.recorder.add_processes(checkpoint, self.settler.by_process, self.target.tree.describe)
        return self.work

    def take_first_reading(self) -> None:
        """The baseline comes after one job, which pays for lazy imports."""
        # What a first survey leaves in the target then belongs to the baseline.
        self.target.survey_caches()
        self.target.growing_caches()
        self.advance(Phase.WARMUP, 1, self.time_left(), jobs=1)

    def end_recording(self) -> None:
        """From here on the safety stop still holds, and the trace is no longer kept."""
        self._phase = "explaining"
        self.monitor.flush()
        self.monitor.keeps_trace = False

    def probe(self, concurrency: int, seconds: float, most: float = math.inf) -> int:
        """A stretch and a reading that are not recorded. Gives the number of jobs."""
        tally = Tally()
        self._drive(Load(concurrency, int(min(most, self.allowance.jobs())), seconds), tally.add)
        self._settle(tally.completed)
        return tally.completed
