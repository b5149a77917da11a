"""The verdict on one life: a sharp floor is judged as settled readings are, a noisy one by fit."""

from dataclasses import replace

import numpy as np

from leakcheck.analysis import shape
from leakcheck.analysis.case import LEAST_WATCH_SECONDS
from leakcheck.analysis.fit import Series, Slope
from leakcheck.analysis.gauges import LEAST_READINGS
from leakcheck.analysis.level import SUSPICIOUS_CREEP, SUSPICIOUS_OVER_NOISE
from leakcheck.analysis.rate import rate
from leakcheck.analysis.raw.floors import Life
from leakcheck.analysis.raw.level import GAUGE, Judged, judge_few, judge_level
from leakcheck.analysis.raw.terms import Explainer, Model, Term
from leakcheck.model.findings import Verdict
from leakcheck.model.units import format_size

LEAST_TO_FIT = 12  # readings: a warm-up, a step and a line, with as many again for the noise
CLOSE_CALL = 4.0  # in deviance: growth that misses its price by less does not pass
LOAD_ONLY_ROSE, LOAD_MOSTLY_ROSE = 0.97, 0.8  # its correlation with time
SMOOTH = 30.0  # times its residual, that a curve has to rise to overrule the floor's own shape
LAST_PART = 1 - 1 / shape.BLOCKS


def _leak(life: Life, found: Slope, since: int, line: Series, how: str) -> Judged:
    reason = f"The floor rose {format_size(line[-1] - line[since])}, {how}."
    return Judged(life, Verdict.LEAK, reason, found, since, line, kept=line[-1] - line[0])


def _sharp_leak(life: Life) -> Judged | None:
    time = life.time - life.time[0]
    rise = shape.find_rise(time, time, life.floor, GAUGE.least_leak, LEAST_READINGS)
    if not (rise and rise.steady):
        return None
    x, y = time[rise.start :], life.floor[rise.start :]
    # Noise alone lifts a floor at its end.
    if y[-1] - y[shape.index_at(x, LAST_PART) :].min() <= SUSPICIOUS_OVER_NOISE * rise.noise:
        return None
    found = rate(x, y)
    if 2 * found.low * np.ptp(x) < max(GAUGE.least_leak, shape.RISE_OVER_NOISE * rise.noise):
        return None  # most of it is one step
    line = y.mean() + found.rate * (time - x.mean())
    return _leak(life, found, rise.start, line, "all along and without slowing")


def _keeps_its_pace(life: Life, growing: Model) -> bool:
    """A line can stand in for a warm-up's tail, and then the last half does not follow it."""
    late = slice(shape.index_at(life.time, shape.WARM_UP_ENDS[-1]), None)
    x = life.time[late] - life.time[0]
    missed, claimed = (
        np.polyfit(x, y[late], 1)[0]
        for y in (growing.fitted - life.floor, growing.parts[Term.GROWTH])
    )
    return bool(missed < claimed / 2 or not growing.parts[Term.BEND].any())


def _outgrows_the_load(life: Life, growing: Model) -> bool:
    """A line and a cycle fit a growing load's memory better than that load's own noisy count."""
    if life.load is None:
        return True
    x, growth = (life.time - life.time[0]) / life.span, growing.parts[Term.GROWTH]
    rest = life.floor - growing.parts[Term.BEND] - growing.parts[Term.STEP]
    design = np.column_stack([x, np.ones_like(x), life.load])
    beyond, claimed = np.linalg.lstsq(design, np.column_stack([rest, growth]), rcond=None)[0][0]
    return bool(beyond > claimed / 2)


def _judge_by_fit(life: Life, bounded: Model, growing: Model, ramp: float) -> Judged:
    lead, growth = bounded.score - growing.score, growing.parts[Term.GROWTH]
    start = shape.index_at(life.time, shape.WARM_UP_ENDS[0])
    lasting = growth + growing.parts[Term.BEND] + growing.parts[Term.STEP]
    amount = growth[-1] - growth[start]
    enough, stays = amount >= GAUGE.least_leak, lasting[-1] - lasting[start] > amount / 2
    climbs = stays and amount >= SUSPICIOUS_CREEP * GAUGE.least_leak
    early = growing.growth_from <= shape.index_at(life.time, LAST_PART)
    steady = stays and early and _keeps_its_pace(life, growing)
    outgrows = _outgrows_the_load(life, growing)
    if lead > 0 and enough and steady and outgrows and ramp < LOAD_ONLY_ROSE:
        found = Slope(*(each / life.span for each in growing.growth))
        leak = _leak(life, found, growing.growth_from, growth, "clear of its noise and not slowing")
        return replace(leak, fitted=growing.fitted)
    first, *_, last = (part.mean() for part in np.array_split(life.floor, shape.BLOCKS))
    doubt = None
    with_the_load = ramp >= LOAD_MOSTLY_ROSE or (lead > 0 and not outgrows)
    if with_the_load and last - first >= GAUGE.least_leak + bounded.noise:
        doubt = "Memory rose with a load that never came down, as a leak and saturation both would."
    elif climbs and lead > -CLOSE_CALL * enough:
        doubt = (
            f"The floor may be rising, by {format_size(amount)}: too little or too late to tell."
        )
    elif lead > 0 and enough:
        doubt = "The floor rose steadily and fell back, too few times to show a saw."
    return judge_level(life, bounded if climbs or lead < 0 else growing, doubt)


def judge_life(life: Life, surcharge: float) -> Judged:
    if len(life.time) < LEAST_READINGS or (life.clocked and life.span < LEAST_WATCH_SECONDS):
        short = "It is too short to tell warm-up from growth."
        return Judged(life, Verdict.INCONCLUSIVE, short, brief=True)
    ramp = 0.0
    if life.load is not None and np.ptp(life.load):
        ramp = float(np.corrcoef(life.time, life.load)[0, 1])
    sharp = _sharp_leak(life) if ramp < LOAD_MOSTLY_ROSE else None
    if len(life.time) < LEAST_TO_FIT:
        return sharp or judge_few(life)
    bounded, growing = Explainer(life, surcharge).models()
    # Stairs suit neither fit, so the floor's own shape decides, unless a smooth curve suits it.
    smooth = np.ptp(bounded.parts[Term.STEP]) + SMOOTH * bounded.noise < np.ptp(life.floor)
    if sharp and not (smooth and bounded.score < growing.score - CLOSE_CALL):
        return sharp
    return _judge_by_fit(life, bounded, growing, ramp)
