"""From a run's readings to its one memory finding."""

import dataclasses

import numpy as np
import pandas as pd

from leakcheck.analysis import gauges, retention
from leakcheck.analysis.case import Case
from leakcheck.analysis.gauges import column
from leakcheck.analysis.level import judge_level
from leakcheck.analysis.lives import find_recycled_leak
from leakcheck.analysis.rising import judge_recycled, judge_rise
from leakcheck.model.findings import Capacity, Memory, Verdict
from leakcheck.model.records import Ending, Manifest, Phase
from leakcheck.profile import Profile


def _by_the_clock(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(jobs=rows["time"], seconds=rows["time"].diff().fillna(0))


def _before_the_exit(samples: pd.DataFrame) -> pd.DataFrame:
    """A process that frees its memory on the way out would seem to have leaked none."""
    growing = np.flatnonzero(np.diff(column(samples, "rss"), prepend=0) > 0)
    rest = len(samples) - 1 - growing[-1]
    return samples.iloc[: growing[-1] + 1] if rest <= len(samples) // 5 else samples


def _judge_floor(case: Case, processes: pd.DataFrame) -> Memory:
    if not case.evidence.trends:
        few = f"Only {len(case.evidence.history)} readings were taken after warm-up."
        return Memory(Verdict.INCONCLUSIVE, (case.too_short or few,))
    if leaking := [trend for trend in case.evidence.trends.values() if trend.leaks]:
        return judge_rise(case, leaking)
    judged = processes[processes["time"] >= case.evidence.window["time"].iloc[0]]
    if not case.manifest.drift and (
        recycled := find_recycled_leak(judged, gauges.gauges_for(case.manifest))
    ):
        return judge_recycled(case, recycled)
    return judge_level(case)


def judge_memory(
    samples: pd.DataFrame,
    processes: pd.DataFrame,
    manifest: Manifest,
    profile: Profile,
    capacity: Capacity | None,
) -> Memory:
    if manifest.watched:
        samples, processes = _by_the_clock(samples), _by_the_clock(processes)
        if manifest.ending in (Ending.EXITED, Ending.FAULT):
            samples = _before_the_exit(samples)
    evidence = gauges.gather(samples, manifest)
    case = Case(samples, manifest, profile, evidence)
    memory = _judge_floor(case, processes)
    if not memory.cache and (samples["phase"] == Phase.CLEARED).any():
        memory = dataclasses.replace(memory, cache=retention.find_cache(case))
    if manifest.watched:  # with the load unknown, a swing cannot be put down to it
        return memory
    saturation = retention.find_saturation(case, capacity)
    saturated = saturation and memory.verdict == Verdict.STABLE
    late = evidence.window.iloc[len(evidence.window) // 4 :]
    rss = (
        float(np.polyfit(column(late, "jobs"), column(late, "rss"), 1)[0])
        if len(late) >= 3
        else None
    )
    verdict = Verdict.SATURATION if saturated else memory.verdict
    return dataclasses.replace(memory, verdict=verdict, saturation=saturation, rss_per_job=rss)
