"""The verdict on a floor that keeps rising: a leak, unless something still speaks for it."""

import numpy as np

from leakcheck.analysis import leak
from leakcheck.analysis.case import FINEST_RESOLUTION, Case
from leakcheck.analysis.gauges import Trend, column
from leakcheck.analysis.level import judge_level
from leakcheck.analysis.lives import RecycledLeak
from leakcheck.model.findings import Leak, Memory, Verdict
from leakcheck.model.records import Phase
from leakcheck.model.units import KIB, MIB, LeakRate, format_size

# A fall is telling from this share of the rise. In a rest a leak gives back nothing at all, and
# entries made at a lower load give back little.
FALL, FALL_IN_A_REST, REST_SECONDS = 0.2, 0.003, 1.0
TO_RECUR = 2.2  # times as long as it took to happen once
RECYCLED_SECONDS = 10.0  # of soak: each life is a horizon of its own, so less is needed
RECYCLED_LIVES = 6
SHARP = 0.9  # of the rate, at the low end of its interval
SOAK_READINGS = 8  # so that its last three quarters can be judged
# A rise under the finest resolution passes up to this amount, unless it may follow the clock.
SLIGHT = {"jobs": MIB, "unknown": 32 * KIB, "time": 0}


def is_under(limit: LeakRate, found: Leak, per_job: float) -> bool:
    per_hour = per_job * found.bytes_per_hour / found.bytes_per_job
    return (per_job if limit.per == "job" else per_hour) < limit.bytes


def doubt_from_limits(
    found: Leak, growth: float, limit: LeakRate | None, bound: float | None
) -> str | None:
    """What the user allows may yet cover a leak that is not plainly tolerated."""
    if limit and is_under(limit, found, found.interval[0]):
        return "Its interval lies on both sides of --max-leak."
    if bound and growth <= bound:
        return f"It is still under the documented bound of {format_size(bound)}."
    return None


def _may_yet_come_back(case: Case, trend: Trend, amount: float) -> bool:
    """Memory that was once given back may be a flush or an expiry, so it gets time to recur."""
    history = case.evidence.history
    falls, times = -np.diff(column(history, trend.gauge.column)), column(history, "time")
    rested = np.diff(times) - column(history, "seconds")[1:] >= REST_SECONDS
    telling = falls > np.maximum(trend.gauge.grain, amount * np.where(rested, FALL_IN_A_REST, FALL))
    return bool(telling.any() and times[-1] < TO_RECUR * times[1:][telling][0])


def _may_be_the_steps(case: Case, found: Leak) -> bool:
    """Memory rises with the load too, though not in a sharp line, so the soak has to show it."""
    soaked = (case.samples["phase"] == Phase.SOAK).sum()
    sharp = found.interval[0] > SHARP * found.bytes_per_job
    return (
        0 < soaked < SOAK_READINGS
        and not sharp
        and leak.held_growth(case.samples) < leak.MUCH_MEMORY
    )


def _explain(case: Case, trend: Trend, found: Leak) -> list[str]:
    assert trend.rise
    first, last = case.evidence.window.iloc[trend.rise.start], case.samples.iloc[-1]
    reasons = [
        f"{case.how_read}, {trend.gauge.title} rose {trend.gauge.amount(trend.rise.amount)}"
        f" over {case.since(first)}, all along and without slowing."
    ]
    if trend.saw:
        reasons.append("A saw lies on top of it, whose tops and bottoms climb alike.")
    if found.driver == "time":
        reasons.append("It follows the clock, not the jobs: look for a timer or a thread.")
    if case.manifest.exact and found.gauge in ("uncounted", "rss", "virtual"):
        reasons.append(
            "Live bytes stayed level, so it is raw mmap, another allocator, a child process"
            " or fragmentation."
        )
    reasons += [
        f"Open {name} went from {first[name]} to {last[name]}."
        for name in ("browsers", "contexts", "pages")
        if last[name] > first[name]
    ]
    if case.manifest.caches:
        reasons.append("It goes on with the declared caches emptied.")
    return reasons


def _decide(case: Case, found: Leak, reasons: list[str], amount: float, watched: bool) -> Memory:
    limit, bound = case.profile.gates.max_leak, case.profile.cache_bound
    growth, doubt = leak.held_growth(case.samples), None
    if found.resource == "memory" and found.bytes_per_job and not case.at_limit:
        high = found.interval[1]
        slight = high < FINEST_RESOLUTION and amount < SLIGHT[found.driver]
        if is_under(limit, found, high) if limit else slight:
            return judge_level(case, tolerated=found)
        doubt = doubt_from_limits(found, growth, limit, None if case.manifest.caches else bound)
    if not case.at_limit and growth < leak.MUCH_MEMORY:
        doubt = doubt or case.too_short
    watched = watched or case.at_limit
    if not (doubt or watched or case.ran_its_course):
        doubt = "The run ended before a cache would have had time to fill."
    if doubt:
        return Memory(Verdict.INCONCLUSIVE, (*reasons, doubt), growing=True)
    conclusive = watched and case.ran_as_long_as_asked
    return Memory(Verdict.LEAK, tuple(reasons), leak=found, conclusive=conclusive, growing=True)


def judge_rise(case: Case, leaking: list[Trend]) -> Memory:
    """Each gauge is judged apart, so that a tolerated leak in one hides none in another."""
    tolerated = None
    for start in range(len(leaking)):
        memory = _judge_from(case, leaking[start:])
        if memory.leak or memory.growing:
            return memory
        tolerated = tolerated or memory
    assert tolerated
    return tolerated


def _judge_from(case: Case, leaking: list[Trend]) -> Memory:
    if not case.samples["settled"].iloc[-1]:
        reason = "Memory rose under load, and was still draining when the budget ended."
        return Memory(Verdict.INCONCLUSIVE, (reason,))
    found, rise = leak.measure(case.evidence, leaking, case.manifest.limits), leaking[0].rise
    assert rise
    watched = rise.above_noise and leak.horizon_reached(
        case.samples, found, case.manifest.collected
    )
    watched = watched and not _may_be_the_steps(case, found)
    watched = watched and not _may_yet_come_back(case, leaking[0], rise.amount)
    return _decide(case, found, _explain(case, leaking[0], found), rise.amount, watched)


def judge_recycled(case: Case, recycled: RecycledLeak) -> Memory:
    gauge, window = recycled.gauge, case.evidence.window
    reason = (
        f"Workers restart, which hides the growth. In each of {recycled.lives} lives,"
        f" {gauge.title} rose about {gauge.amount(recycled.per_life)}, up to the restart."
    )
    soaked = window["time"].iloc[-1] - window["time"].iloc[0]
    many = recycled.lives >= RECYCLED_LIVES
    watched = soaked >= (RECYCLED_SECONDS if many else leak.HORIZON_SECONDS)
    found = leak.measure_recycled(recycled, window)
    return _decide(case, found, [reason], recycled.per_life, watched)
