"""What a run does next. It reads only the recording, so a saved run replays with no clock.

The false-alarm budget is spent by one rule: a look at a run that goes on can pass it, or prove a
leak from the heap, but never calls a trend a leak. The last look has the whole budget.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from leakcheck.analysis.columns import column
from leakcheck.analysis.jobs import delivery
from leakcheck.analysis.memory.policy import (
    CENSUSES,
    COUNTED,
    LEAST_READINGS,
    MATERIAL,
    MOSTLY,
    PAUSE,
    PLATEAU,
    SHARPER,
    TAIL,
)
from leakcheck.analysis.memory.verdict import GaugeVerdict
from leakcheck.analysis.runs import Look, least_jobs, look
from leakcheck.model.evidence import Owner
from leakcheck.model.findings import Verdict
from leakcheck.model.readings import Readings
from leakcheck.model.records import Ending, Phase
from leakcheck.recording import Run
from leakcheck.runtimes.runtime import CENSUS, TIMERS

CYCLES = 2  # the first leaves arenas and pools behind; only a leak leaves more in the second
# Kept back from the budget for the last reading and the verdict, and for explaining a growth.
RESERVED_SHARE, RESERVED_SECONDS = 0.15, 3.0
EXPLAIN_SHARE, EXPLAIN_SECONDS = 0.15, 4.0
# A level run passes after this many jobs, or this long, or a part of each.
EARLY_JOBS, PATIENCE_SECONDS = 20_000, 12.0
# Where noise or the allocator's free space could hide a leak, it needs both of these.
NOISY_SECONDS, NOISY_JOBS = 20.0, 4_000
SMALLEST_BLOCK = 16  # bytes; a rise of one for each job is worth waiting on, however few the jobs
EAGER_CENSUSES = 8  # in a row; later ones come each time that the run is older by the next share
CENSUS_SPACING = 0.2


class Action(Enum):
    SOAK = auto()
    CYCLE = auto()
    REST = auto()


@dataclass(frozen=True)
class Probe:
    name: str


@dataclass(frozen=True)
class Stop:
    ending: Ending


def last_start(budget: float) -> float:
    return budget - min(RESERVED_SHARE * budget, RESERVED_SECONDS)


def time_to_explain(budget: float) -> float:
    return min(EXPLAIN_SHARE * budget, EXPLAIN_SECONDS)


def _now(run: Run) -> float:
    return float(
        max(run.samples["time"].iloc[-1], *(c.ended for c in run.manifest.censuses[-1:]), 0)
    )


def _time_left(run: Run) -> float:
    """For new load, after what its last jobs will take."""
    overrun = float(np.nan_to_num(run.samples["p95"].iloc[-1]))
    return last_start(run.manifest.budget) - _now(run) - overrun


def budget_needed(run: Run) -> float | None:
    """Where even the most hopeful pace cannot give enough jobs or readings in this one."""
    samples, profile = run.samples, run.profile
    if len(samples) < 2 or not np.isfinite(quickest := samples["p50"].min()):
        return None
    pace = min(profile.workers / quickest, profile.load.rate or np.inf)
    jobs, readings = least_jobs(run) - samples["jobs"].iloc[-1], LEAST_READINGS - len(samples)
    seconds = max(jobs / pace, readings * quickest)
    return _now(run) + seconds if seconds > max(0, _time_left(run)) else None


def _ran_as_asked(run: Run) -> bool:
    load, samples = run.profile.load, run.samples
    age = samples["time"].iloc[-1] - samples["time"].iloc[0]
    return bool(samples["jobs"].iloc[-1] >= (load.min_jobs or 0) and age >= (load.duration or 0))


def _is_quiet(judged: GaugeVerdict) -> bool:
    return bool(judged.growth and judged.growth.noise <= SHARPER * judged.readings.gauge.tolerance)


def _late_swing(judged: GaugeVerdict) -> float:
    values, work = judged.readings.values, judged.readings.exposure
    if judged.readings.gauge.drift and judged.readings.excused is not None:
        values = (values - judged.readings.excused).clip(values[0])
    halfway = min(int(np.searchsorted(work, MOSTLY * work[-1])), len(work) - 2)
    return float(np.ptp(values[halfway:]))


def _moved_since(readings: Readings, time: float) -> bool:
    moved = readings.values[-1] - np.interp(time, readings.clock, readings.values)
    return bool(abs(moved) > readings.gauge.tolerance / CENSUSES)


def _wants_a_census(run: Run, seen: Look) -> bool:
    samples, censuses, now = run.samples, run.manifest.censuses, run.samples["time"].iloc[-1]
    if CENSUS not in run.manifest.probes or (censuses and censuses[-1].time == now):
        return False
    heaps = [v for v in seen.gauges if v.readings.gauge.may_be_cache and v.decides]
    heaps = [v for v in heaps if v.readings.gauge.column != "ram_files"]
    moving = [v for v in heaps if not (v.passes and _is_quiet(v))]
    if not censuses:
        return any(
            v.verdict == Verdict.LEAK or _late_swing(v) > v.readings.gauge.tolerance for v in moving
        )
    cost = censuses[-1].ended - censuses[-1].time
    if _time_left(run) < SHARPER * cost:
        return False
    if samples["rested"].iloc[-1] or any(owner.nature.is_explained for owner in seen.owners):
        return True  # the remainder is known only at a census
    if len(censuses) < EAGER_CENSUSES:
        moved = (_moved_since(each.readings, censuses[-1].time) for each in moving)
        return any(moved) or any(owner.lately for owner in seen.owners)
    due = now > max(censuses[-1].time * (1 + CENSUS_SPACING), censuses[-1].time + cost / TAIL)
    return bool(due and seen.memory.rising)


def _was_tried(owner: Owner) -> bool:
    """By now a guard would have explained it."""
    return len(owner.weights) > CENSUSES + 1


def _piles_up(owner: Owner) -> bool:
    """A queue may have kept up at a lower load."""
    gains = np.diff([*owner.weights.values()])[-CENSUSES:]
    return owner.grows or bool(gains.min() > 0 and gains.sum() > MATERIAL)


def _wants_a_rest(run: Run, seen: Look, ending: bool) -> bool:
    """A backlog is judged only once it has had a long quiet to drain in."""
    rests = column(run.samples, "time")[run.samples["rested"].to_numpy()]
    if ending:
        return seen.memory.rising and not (len(rests) and rests[-1] > MOSTLY * _now(run))
    return not len(rests) and any(
        _piles_up(o) and o.may_drain and _was_tried(o) for o in seen.owners
    )


def _outlasts_its_pauses(judged: GaugeVerdict) -> bool:
    """A flat spell is no plateau while it could be one more pause between bursts."""
    readings = judged.readings
    if len(readings) < 2 or readings.life is not None:
        return True
    floor = np.minimum.accumulate(readings.values[::-1])[::-1]
    noise = (readings.values - floor)[len(floor) // 2 :].max()
    excused = 0 if readings.excused is None else np.diff(readings.excused).clip(0)
    rises = np.flatnonzero(np.diff(floor) > readings.gauge.leeway + noise + excused)
    if not len(rises):
        return True
    x = readings.exposure
    pause = x[rises[-1]] - x[rises[-2] + 1 if len(rises) > 1 else 0]
    return bool(x[-1] - x[rises[-1] + 1] >= PAUSE * pause)


def _creeps(judged: GaugeVerdict) -> bool:
    """A steady rise that is still small, or excused, may be a leak that more jobs would show."""
    growth, gauge = judged.growth, judged.readings.gauge
    if not growth or gauge.drift or judged.rising or not gauge.may_be_cache:
        return False
    jobs = PLATEAU * growth.span
    lately = growth.floor[-1] - np.interp(growth.exposure[-1] - jobs, growth.exposure, growth.floor)
    least = max(min(COUNTED.tolerance, SMALLEST_BLOCK * jobs), TAIL * gauge.tolerance)
    steady = np.mean(np.diff(growth.floor[-LEAST_READINGS - 1 :]) > 0) > 1 - 2 * TAIL
    return bool(lately > least and (steady or growth.interval[0] > least))


def _watched_enough(run: Run, seen: Look) -> bool:
    samples, in_use = run.samples, [v for v in seen.gauges if v.readings.gauge.in_use]
    age, jobs = samples["time"].iloc[-1] - samples["time"].iloc[0], samples["jobs"].iloc[-1]
    soaked = _more_load(run) == Action.CYCLE or samples["phase"].iloc[-1] == Phase.SOAK
    if age < run.profile.load.pass_after or not (soaked and _ran_as_asked(run)):
        return False
    if not all(map(_outlasts_its_pauses, seen.gauges)):
        return False
    if age < SHARPER * NOISY_SECONDS and any(map(_creeps, in_use)):
        return False
    counted = set(run.processes["runtime"]) == {"cpython"}
    if counted and all(map(_is_quiet, in_use)):
        return bool(jobs / EARLY_JOBS + age / PATIENCE_SECONDS >= 1)
    return bool(
        age >= NOISY_SECONDS and (counted or jobs >= NOISY_JOBS or age >= SHARPER * NOISY_SECONDS)
    )


def _a_cycle_left_more(run: Run, seen: Look) -> bool:
    """A leak that needs the load to change, or to be low, is not seen in the soak."""
    samples = run.samples
    feet = samples[(samples["phase"] == Phase.STEP) & (samples["concurrency"] == 1)]
    feet = feet.drop_duplicates("cycle", keep="last").tail(2)
    if len(feet) < 2 or any(owner.nature.is_explained for owner in seen.owners):
        return False
    for judged in seen.gauges:
        readings = judged.readings
        if readings.life is None and not readings.gauge.drift and len(readings):
            values = readings.values - (0 if readings.excused is None else readings.excused)
            first, last = np.interp(column(feet, "time"), readings.clock, values)
            noise = judged.growth.scatter if judged.growth else 0
            if last - first > readings.gauge.leeway + PAUSE * noise:
                return True
    return False


def _more_load(run: Run) -> Action:
    """Cycles go on once they have been taken up again after the soak."""
    resumed = run.samples["cycle"].iloc[-1] > CYCLES
    return Action.CYCLE if run.manifest.mode == "step" or resumed else Action.SOAK


def next_action(run: Run) -> Action | Probe | Stop:
    samples, manifest, left = run.samples, run.manifest, _time_left(run)
    at_limit = bool(samples["full"].iloc[-1])
    if left <= 0:
        return Stop(Ending.LIMIT if at_limit else Ending.BUDGET)
    if budget_needed(run):
        return Stop(Ending.TOO_SLOW)
    if TIMERS in manifest.probes and not manifest.timers_asked:
        return Probe(TIMERS)
    cycles = CYCLES if manifest.mode == "soak" or at_limit else samples["cycle"].max()
    if cycles < (CYCLES if manifest.mode == "step" else 1):
        return Action.CYCLE
    seen = look(run, None)
    # A cache beside a leak is not blamed for want of the censuses that would show its guard.
    untried = any(each.lately and each.may_drain and not _was_tried(each) for each in seen.owners)
    if seen.memory.verdict == Verdict.LEAK and _ran_as_asked(run) and not untried:
        return Stop(Ending.DECIDED)
    if _wants_a_census(run, seen):
        return Probe(CENSUS)
    # A growth that the heap may soon prove a leak comes before the second cycle.
    if cycles < CYCLES:
        proving = manifest.censuses and manifest.censuses[-1].time == samples["time"].iloc[-1]
        return Action.SOAK if proving and len(manifest.censuses) <= CENSUSES else Action.CYCLE
    at_limit |= seen.memory.rising and delivery.ran_out(samples, manifest)
    reserve = time_to_explain(manifest.budget)
    if _wants_a_rest(run, seen, at_limit or left < SHARPER * reserve):
        return Action.REST
    if at_limit or (seen.memory.rising and left < reserve):
        return Stop(Ending.LIMIT if at_limit else Ending.BUDGET)
    if not seen.memory.resolution or not _watched_enough(run, seen):
        return _more_load(run)
    if TIMERS in manifest.probes and manifest.timers_asked < (1 - TAIL) * samples["time"].iloc[-1]:
        return Probe(TIMERS)
    due = [each for each in manifest.timers.values() if each < last_start(manifest.budget)]
    if due and max(due) >= samples["time"].iloc[-2]:
        return _more_load(run)
    if manifest.mode == "run" and _a_cycle_left_more(run, seen):
        return Action.CYCLE
    return Stop(Ending.DECIDED)
