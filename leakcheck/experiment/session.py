"""One stretch of load followed by one settled reading: the move that every experiment repeats."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from leakcheck.experiment.job_totals import JobTotals
from leakcheck.experiment.monitor import Monitor
from leakcheck.experiment.policy import last_start
from leakcheck.experiment.recorder import Recorder
from leakcheck.experiment.resource_limits import DRAIN_SECONDS, ResourceLimits
from leakcheck.experiment.settle import Settled, Settler
from leakcheck.experiment.target import Target
from leakcheck.experiment.worker_restarts import WorkerRestarts
from leakcheck.load.driver import JobSink
from leakcheck.model.records import Checkpoint, Load, Phase, Progress, Work
from leakcheck.model.units import MIB
from leakcheck.profile import Profile
from leakcheck.recording.storage import RunWriter

PROGRESS_SECONDS = 0.1
MUCH_GARBAGE = 4 * MIB  # it would pass for memory in flight, unless collected under load too
TRACED_STRETCH, TRACING_SLOWDOWN = 0.3, 50


class Session(Recorder):
    def __init__(
        self,
        target: Target,
        writer: RunWriter,
        profile: Profile,
        began: float,
        on_progress: Callable[[Progress], None],
    ) -> None:
        super().__init__(target, writer, profile, began)
        assert target.driver
        self.driver, self._on_progress = target.driver, on_progress
        self.jobs = 0
        self.work = Work()  # of the last stretch
        self.read_seconds = self.slowest_job = 0.0
        self.expected_by = 0.0  # when the wait under way should have ended
        self.error_words: dict[int, str] = {}  # by outcome
        self.settler = Settler(target, profile.budget)
        self._phase, self._totals, self._shown = "starting", JobTotals(), -math.inf
        self._last_start = last_start(profile.budget)
        self.poller.deadline = began + (profile.budget + self._last_start) / 2
        self.monitor = Monitor(target, writer, self.clock, profile.load.max_memory)
        self.limits = ResourceLimits(self.monitor.stop, profile.cache_bound, target.program)
        self._restarts = WorkerRestarts()
        self._garbage = 0
        self.poller.on_tick = self._tick

    def time_left(self) -> float:
        """For new load, after what the last jobs and their reading will take."""
        overrun = 0.0 if math.isnan(self.work.p95) else self.work.p95
        return self._last_start - self.clock() - overrun - self.read_seconds

    def can_go_on(self) -> bool:
        return self.time_left() > 0 and not self.limits.full

    def _tick(self) -> None:
        self.target.require_alive()
        self.monitor.sample()
        if self.monitor.workers and self.monitor.passed_stop:
            self.driver.halt()
        self.monitor.require_no_runaway()
        if (now := self.clock()) - self._shown >= PROGRESS_SECONDS:
            self._shown, monitor = now, self.monitor
            jobs, budget = self.jobs + self._totals.completed, self.profile.budget
            self._on_progress(
                Progress(
                    self._phase, monitor.workers, jobs, monitor.rss, now, budget, self.suspect()
                )
            )

    def _take(self, jobs: NDArray[np.void]) -> None:
        self._totals.add(jobs)
        self.writer.add_jobs(
            {
                "enqueued_ns": jobs["enqueued"] - round(self.began * 1e9),
                "wait_ns": jobs["started"] - jobs["enqueued"],
                "run_ns": jobs["finished"] - jobs["started"],
                "worker": jobs["worker"].astype(np.int16),
                "outcome": jobs["outcome"].astype(np.int16),
            }
        )

    @property
    def _restless(self) -> bool:
        return any(runtime.restless for runtime in self.target.runtimes)

    def _drive(self, load: Load, sink: JobSink) -> int:
        """Runs the stretch, and gives the live bytes from its middle."""
        live = 0
        self.expected_by = self.clock() + load.seconds
        self.monitor.begin_stretch(load.concurrency)
        self.target.source.end_period(loaded=False)
        self.driver.begin(load, sink)
        if not self.poller.until(self.driver.finished, load.seconds / 2):
            if self._garbage > MUCH_GARBAGE and not self._restless:
                self.target.collect()
            live = self.settler.live()
        self.poller.until(self.driver.finished)
        self.target.source.end_period(loaded=True)
        self.monitor.sample()
        self.monitor.workers = 0
        return live

    def _settle(self, jobs: int, rest: bool = False) -> Settled:
        self.expected_by = self.clock() + self.read_seconds
        quiet = self.settler.settle(self.began + self._last_start, rest)
        self.read_seconds, self._garbage = quiet.read_seconds, max(self._garbage, quiet.garbage)
        drain = self.driver.drain_seconds + (0 if self._restless else quiet.drain_seconds)
        self.limits.observe(quiet.reading, self.writer.manifest.limits, jobs, drain)
        return quiet

    def _account(self, load: Load) -> None:
        totals, self._totals = self._totals, JobTotals()
        errors, by_class = dict(self.writer.manifest.errors), Counter[str]()
        for outcome, count in totals.failures.items():
            if outcome not in errors:
                error, self.error_words[outcome] = self.driver.describe(outcome)
                errors[outcome] = self.profile.reclassified(error, self.error_words[outcome])
            errors[outcome] = replace(errors[outcome], count=errors[outcome].count + count)
            by_class[f"failed_{errors[outcome].category}"] += count
        self.writer.update(errors=errors, exercised=tuple(self.driver.exercised()))
        work = totals.summary(load, self.monitor.passed_stop)
        self.work = replace(work, driver_busy=self.driver.busy, **by_class)
        self.jobs += totals.completed
        self.slowest_job = max(self.slowest_job, totals.slowest)

    def advance(
        self,
        phase: Phase,
        concurrency: int,
        seconds: float,
        *,
        jobs: int | None = None,
        cycle: int = 0,
        rest: bool = False,
        drain_seconds: float = DRAIN_SECONDS,
    ) -> Work:
        self._phase, is_service = phase, self.profile.target.is_service
        rate = None if phase == Phase.STEP else self.profile.load.rate
        jobs = jobs or self.limits.jobs(concurrency, drain_seconds)
        if phase != Phase.STEP and is_service:
            jobs = int(min(jobs, self._restarts.jobs()))
        load = Load(concurrency, jobs, max(min(seconds, self.time_left()), 0.01), rate)
        began, cpu_before = self.clock(), self.monitor.cpu_seconds
        live_under_load = self._drive(load, self._take)
        took = self.clock() - began
        cpu = (self.monitor.cpu_seconds - cpu_before) / took
        self._account(load)
        quiet = self._settle(self.work.completed, rest)
        ended = self._restarts.observe(set(self.settler.by_process), self.jobs)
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
            released=max(0, live_under_load - quiet.reading.live),
            garbage=quiet.garbage,
            drained=quiet.drained,
            settled=quiet.settled,
            restarts=ended * is_service,
            rested=rest,
            full=self.limits.full,
            stretch_seconds=took,
        )
        self.record(checkpoint, self.settler.by_process, self.work)
        return self.work

    def take_first_reading(self) -> None:
        """The baseline comes after one job, which pays for lazy imports."""
        self._serving = frozenset(self.target.serving())
        self.advance(Phase.WARMUP, 1, self.time_left(), jobs=1)

    def end_recording(self) -> None:
        """From here on the safety stop still holds, and the trace is no longer kept."""
        self._phase = "explaining"
        self.monitor.flush()
        self.monitor.keeps_trace = False

    def probe(self, concurrency: int, seconds: float, most: float = math.inf) -> int:
        """A stretch and a reading that are not recorded. Gives the number of jobs."""
        totals = JobTotals()
        self._drive(
            Load(concurrency, int(min(most, self.limits.jobs(concurrency))), seconds), totals.add
        )
        self._settle(totals.completed)
        return totals.completed

    def expose(self, concurrency: int, enough: float, seconds: float) -> float:
        """Begins with few jobs, since tracing can make each many times slower."""
        jobs, end = 0, self.clock() + seconds
        most = np.nan_to_num(self.work.throughput) * TRACED_STRETCH / TRACING_SLOWDOWN
        while not jobs or (jobs < enough and self.clock() < end):
            began = self.clock()
            done = self.probe(
                concurrency, TRACED_STRETCH, max(1, min(most, math.ceil(enough - jobs)))
            )
            jobs += done
            most = done * 8 if self.clock() - began < TRACED_STRETCH else done
        return jobs
