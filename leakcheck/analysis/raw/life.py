"""The verdict on one life: a sharp floor is judged as settled readings are, a noisy one by fit."""

from dataclasses import dataclass, field, replace

import numpy as np

from leakcheck.analysis import shape
from leakcheck.analysis.case import LEAST_WATCH_SECONDS
from leakcheck.analysis.fit import Series, Slope
from leakcheck.analysis.gauges import BY_COLUMN, LEAST_READINGS, TAIL_SHARE
from leakcheck.analysis.level import SUSPICIOUS_CREEP
from leakcheck.analysis.rate import rate
from leakcheck.analysis.raw.floors import Life
from leakcheck.analysis.raw.terms import Explainer, Model, Term
from leakcheck.analysis.retention import MATERIAL, ORDINARY_SWING
from leakcheck.model.findings import Verdict
from leakcheck.model.units import format_size

GAUGE = BY_COLUMN["uncounted"]  # with no counter, that is all of the memory
LEAST_TO_FIT = 12  # readings: a warm-up, a step and a line, with as many again for the noise
CLOSE_CALL = 4.0  # in deviance: growth that misses its price by less does not pass
COARSEST = 0.5  # of the memory: a pass that could hide more over its length says nothing
LOAD_ONLY_ROSE, LOAD_MOSTLY_ROSE = 0.97, 0.8  # its correlation with time
SMOOTH = 30.0  # times its residual, that a curve has to rise
CLEAR = 3.0  # times the noise, for a cache or a swing to count
AFTER_A_STEP = 4  # readings, to show that it was one


@dataclass(frozen=True, eq=False)
class Judged:
    life: Life
    verdict: Verdict
    reason: str
    rate: Slope = field(default=Slope(0, 0, 0))  # bytes for each unit of time
    since: int = 0  # the reading from which it leaks
    fitted: Series | None = None
    kept: float = 0.0  # above the first reading, for good
    follows_load: float = 0.0
    brief: bool = False  # too short to say anything


def _leak(life: Life, found: Slope, since: int, fitted: Series, how: str) -> Judged:
    amount = fitted[-1] - fitted[since]
    reason = f"The floor rose {format_size(amount)}, {how}."
    return Judged(life, Verdict.LEAK, reason, found, since, fitted, kept=fitted[-1] - fitted[0])


def _sharp_leak(life: Life) -> Judged | None:
    time, floor = life.time - life.time[0], life.floor
    rise = shape.find_rise(time, time, floor, GAUGE.least_leak, LEAST_READINGS)
    if not (rise and rise.steady):
        return None
    late = shape.floor_of(floor)[shape.index_at(time[rise.start :], 1 - 1 / shape.BLOCKS) :]
    if late[-1] - late[rise.start] <= 2 * rise.noise:  # noise alone lifts a floor at its end
        return None
    found, after = rate(time[rise.start :], floor[rise.start :]), slice(rise.start, None)
    if (
        found.low * np.ptp(time[after])
        < max(GAUGE.least_leak, shape.RISE_OVER_NOISE * rise.noise) / 2
    ):
        return None  # most of it is one step
    line = floor[after].mean() + found.rate * (time - time[after].mean())
    return _leak(life, found, rise.start, line, "all along and without slowing")


def _why_no_plateau(life: Life, model: Model) -> str | None:
    time, bend = life.time, model.parts[Term.BEND]
    rest = life.floor - model.parts[Term.CYCLE] - model.parts[Term.LOAD]
    if rises := [step for step in model.steps if step[1] > GAUGE.leeway]:
        at, size = rises[-1]
        if at > len(time) - AFTER_A_STEP:
            return f"The floor rose {format_size(size)} at the very end."
        rest[at:] -= size  # one is a one-off
    leeway = max(GAUGE.leeway, TAIL_SHARE * np.ptp(rest), model.noise)
    late, seen = shape.index_at(time, 1 - shape.PLATEAU_SHARE), shape.floor_of(rest)
    if min(bend[-1] - bend[late], seen[-1] - seen[late] + model.noise) > leeway:
        return "Growth is slowing, or ended too lately to call it a plateau."
    # The pauses of a warm-up say nothing of those to come.
    if not shape.find_plateau(time, rest - bend, leeway, 1):
        return "The floor rose in steps too few to call a leak and too late to call a plateau."
    return None


