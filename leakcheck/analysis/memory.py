"""From the gauges' trends to one verdict, with its reasons."""

import dataclasses
import math

import pandas as pd

from leakcheck.analysis import fit, gauges, leak, retention, shape
from leakcheck.analysis.gauges import Evidence, Trend, column
from leakcheck.model.findings import Capacity, Leak, Memory, Verdict
from leakcheck.model.records import Ending, Manifest, Notice, Phase
from leakcheck.model.units import HOUR, KIB, MIB, LeakRate, format_duration, format_size
from leakcheck.profile import Profile

FINEST_RESOLUTION = 0.5  # bytes per job
COARSEST_RESOLUTION = 32 * KIB  # a pass that could hide more than this says nothing
LEAST_JOBS = 100  # fewer cannot tell warm-up from growth
# A pass comes early when nothing moved for this many jobs and this long, which covers leaks on
# one job in thousands and timers of a second or two.
EARLY_JOBS = 20_000
EARLY_SECONDS = 2.8
PATIENCE_SECONDS = 20.0  # how long slow or noisy workloads are watched before they pass
PAGE = 4 * KIB  # what memory outside the counters can gain unseen
FRAGMENTED = 8 * MIB


def _amount(trend: Trend, value: float) -> str:
    return format_size(value) if trend.gauge.resource == "memory" else f"{value:,.0f}"


def _why_not_level(trend: Trend, history: pd.DataFrame) -> str:
    title = trend.gauge.title
    if trend.rise and trend.rise.slowing:
        return f"Growth in {title} is slowing, but has not ended."
    if trend.rise and not trend.rise.above_noise:
        return (
            f"The floor of {title} rose {_amount(trend, trend.rise.amount)}, too little against"
            " its noise."
        )
    floor = shape.floor_of(column(history, trend.gauge.column))
    if late := floor[-1] - floor[shape.index_at(column(history, "jobs"), 1 / 4)]:
        return (
            f"The floor of {title} rose {_amount(trend, late)} in steps too few to call a leak"
            " and too late to call a plateau."
        )
    return f"The floor of {title} has been level for too few readings."


def _under(limit: LeakRate, found: Leak, per_job: float) -> bool:
    per_hour = per_job * found.bytes_per_hour / found.bytes_per_job
    return (per_job if limit.per == "job" else per_hour) < limit.bytes


@dataclasses.dataclass(frozen=True)
class Case:
    samples: pd.DataFrame
    manifest: Manifest
    profile: Profile
    capacity: Capacity | None
    evidence: Evidence

    @property
    def jobs(self) -> int:
        return int(self.samples["jobs"].iloc[-1])

    @property
    def age(self) -> float:
        return float(self.samples["time"].iloc[-1] - self.samples["time"].iloc[0])

    @property
    def ran_as_long_as_asked(self) -> bool:
        load = self.profile.load
        return self.jobs >= (load.min_jobs or 0) and self.age >= (load.duration or 0)

    @property
    def too_few_jobs(self) -> str | None:
        needed = self.profile.load.min_jobs or LEAST_JOBS
        return (
            f"Only {self.jobs:,} jobs ran, of the {needed:,} needed."
            if self.jobs < needed
            else None
        )


