"""The verdict where nothing leaks: a pass needs every gauge level, at a resolution worth having."""

import math
from collections.abc import Iterator

import pandas as pd

from leakcheck.analysis import retention, shape, work
from leakcheck.analysis.case import FINEST_RESOLUTION, Case
from leakcheck.analysis.gauges import Trend, column
from leakcheck.model.findings import Leak, Memory, Verdict
from leakcheck.model.records import Ending, Notice, Phase
from leakcheck.model.units import HOUR, KIB, MIB, LeakRate, format_size

# A pass that could hide more than this says nothing.
COARSEST_PER_JOB, COARSEST_PER_SECOND = 32 * KIB, 512 * KIB
EARLY_JOBS = 20_000  # for an early pass: a leak on one job in thousands has shown by then
PATIENCE_SECONDS = 20.0  # how long slow or noisy workloads are watched before they pass
# What can be added unseen outside the counters; with none, the allocator's free space fills first.
UNSEEN_WITH_COUNTERS, UNSEEN_WITHOUT = 4 * KIB, MIB
JOBS_WITHOUT_COUNTERS = 4_000  # for a leak of a quarter of a KiB to have filled that
SUSPICIOUS_CREEP = 0.25  # of the least leak outside the counters: too little to fail, or to pass
SUSPICIOUS_OVER_NOISE = 2.0  # a level saw or level noise stays under this
FRAGMENTED = 8 * MIB


def _why_not_level(case: Case, trend: Trend) -> str | None:
    gauge, rise = trend.gauge, trend.rise
    if rise and trend.saw:
        return f"The tops and bottoms of a saw in {gauge.title} rose {gauge.amount(rise.amount)}."
    climbs = rise and not rise.slowing and rise.amount > SUSPICIOUS_OVER_NOISE * rise.noise
    least = gauge.least_leak * (SUSPICIOUS_CREEP if gauge.column == "uncounted" else 1)
    if rise and climbs and rise.amount >= least and math.isfinite(gauge.leeway):
        return f"The floor of {gauge.title} creeps up, by {gauge.amount(rise.amount)} so far."
    if trend.plateau or math.isinf(gauge.leeway):
        return None
    if rise and rise.slowing:
        return f"Growth in {gauge.title} is slowing, but has not ended."
    if rise and not rise.above_noise:
        return f"The floor of {gauge.title} rose {gauge.amount(rise.amount)}, within its noise."
    history = case.evidence.history
    floor = shape.floor_of(column(history, gauge.column))
    if late := floor[-1] - floor[shape.index_at(column(history, "jobs"), shape.WARM_UP_ENDS[0])]:
        return (
            f"The floor of {gauge.title} rose {gauge.amount(late)}, in steps too few to call"
            " a leak and too late to call a plateau."
        )
    return "There were too few readings to show a plateau."


def _resolutions(case: Case, tolerated: Leak | None) -> tuple[float, float]:
    """The leak per job that could hide in the counted memory, and outside it."""
    known = tolerated.interval[1] if tolerated else 0.0
    exact = case.all_counted
    trends = (case.evidence.trends[name] for name in ("live", "page_heap", "uncounted"))
    live, pages, outside = (known if trend.leaks else trend.resolution for trend in trends)
    outside += (UNSEEN_WITH_COUNTERS if exact else UNSEEN_WITHOUT) / case.jobs
    return max(known, pages, case.manifest.drift, live, 0 if exact else outside), outside


def too_coarse_for(limit: LeakRate, resolution: float) -> str | None:
    if resolution >= limit.bytes:
        return f"It resolves only {format_size(resolution)}/{limit.per}, too coarse for --max-leak."
    return None


