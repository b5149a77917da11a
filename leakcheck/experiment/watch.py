"""Watches a tree that something else loads: no pause, no collection, no signal."""

import contextlib
import math
import time
from collections.abc import Callable

from leakcheck.experiment.monitor import Monitor
from leakcheck.model.records import Checkpoint, Ending, Limits, Phase, Progress, Work
from leakcheck.profile import Profile
from leakcheck.recording import Recorder
from leakcheck.sampling import limits
from leakcheck.sampling.tree import total
from leakcheck.targets.process import ProcessTarget

SHORTEST_GAP = 0.25  # seconds between readings
READINGS_PER_AGE = 40  # they thin out with age, as the fit weighs time and not points
FULL_READING_SECONDS = 60  # between the costly readings that correct the cheap ones


def watch(
    target: ProcessTarget,
    recorder: Recorder,
    profile: Profile,
    began: float,
    on_progress: Callable[[Progress], None],
) -> Ending:
    def clock() -> float:
        return time.monotonic() - began

    target.await_ready()
    target.pump.tick_seconds = profile.load.interval
    recorder.manifest.limits = Limits(
        limits.memory_limit_and_free(target.pid)[0], limits.descriptor_limit(target.pid)
    )
    stop = (
        profile.load.max_memory or limits.default_stop(target.pid, 0) if target.child else math.inf
    )
    monitor = Monitor(target, recorder, clock, math.inf)
    target.pump.on_tick = monitor.sample
    end, next_full = profile.load.budget or math.inf, 0.0
    # Ctrl-C is one of the ordinary ways for a watch to end.
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
        cleanup.callback(monitor.flush)
        while not target.has_ended():
            now, cpu_before = clock(), monitor.cpu_seconds
            if now >= end or monitor.rss > stop:
                return Ending.BUDGET if now >= end else Ending.LIMIT
            monitor.begin_stretch(0)
            gap = min(max(SHORTEST_GAP, now / READINGS_PER_AGE), end - now)
            target.pump.until(
                lambda: monitor.rss > stop or (target.child and target.has_ended()), gap
            )
            readings = target.tree.skim(correct=now >= next_full)
            next_full += FULL_READING_SECONDS * (now >= next_full)
            if (whole := total(readings.values())).rss and not target.has_ended():
                cpu = (monitor.cpu_seconds - cpu_before) / (clock() - now)
                checkpoint = Checkpoint(
                    clock(), 0, Phase.WATCH, 0, 0, max(monitor.peak, whole.rss), cpu, 0, 0, 0, True
                )
                recorder.add_sample(checkpoint, whole, Work())
                recorder.add_processes(checkpoint, readings, target.tree.describe)
            on_progress(Progress(Phase.WATCH, 0, 0, monitor.rss, clock(), end))
        if target.child and target.child.exit_code:
            target.require_alive()
        return Ending.EXITED
    return Ending.BUDGET
