"""The verdict on one series of readings from those on its lives, and on several from each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leakcheck.analysis.memory.growth import estimate
from leakcheck.analysis.memory.policy import (
    LEAST_READINGS,
    LEAST_SECONDS,
    MOST_LIVES,
    MOSTLY,
    SHARPER,
    SPILL,
    STAIRS,
    SUDDEN,
    TAIL,
    WARM_UPS,
    Policy,
)
from leakcheck.analysis.memory.restarts import Life, cut, life_of, split
from leakcheck.analysis.memory.verdict import GaugeVerdict, decide
from leakcheck.model.findings import Verdict
from leakcheck.model.readings import Falls, Floats, Readings
from leakcheck.model.reasons import Reason, Why, because

AGES = np.linspace(0, 1, 2 * LEAST_READINGS)


def in_doubt(judged: GaugeVerdict, *reasons: Reason, decides: bool = True) -> GaugeVerdict:
    return replace(judged, verdict=Verdict.INCONCLUSIVE, reasons=reasons, decides=decides)


def worst(verdicts: Sequence[GaugeVerdict]) -> GaugeVerdict:
    """Of equals, the one with the longest evidence."""
    return min(verdicts, key=lambda v: (not v.decides, v.verdict.rank, -np.ptp(v.readings.clock)))


def _is_brief(readings: Readings, policy: Policy) -> Reason | None:
    if (
        readings.time is not None
        and readings.jobs is None
        and np.ptp(readings.time) < LEAST_SECONDS
    ):
        return because(Why.TOO_SHORT, seconds=np.ptp(readings.time))
    few = len(readings) < (STAIRS if policy.at_limit else LEAST_READINGS)
    return because(Why.TOO_FEW_READINGS, count=len(readings)) if few else None


def _by_the_better_clock(life: Life, policy: Policy) -> GaugeVerdict:
    """A leak follows the work or the clock, and the one that leaves less noise says which."""
    readings = life.readings
    if brief := _is_brief(readings, policy):
        return GaugeVerdict(life, None, Verdict.INCONCLUSIVE, (brief,), decides=False)
    growth = estimate(life, exposure := readings.exposure)
    judged = decide(life, growth, policy)
    if not growth or readings.time is None or exposure is readings.time:
        return judged
    if not judged.rising:
        # What rose with a load that only climbed may have risen with the clock.
        if judged.passes and judged.kept and not readings.settled:
            return worst([judged, decide(life, estimate(life, readings.time), policy)])
        return judged
    timed = estimate(life, readings.time)
    if timed and SHARPER * timed.roughness < growth.roughness:
        by_time = decide(life, timed, policy)
        if by_time.rising:
            return replace(by_time, driver="time")
    clearly = timed and SHARPER * growth.roughness < timed.roughness
    return replace(judged, driver="jobs" if clearly else "unknown")


def _while_busy(readings: Readings) -> Readings | None:
    """A leak stops when the work does. A process that is busy only briefly was starting."""
    if readings.cpu is None or readings.exposure is not readings.clock or not readings.cpu.any():
        return None
    busy = np.flatnonzero(readings.cpu > SPILL * np.quantile(readings.cpu, 1 - TAIL))
    last = int(busy[-1 - int(SPILL**2 * len(busy))])
    share = (readings.clock[last] - readings.clock[0]) / np.ptp(readings.clock)
    came_back = readings.values[-1] < (readings.values[0] + readings.values[last]) / 2
    return (
        readings.take(slice(last + 1)) if MOSTLY**2 < share < 1 - TAIL and not came_back else None
    )


def _before_a_sparse_end(readings: Readings) -> Readings | None:
    spacing, few = np.diff(readings.clock), LEAST_READINGS - 1
    sparse = spacing[-few:].mean() > SUDDEN * SHARPER * np.median(spacing)
    return readings.take(slice(-few)) if sparse and not readings.settled else None


def _judge_life(life: Life, policy: Policy) -> GaugeVerdict:
    judged, readings = _by_the_better_clock(life, policy), life.readings
    if (
        judged.verdict != Verdict.LEAK
        and judged.decides
        and (dense := _before_a_sparse_end(readings))
    ):
        judged = worst([judged, _by_the_better_clock(life_of(dense), policy)])
    if judged.passes and judged.kept:
        if (busy := _while_busy(readings)) and _judge_life(life_of(busy), policy).rising:
            return in_doubt(judged, because(Why.LEVEL_WHEN_IDLE))
        if readings.limit and readings.values[life.floor[-1]] > (1 - SPILL) * readings.limit:
            return in_doubt(judged, because(Why.LEVEL_AT_THE_LIMIT))
    if not (len(life.doubtful_falls) and judged.decides):
        return judged
    # Those falls were taken for collections. The verdict has to hold for restarts too.
    lives = cut(replace(readings, falls=Falls.COLLECTIONS), life.doubtful_falls)
    as_restarts = worst(_judge_lives(lives, policy))
    if as_restarts.passes if judged.verdict == Verdict.LEAK else as_restarts.rising:
        return in_doubt(judged, because(Why.RESTARTS_OR_COLLECTIONS))
    return as_restarts if as_restarts.passes and not judged.rising else judged


def typical_life(lives: Sequence[Readings], policy: Policy) -> GaugeVerdict | None:
    """Lives that are too short or too many to judge one by one are laid over each other by age."""
    lives = [each for each in lives if len(each) >= STAIRS - 1 and np.ptp(each.exposure)]
    if len(lives) < STAIRS - 1:
        return None

    def typical(name: str) -> Floats | None:
        if getattr(lives[0], name) is None:
            return None
        curves = np.array(
            [
                np.interp(each.exposure[0] + AGES * np.ptp(each.exposure), each.exposure, values)
                for each in lives[:: 1 + len(lives) // (MOST_LIVES * MOST_LIVES)]
                for values in [getattr(each, name)]
            ]
        )
        return np.append(curves[-1, 0], np.median(np.diff(curves), axis=0)).cumsum()

    arrays = {name: typical(name) for name in ("values", "time", "jobs", "excused")}
    overlaid = replace(lives[-1], load=None, cpu=None, life=None, **arrays)  # type: ignore[arg-type]
    life = Life(overlaid, np.arange(len(AGES)), np.array([], np.intp))
    judged = replace(decide(life, estimate(life, overlaid.exposure), policy), lives=len(lives))
    if np.median([len(each) for each in lives]) >= LEAST_READINGS:
        return judged
    return in_doubt(judged, because(Why.SHORT_LIVES, count=len(lives))) if judged.rising else None


def _grew_as_much(young: GaugeVerdict, old: GaugeVerdict) -> bool:
    """Whether a much longer life, which levelled off, once rose as far in as short a time."""
    new, known = young.readings, old.readings
    known = known.take(old.life.floor) if old.life.is_a_saw else known
    span, ages = np.ptp(new.clock), known.clock - known.clock[0]
    if span > MOSTLY * ages[-1] or new.values[young.life.floor[-1]] > known.values.max():
        return False
    since = (
        max(WARM_UPS[0] * span, new.clock[young.growth.window[0]] - new.clock[0])
        if young.growth
        else 0
    )
    rose = new.values[young.life.floor[-1]] - np.interp(new.clock[0] + since, new.clock, new.values)
    later = np.interp(ages + span - since, ages, known.values)
    return bool((later - known.values)[ages >= since].max() >= MOSTLY * rose)


def excusing_the_young(verdicts: Sequence[GaugeVerdict]) -> Iterator[GaugeVerdict]:
    """A new process sees only the warm-up, or the morning, that older ones came out of."""
    level = sorted((v for v in verdicts if v.passes), key=lambda v: -np.ptp(v.readings.clock))
    for each in verdicts:
        doubtful = each.decides and not each.passes
        old = next((v for v in level[:MOST_LIVES] if doubtful and _grew_as_much(each, v)), None)
        young = old and because(Why.YOUNG, like=old.readings.name)
        yield in_doubt(each, young, decides=False) if young else each


def _judge_lives(lives: list[Life], policy: Policy) -> list[GaugeVerdict]:
    if len(lives) == 1:
        return [_judge_life(lives[0], policy)]
    longest = sorted(lives, key=lambda life: -len(life.readings))[:MOST_LIVES]
    apart = [life for life in longest if len(life.readings) > len(AGES) or len(lives) < STAIRS]
    policy = replace(policy, tests=policy.tests * (len(apart) + 1))
    verdicts = [_judge_life(life, policy) for life in lives if any(life is a for a in apart)]
    rest = [life.readings for life in lives if not any(life is each for each in apart)]
    verdicts += filter(None, [typical_life(rest, policy)])
    return list(excusing_the_young(verdicts)) or [_judge_life(longest[0], policy)]


def judge_readings(readings: Readings, policy: Policy) -> list[GaugeVerdict]:
    """A verdict on each life, the leading one first."""
    lives = split(readings) or [life_of(readings.take(slice(1)))]
    verdicts = _judge_lives(lives, policy)
    leading = worst(verdicts)
    if len(lives) > 1:
        alike = sum(each.lives for each in verdicts if each.verdict == leading.verdict)
        lived = because(Why.IN_EVERY_LIFE, alike=alike, lives=len(lives))
        verdicts.remove(leading)
        return [replace(leading, reasons=(*leading.reasons, lived), restarts=True), *verdicts]
    return verdicts
