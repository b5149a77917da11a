"""The findings of all the series in one input, worst first."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from leakcheck.analysis import gates, shape
from leakcheck.analysis.raw.floors import Life
from leakcheck.analysis.raw.level import Judged
from leakcheck.analysis.raw.series import AS_MUCH, FAILING, YOUNG, judge_one
from leakcheck.analysis.snapshots import DEFAULTS
from leakcheck.model.findings import Findings, Memory, Verdict
from leakcheck.model.records import Notice
from leakcheck.model.units import DAY
from leakcheck.profile import Profile
from leakcheck.recording import RawSeries, Recording

SAME_PATH = 0.25  # of a young series' rise: how far it may be from an older one at the same age
AGES = np.array([0.1, 0.5, 1.0])


class Result(NamedTuple):
    raw: RawSeries
    memory: Memory
    lives: list[Judged]
    decides: bool


def _retraces(young: RawSeries, old: RawSeries) -> bool:
    span = young.time[-1] - young.time[0]
    if span >= YOUNG * (old.time[-1] - old.time[0]):
        return False
    now, then = (
        np.interp(each.time[0] + AGES * span, each.time, each.bytes) for each in (young, old)
    )
    return bool(np.abs(now - then).max() <= SAME_PATH * (now[-1] - now[0]))


def _shares_a_day(young: Judged, old: Life) -> bool:
    """Whether an older life rose as much at that time of day."""
    ends = young.life.time[[young.since, -1]]
    ends = ends - DAY * np.ceil((ends[1] - old.time[-1]) / DAY)
    if not old.clocked or young.life.span >= DAY or old.span < DAY or ends[0] < old.time[0]:
        return False
    now = np.ptp(young.life.floor[max(young.since, len(young.life.floor) // shape.BLOCKS) :])
    return bool(np.ptp(np.interp(np.linspace(*ends), old.time, old.floor)) >= AS_MUCH * now)


def _explains(old: Result, young: Result) -> bool:
    failing = [each for each in young.lives if each.verdict in FAILING]
    daily = (any(_shares_a_day(each, other.life) for other in old.lives) for each in failing)
    return _retraces(young.raw, old.raw) or bool(failing and all(daily))


def _unless_young(result: Result, level: list[Result]) -> Result:
    """A new pod sees only the warm-up, or the morning, that older ones came out of."""
    if not result.decides or result.memory.verdict not in FAILING:
        return result
    if not (old := next((each.raw for each in level if _explains(each, result)), None)):
        return result
    reason = f"It is young, and rises as {old.name} did before it levelled off."
    return result._replace(memory=Memory(Verdict.INCONCLUSIVE, (reason,)), decides=False)


def _worst_first(result: Result, bound: float) -> tuple[bool, bool, int, float]:
    memory = result.memory
    size = memory.leak.per_job if memory.leak else memory.cache.bytes if memory.cache else 0
    return not result.decides, not (memory.leak or size > bound), memory.verdict.rank, -size


def _samples(raw: RawSeries, lives: list[Judged], clocked: bool) -> pd.DataFrame:
    """The readings of the floor, between the series' own first and last points."""
    ends = pd.DataFrame({"time": raw.time, "rss": raw.bytes})[raw.bytes > 0] if lives else None
    floors = [
        pd.DataFrame({"time": j.life.time, "rss": j.life.floor, "fitted": j.fitted, "life": n})
        for n, j in enumerate(lives)
    ]
    rows = (
        pd.concat([ends[:1], *floors, ends[-1:]], ignore_index=True)
        if ends is not None
        else pd.DataFrame({"time": raw.time[:1], "rss": 0.0, "fitted": np.nan, "life": np.nan})
    )
    jobs = 0 if clocked else (rows["time"] - raw.time[0]).round().astype(int)
    known = {"peak_rss": raw.bytes.max(), "jobs": jobs, **{str(n): rows[n] for n in rows}}
    return pd.DataFrame(DEFAULTS | known).astype({"fitted": float})


def judge_series(recording: Recording, profile: Profile) -> tuple[Recording, Findings]:
    """Also gives the recording with the worst series first, and its readings as the samples."""
    results = []
    with threadpool_limits(1, "blas"):  # on matrices this small, its threads only spin
        for raw in recording.series:
            memory, lives = judge_one(raw, recording, profile)
            results.append(Result(raw, memory, lives, not all(life.brief for life in lives)))
    level = [each for each in results if each.memory.verdict not in FAILING]
    results = [_unless_young(each, level) for each in results]
    results.sort(key=lambda each: _worst_first(each, profile.cache_bound or math.inf))
    manifest, worst = recording.manifest, results[0]
    samples, notices = _samples(worst.raw, worst.lives, manifest.watched), list(manifest.notices)
    if worst.decides and (brief := sum(not each.decides for each in results)):
        unjudged = f"{brief:,} of the series are too short to judge, and decide nothing."
        notices.append(Notice("brief_series", unjudged))
    checks = list(gates.on_memory(worst.memory, samples, profile, manifest.limits))
    if most := profile.gates.max_peak_memory:
        peak = max(float(each.bytes.max()) for each in recording.series)
        checks.append(gates.at_most("peak_memory", most, peak, "B"))
    verdicts = tuple((each.raw.name, each.memory) for each in results)
    return (
        dataclasses.replace(recording, samples=samples, series=tuple(each.raw for each in results)),
        Findings(worst.memory, gates=tuple(checks), notices=tuple(notices), series=verdicts),
    )
