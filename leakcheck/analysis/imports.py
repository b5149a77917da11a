"""The findings of what other programs recorded: memory series, and job logs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from leakcheck.analysis import gates
from leakcheck.analysis.jobs import delivery, lifecycle
from leakcheck.analysis.memory.finding import Evidence, conclude, curve
from leakcheck.analysis.memory.lives import excusing_the_young, judge_readings, typical_life
from leakcheck.analysis.memory.of_log import readings_of_log
from leakcheck.analysis.memory.policy import Policy
from leakcheck.model.findings import Capacity, Extent, Findings, Memory
from leakcheck.model.lifecycle import Workload
from leakcheck.model.readings import Readings
from leakcheck.model.reasons import Reason, Why, because
from leakcheck.profile import Profile
from leakcheck.recording import JobLog, MemorySeries

Ranked = tuple[tuple[str, Memory], ...]


def _worst_first(memory: Memory) -> tuple[bool, bool, int, float]:
    size = memory.leak.bytes.value if memory.leak else memory.cache.bytes if memory.cache else 0
    over = memory.cache and size > (memory.cache.bound or math.inf)
    return not memory.decides, not (memory.leak or over), memory.verdict.rank, -size


def judge_each(series: Sequence[Readings], profile: Profile) -> Ranked:
    policy = Policy(profile.gates.max_leak, profile.cache_bound, tests=len(series))
    policy = replace(policy, accepted=profile.accepted)
    lives = [judge_readings(each, policy) for each in series]
    found = []
    for leading, (_, *others) in zip(
        excusing_the_young([each[0] for each in lives]), lives, strict=True
    ):
        readings = leading.readings
        headroom = {"memory": readings.limit - readings.values[-1]} if readings.limit else {}
        memory = conclude([leading], Evidence(headroom=headroom), policy)
        curves = tuple(curve(each) for each in (leading, *others) if each.lives == 1)
        found.append((readings.name, replace(memory, curves=curves)))
    # Many that are each too short to judge may be one process that keeps crashing.
    brief = [n for n, each in enumerate(lives) if not each[0].growth]
    if (together := typical_life([series[n] for n in brief], policy)) and not together.passes:
        found[brief[-1]] = series[brief[-1]].name, conclude([together], Evidence(), policy)
    return tuple(sorted(found, key=lambda each: _worst_first(each[1])))


def _undecided(ranked: Ranked) -> tuple[Reason, ...]:
    count = sum(not memory.decides for _, memory in ranked)
    return (because(Why.BRIEF_SERIES, count=count),) if 0 < count < len(ranked) else ()


def _with_the_worst(found: Findings, series: Sequence[Readings]) -> Findings:
    if not found.series:
        return found
    worst = next(each for each in series if each.name == found.series[0][0])
    up = worst.values[worst.values > 0] if worst.values.any() else worst.values
    jobs, seconds = (
        None if each is None else float(np.ptp(each)) for each in (worst.jobs, worst.time)
    )
    extent = Extent(
        int(up[0]), int(up.max()), int(up[-1]), None if jobs is None else round(jobs), seconds
    )
    return replace(found, worst=worst, extent=extent)


def judge_series(recording: MemorySeries) -> Findings:
    ranked = judge_each(recording.series, recording.profile)
    peak = max(float(each.values.max()) for each in recording.series)
    checks = gates.check(recording.profile, gates.Measures(ranked[0][1], peak_memory=peak))
    found = Findings(ranked[0][1], gates=tuple(checks), notes=_undecided(ranked), series=ranked)
    return _with_the_worst(found, recording.series)


def _capacity(workload: Workload) -> Capacity:
    highest = workload.levels[-1].concurrency
    solid = [level for level in workload.levels if not level.thin] or workload.levels
    at = min(solid, key=lambda level: abs(level.concurrency - (workload.knee or highest)))
    best = max(level.throughput for level in solid)
    return Capacity(workload.knee, best, at.p95, highest)


def judge_log(log: JobLog) -> Findings:
    attempts, found = log.attempts, lifecycle.of_log(log.attempts)
    capacity = min(
        map(_capacity, found.workloads), key=lambda each: each.knee or math.inf, default=None
    )
    ranked = judge_each(processes := readings_of_log(attempts), log.profile)
    memory = ranked[0][1] if ranked else None
    if memory and memory.saturation:
        safe = capacity.knee if capacity else None
        in_flight = replace(memory.saturation, cause="in_flight", safe_concurrency=safe)
        memory = replace(memory, saturation=in_flight)
    finished, peak = int(attempts["finished"].count()), attempts.filter(like="rss_").max().max()
    measures = gates.Measures(
        memory,
        capacity,
        peak_memory=None if pd.isna(peak) else float(peak),
        wait=max(queue.oldest_age_s for queue in found.queues),
        starvation=sum(queue.starved for queue in found.queues),
        failure_rate=found.failed / finished if finished else None,
        p95=lambda: delivery.p95(attempts),
    )
    error: tuple[Reason, ...] = ()
    if not finished or found.failed > delivery.MOSTLY * finished:
        error = (because(Why.ATTEMPTS_FAILED, failed=found.failed, finished=finished),)
    notes = _undecided(ranked) if ranked else (because(Why.NO_MEMORY),)
    checks = tuple(gates.check(log.profile, measures))
    return _with_the_worst(
        Findings(memory, capacity, checks, error, notes, found, ranked), processes
    )