def _too_coarse(case: Case, resolution: float, outside: float) -> str | None:
    limit, watched = case.profile.gates.max_leak, case.manifest.watched
    if limit:
        value = max(resolution, outside) * (
            1 if limit.per == "job" else case.jobs / case.age * HOUR
        )
        return too_coarse_for(limit, value)
    if resolution - case.manifest.drift > (COARSEST_PER_SECOND if watched else COARSEST_PER_JOB):
        hidden = f"{format_size(resolution)}/{'s' if watched else 'job'}"
        return f"Memory is too noisy: a leak of {hidden} could hide in it."
    return None


def _watched_enough(case: Case, trends: list[Trend], resolution: float) -> bool:
    window = case.evidence.window
    watched = window["time"].iloc[-1] - window["time"].iloc[0] + window["seconds"].iloc[0]
    if watched < case.profile.load.pass_after or not case.ran_as_long_as_asked:
        return False
    if not case.all_counted and case.jobs < JOBS_WITHOUT_COUNTERS:
        return False
    if not case.manifest.drift and any(trend.climbing for trend in trends):
        return False
    if case.age >= PATIENCE_SECONDS:
        return not any(trend.rise and not trend.rise.slowing for trend in trends)
    sharp = resolution <= FINEST_RESOLUTION
    return sharp and case.jobs >= EARLY_JOBS and all(trend.at_rest for trend in trends)


def _allocator_notices(samples: pd.DataFrame) -> Iterator[Notice]:
    samples = samples[samples["phase"] != Phase.CLEARED]  # the workload did not free those
    free = samples["rss"] - samples["live"] - samples["uncounted"]
    if (gained := free.iloc[-1] - free.iloc[0]) >= FRAGMENTED:
        kept = f"The allocator keeps {format_size(gained)} of freed memory (arenas, fragmentation)."
        yield Notice("allocator_retention", kept)
    if retention.mostly_garbage(samples):
        waiting = format_size(samples["garbage"].max())
        yield Notice("garbage", f"Up to {waiting} of garbage waits for the collector.")


def _why_level(case: Case, trends: list[Trend], tolerated: Leak | None) -> str:
    if tolerated:
        return f"Memory grows by {format_size(tolerated.bytes_per_hour)}/h, within the tolerance."
    if case.manifest.caches:
        return "With the declared caches emptied, nothing else grows."
    start = max(trend.plateau.start for trend in trends if trend.plateau)
    since = case.since(case.evidence.history.iloc[start])
    drift = ", apart from what Playwright and the browser drift by" if case.manifest.drift else ""
    return f"{case.how_read}, memory and handles were level for {since}{drift}."


def judge_level(case: Case, tolerated: Leak | None = None) -> Memory:
    trends = [trend for trend in case.evidence.trends.values() if not trend.leaks]
    if doubts := tuple(dict.fromkeys(filter(None, (_why_not_level(case, t) for t in trends)))):
        return Memory(Verdict.INCONCLUSIVE, doubts, growing=True)
    resolution, outside = _resolutions(case, tolerated)
    watched = _watched_enough(
        case, [t for t in trends if t.plateau], 0 if tolerated else resolution
    )
    doubt = (
        work.never_ran(case.manifest) or case.too_short or _too_coarse(case, resolution, outside)
    )
    if not (doubt or watched or case.ran_its_course or case.manifest.ending == Ending.DECIDED):
        doubt = "Memory was level, but the run ended too soon to rule out a slow leak."
    if doubt:
        return Memory(Verdict.INCONCLUSIVE, (doubt,))
    cache = None if tolerated else retention.find_cache(case)
    explicit = case.profile.gates.max_leak and resolution
    return Memory(
        Verdict.CACHE if cache else Verdict.STABLE,
        (_why_level(case, trends, tolerated),),
        cache=cache,
        tolerated=tolerated,
        resolution=resolution if explicit else max(FINEST_RESOLUTION, resolution),
        rss_resolution=max(FINEST_RESOLUTION, resolution, outside),
        conclusive=watched,
        notices=tuple(_allocator_notices(case.samples)),
    )
