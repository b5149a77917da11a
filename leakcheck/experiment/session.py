"""One stretch of load followed by one settled reading: the move that every experiment repeats."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakcheck.experiment.allowance import DRAIN_SECONDS, Allowance, Ceilings
from leakcheck.experiment.monitor import Monitor
from leakcheck.experiment.settle import Settler
from leakcheck.experiment.tally import Tally
from leakcheck.model.records import Checkpoint, Limits, Load, Notice, Phase, Work
from leakcheck.profile import Profile
from leakcheck.recording import Recorder
from leakcheck.sampling import limits
from leakcheck.targets.base import Target

# Kept back from the budget for the last reading, the verdict and its picture.
RESERVED_SHARE, RESERVED_SECONDS = 0.15, 3.0
PROGRESS_SECONDS = 0.1


@dataclass(frozen=True)
class Progress:
    phase: str
    concurrency: int
    jobs: int
    rss: int
    seconds: float
    budget: float


class Session:
    def __init__(
        self,
        target: Target,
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
        self.cleared: list[str] = []
        self.settler = Settler(target)
        self._began, self._on_progress = began, on_progress
        self._origin_ns = round(began * 1e9)
        self._phase, self._tally, self._shown = "starting", Tally(), -math.inf
        reserve = min(RESERVED_SHARE * profile.budget, RESERVED_SECONDS)
        self.last_start = profile.budget - reserve
        target.pump.deadline = began + profile.budget - reserve / 2
        free = limits.memory_limit_and_free(target.tree.root)[1]
        self.monitor = Monitor(target, recorder, self.clock, profile.load.max_memory or free / 2)
        target.pump.on_tick = self._tick
        self.allowance = Allowance()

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
        self.monitor.tick()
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

    def _drive(self, load: Load) -> int:
        """Runs the stretch, and gives the live bytes from its middle."""
        target = self.target
        self.expected_by = self.clock() + load.seconds
        self.monitor.begin_stretch(load.concurrency)
        target.begin(load, self._take)
        live = 0 if target.pump.until(target.finished, load.seconds / 2) else self.settler.live()
        target.pump.until(target.finished)
        self.monitor.tick()
        self.monitor.workers = 0
        return live

    def _account(self, load: Load) -> None:
        tally, self._tally = self._tally, Tally()
        self.work = tally.summary(load, self.monitor.halted)
        self.jobs += tally.completed
        self.slowest_job = max(self.slowest_job, tally.slowest)
        errors = self.recorder.manifest.errors = self.target.errors
        for outcome, count in tally.failures.items():
            errors[outcome].count += count
        starved = sum(
            count for n, count in tally.failures.items() if errors[n].category == "resource"
        )
        self.exhausted = starved > tally.completed / 2

    def _ceilings(self) -> Ceilings:
        """Read each time, since a workload may lower its own limits."""
        fds = limits.descriptor_limit(self.target.pid)
        known = self.recorder.manifest.limits
        self.recorder.manifest.limits = Limits(
            known.memory or limits.memory_limit_and_free(self.target.pid)[0], fds
        )
        return Ceilings(self.monitor.stop, fds, limits.mapping_limit())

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
    ) -> Work:
        phase = Phase.CLEARED if self.cleared else phase
        self._phase = phase
        rate = None if phase == Phase.STEP else self.profile.load.rate
        seconds = max(min(seconds, self.time_left()), 0.01)
        load = Load(concurrency, jobs or self.allowance.jobs(drain_seconds), seconds, rate)
        began, cpu_before = self.clock(), self.monitor.cpu_seconds
        live_under_load = self._drive(load)
        cpu = (self.monitor.cpu_seconds - cpu_before) / (self.clock() - began)
        self._account(load)
        for name in self.cleared:
            self.target.clear_cache(name)
        self.expected_by = self.clock() + self.read_seconds
        quiet = self.settler.settle(self._began + self.last_start, rest)
        self.read_seconds = quiet.read_seconds
        self.allowance.observe(
            quiet.reading, self._ceilings(), self.work.completed, quiet.drain_seconds
        )
        checkpoint = Checkpoint(
            time=self.clock(),
            jobs=self.jobs,
            phase=phase,
            cycle=cycle,
            # A stretch of few jobs never has that many in flight.
            concurrency=concurrency
            if phase == Phase.STEP
            else max(1, min(concurrency, self.work.completed)),
            peak_rss=max(self.monitor.peak, quiet.reading.rss),
            cpu=cpu,
            released=0 if self.cleared else max(0, live_under_load - quiet.reading.live),
            garbage=0 if self.cleared else quiet.garbage,
            drained=quiet.drained,
            settled=quiet.settled,
        )
        self.recorder.add_sample(checkpoint, quiet.reading, self.work)
        return self.work