def _judge_leak(case: Case, leaking: list[Trend]) -> Memory:
    found = leak.measure(case.evidence, leaking, case.manifest.limits)
    trend, rise = leaking[0], leaking[0].rise
    assert rise
    reasons = [
        f"After GC and quiet, {trend.gauge.title} rose {_amount(trend, rise.amount)} over the last"
        f" {case.jobs - case.evidence.window['jobs'].iloc[rise.start]:,} jobs, all along and"
        " without slowing."
    ]
    if found.driver == "time":
        reasons.append(
            "The rise follows the clock, not the jobs: look for a timer or a background thread."
        )
    if case.manifest.exact and found.gauge in ("uncounted", "rss", "virtual"):
        reasons.append(
            "Live bytes stayed level: it is raw mmap, another allocator, a child process or"
            " fragmentation."
        )
    if case.manifest.caches:
        reasons.append("It goes on with the declared caches emptied.")
    at_limit = case.manifest.ending == Ending.LIMIT
    limit, bound = case.profile.gates.max_leak, case.profile.cache_bound
    doubt = None
    if found.resource == "memory" and found.bytes_per_job and not at_limit:
        slight = (
            found.interval[1] < FINEST_RESOLUTION and found.driver == "jobs" and rise.amount < MIB
        )
        if _under(limit, found, found.interval[1]) if limit else slight:
            return _judge_level(case, tolerated=found)
        if limit and _under(limit, found, found.interval[0]):
            doubt = "Its interval lies on both sides of --max-leak."
        elif bound and not case.manifest.caches and leak.held_growth(case.samples) <= bound:
            doubt = (
                f"That is still under the documented bound of {format_size(bound)}, so it may be"
                " the cache filling."
            )
    if not at_limit and leak.held_growth(case.samples) < leak.MUCH_MEMORY:
        doubt = doubt or case.too_few_jobs
    watched = at_limit or leak.horizon_reached(case.samples)
    if not doubt and not watched and case.manifest.ending != Ending.BUDGET:
        doubt = "The run ended before a cache would have had time to fill."
    if doubt:
        return Memory(Verdict.INCONCLUSIVE, (*reasons, doubt), growing=True)
    return Memory(
        Verdict.LEAK,
        tuple(reasons),
        leak=found,
        conclusive=watched and case.ran_as_long_as_asked,
        growing=True,
    )


def _resolutions(case: Case, tolerated: Leak | None) -> tuple[float, float]:
    """The leak per job that could hide in the live bytes, and outside them."""
    live, uncounted = (case.evidence.trends[name] for name in ("live", "uncounted"))
    known = tolerated.interval[1] if tolerated else 0.0
    inside, outside = (known if trend.leaks else trend.resolution for trend in (live, uncounted))
    # Without counters, a small leak first fills the allocator's free space.
    outside += (PAGE if case.manifest.exact else MIB) / case.jobs
    return max(known, inside if case.manifest.exact else outside), outside


def _too_coarse(case: Case, resolution: float, outside: float) -> str | None:
    limit, worst = case.profile.gates.max_leak, max(resolution, outside)
    per_hour = worst * case.jobs / case.age * HOUR
    if limit and (value := worst if limit.per == "job" else per_hour) >= limit.bytes:
        return (
            f"The run resolves only {format_size(value)}/{limit.per}, which does not prove"
            " --max-leak."
        )
    if not limit and resolution > COARSEST_RESOLUTION:
        return f"Memory is too noisy: a leak of {format_size(resolution)}/job could hide in it."
    return None


def _watched_enough(case: Case, trends: list[Trend], resolution: float) -> bool:
    window = case.evidence.window
    watched = window["time"].iloc[-1] - window["time"].iloc[0] + window["seconds"].iloc[0]
    if watched < EARLY_SECONDS or not case.ran_as_long_as_asked:
        return False
    if case.age >= PATIENCE_SECONDS:
        return not any(trend.rise and not trend.rise.slowing for trend in trends)
    sharp = resolution <= FINEST_RESOLUTION
    return sharp and case.jobs >= EARLY_JOBS and all(trend.at_rest for trend in trends)


def _allocator_notices(samples: pd.DataFrame) -> tuple[Notice, ...]:
    free = samples["rss"] - samples["live"] - samples["uncounted"]
    notices = []
    if (gained := free.iloc[-1] - free.iloc[0]) >= FRAGMENTED:
        message = (
            f"{format_size(gained)} of RSS is free space that the allocator keeps (arenas,"
            " fragmentation)."
        )
        notices.append(Notice("allocator_retention", message))
    if retention.mostly_garbage(samples):
        message = (
            f"Up to {format_size(samples['garbage'].max())} of cyclic garbage waits for the"
            " collector."
        )
        notices.append(Notice("cyclic_garbage", message))
    return tuple(notices)