def _level(life: Life, model: Model, doubt: str | None) -> Judged:
    parts, span = model.parts, life.span
    fitted, lasting = sum(parts.values(), 0 * life.floor), parts[Term.BEND] + parts[Term.STEP]
    doubt = doubt or _why_no_plateau(life, model)
    if not doubt and model.growth.high > max(GAUGE.leeway, COARSEST * life.floor.mean()):
        doubt = f"Memory is too noisy: a rise of {format_size(model.growth.high)} could hide in it."
    if doubt:
        return Judged(life, Verdict.INCONCLUSIVE, doubt, fitted=fitted)
    kept, swing = float(min(lasting[-1] - lasting[0], life.floor.max() - life.floor[0])), 0.0
    kept *= kept > CLEAR * model.noise
    if life.load is not None and (by_load := parts[Term.LOAD]).any():
        swing = float(by_load[life.load.argmax()] - by_load[life.load.argmin()])
        swing *= swing > max(ORDINARY_SWING, CLEAR * model.noise)
    allowed = [
        words
        for kind, words in (
            (Term.BEND, "a warm-up"),
            (Term.STEP, "a step" if len(model.steps) == 1 else "steps"),
            (Term.CYCLE, "a cycle"),
            (Term.LOAD, "the load"),
        )
        if parts[kind].any()
    ]
    reason = f"The floor is level{', apart from ' * bool(allowed)}{' and '.join(allowed)}."
    verdict = Verdict.CACHE if kept >= MATERIAL else Verdict.SATURATION if swing else Verdict.STABLE
    high = max(model.growth.high, model.growth.high - model.growth.rate, GAUGE.grain) / span
    return Judged(life, verdict, reason, Slope(0, 0, high), 0, fitted, kept, swing)


def _judge_few(life: Life) -> Judged:
    """Too few readings to measure their noise pass only if they do not rise at all."""
    start = shape.index_at(life.time, shape.WARM_UP_ENDS[0])
    late, kept = life.floor[start:], float(life.floor[-1] - life.floor[0])
    if late[-2:].max() - late[:2].mean() > GAUGE.leeway or np.ptp(late) > COARSEST * late.mean():
        few = (
            f"Its {len(life.time)} readings show no steady rise, and are too few to show a plateau."
        )
        return Judged(life, Verdict.INCONCLUSIVE, few)
    hidden = Slope(0, 0, float((np.ptp(late) + GAUGE.grain) / np.ptp(life.time[start:])))
    verdict = Verdict.CACHE if kept >= MATERIAL + np.ptp(late) else Verdict.STABLE
    return Judged(life, verdict, "The floor is level.", hidden, kept=kept)


def _with_time(life: Life) -> float:
    if life.load is None or not np.ptp(life.load):
        return 0.0
    return float(np.corrcoef(life.time, life.load)[0, 1])


def judge_life(life: Life, clocked: bool, surcharge: float) -> Judged:
    readings, span, ramp = len(life.time), life.span, _with_time(life)
    if readings < LEAST_READINGS or (clocked and span < LEAST_WATCH_SECONDS):
        return Judged(
            life, Verdict.INCONCLUSIVE, "It is too short to tell warm-up from growth.", brief=True
        )
    sharp = _sharp_leak(life) if ramp < LOAD_MOSTLY_ROSE else None
    if readings < LEAST_TO_FIT:
        return sharp or _judge_few(life)
    bounded, growing = Explainer(life, clocked, surcharge).models()
    lead, growth = bounded.score - growing.score, growing.parts[Term.GROWTH]
    # Stairs suit neither fit, so the floor's own shape decides, unless a smooth curve suits it.
    smooth = np.ptp(bounded.parts[Term.STEP]) + SMOOTH * bounded.noise < np.ptp(life.floor)
    if sharp and not (smooth and lead < -CLOSE_CALL):
        return sharp
    rose = life.floor[-readings // 4 :].mean() - life.floor[: readings // 4].mean()
    late = slice(shape.index_at(life.time, shape.WARM_UP_ENDS[0]), None)
    lasting = (growth + growing.parts[Term.BEND] + growing.parts[Term.STEP])[late]
    amount = growth[-1] - growth[late][0]
    climbs = amount >= SUSPICIOUS_CREEP * GAUGE.least_leak and lasting[-1] - lasting[0] > amount / 2
    early = growing.growth_from <= shape.index_at(life.time, 1 - 1 / shape.BLOCKS)
    if climbs and lead > 0 and early and amount >= GAUGE.least_leak and ramp < LOAD_ONLY_ROSE:
        found = Slope(*(each / span for each in growing.growth))
        fitted = sum(growing.parts.values(), 0 * growth)
        judged = _leak(
            life, found, growing.growth_from, growth, "clear of its noise and not slowing"
        )
        return replace(judged, fitted=fitted)
    doubt = None
    if ramp >= LOAD_MOSTLY_ROSE and rose >= GAUGE.least_leak + bounded.noise:
        doubt = (
            "Memory rose with the load, which never came back down: a leak and saturation look"
            " alike."
        )
    elif climbs and lead > -CLOSE_CALL * (amount >= GAUGE.least_leak):
        doubt = (
            f"The floor may be rising, by {format_size(amount)} so far: too little or too lately"
            " to be sure."
        )
    elif lead > 0 and amount >= GAUGE.least_leak:
        doubt = "The floor rose steadily and fell back, too few times to show a saw."
    return _level(life, bounded if climbs or lead < 0 else growing, doubt)