def _judge_level(case: Case, tolerated: Leak | None = None) -> Memory:
    trends = [trend for trend in case.evidence.trends.values() if not trend.leaks]
    if unsettled := [
        trend for trend in trends if not trend.plateau and math.isfinite(trend.gauge.leeway)
    ]:
        why = dict.fromkeys(_why_not_level(trend, case.evidence.history) for trend in unsettled)
        return Memory(Verdict.INCONCLUSIVE, tuple(why), growing=True)
    resolution, outside = _resolutions(case, tolerated)
    watched = _watched_enough(
        case, [t for t in trends if t.plateau], 0 if tolerated else resolution
    )
    cut_short = case.manifest.ending not in (Ending.DECIDED, Ending.BUDGET) and not watched
    doubt = case.too_few_jobs or _too_coarse(case, resolution, outside)
    if doubt or cut_short:
        return Memory(
            Verdict.INCONCLUSIVE,
            (doubt or "Memory was level, but the run ended too soon to rule out a slow leak.",),
        )
    cache = (
        None
        if tolerated
        else retention.find_cache(
            case.samples, case.evidence, case.manifest, case.profile.cache_bound
        )
    )
    if tolerated:
        reason = (
            f"Memory grows by {format_size(tolerated.bytes_per_job)}/job, which is within the"
            " tolerance."
        )
    elif case.manifest.caches:
        reason = "With the declared caches emptied, nothing else grows."
    else:
        start = max(trend.plateau.start for trend in trends if trend.plateau)
        level = case.evidence.history.iloc[start:]
        reason = (
            "After GC and quiet, memory and handles were level for the last"
            f" {case.jobs - level['jobs'].iloc[0]:,}"
            f" jobs ({format_duration(level['time'].iloc[-1] - level['time'].iloc[0])})."
        )
    return Memory(
        Verdict.CACHE if cache else Verdict.STABLE,
        (reason,),
        cache=cache,
        resolution=resolution
        if case.profile.gates.max_leak and resolution
        else max(FINEST_RESOLUTION, resolution),
        rss_resolution=max(FINEST_RESOLUTION, outside),
        conclusive=watched,
        notices=_allocator_notices(case.samples),
    )


def _judge_floor(case: Case) -> Memory:
    if not case.evidence.trends:
        few = f"Only {len(case.evidence.history)} settled readings were taken after warm-up."
        return Memory(Verdict.INCONCLUSIVE, (case.too_few_jobs or few,))
    last = case.samples.iloc[-1]
    leaking = [trend for trend in case.evidence.trends.values() if trend.leaks]
    if leaking and not last["settled"]:
        return Memory(
            Verdict.INCONCLUSIVE,
            ("Memory rose under load, and was still draining when the budget ended.",),
        )
    return _judge_leak(case, leaking) if leaking else _judge_level(case)


def judge_memory(
    samples: pd.DataFrame, manifest: Manifest, profile: Profile, capacity: Capacity | None
) -> Memory:
    evidence = gauges.gather(samples, at_limit=manifest.ending == Ending.LIMIT)
    case = Case(samples, manifest, profile, capacity, evidence)
    memory = _judge_floor(case)
    saturation = retention.find_saturation(samples, capacity, manifest.limits.memory)
    cache = memory.cache
    if manifest.caches and not cache and (samples["phase"] == Phase.CLEARED).any():
        cache = retention.find_cache(samples, evidence, manifest, profile.cache_bound)
    late = evidence.window.iloc[len(evidence.window) // 4 :]
    return dataclasses.replace(
        memory,
        verdict=Verdict.SATURATION
        if saturation and memory.verdict == Verdict.STABLE
        else memory.verdict,
        cache=cache,
        saturation=saturation,
        rss_per_job=fit.slope(column(late, "jobs"), column(late, "rss")).rate
        if len(late) >= 3
        else None,
    )
