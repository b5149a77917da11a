"""A life with no leak in it passes only if its floor has a plateau."""

from dataclasses import dataclass, field

import numpy as np

from leakcheck.analysis import shape
from leakcheck.analysis.fit import Series, Slope
from leakcheck.analysis.gauges import BY_COLUMN, TAIL_SHARE
from leakcheck.analysis.raw.floors import Life
from leakcheck.analysis.raw.terms import Model, Term
from leakcheck.analysis.retention import MATERIAL, ORDINARY_SWING
from leakcheck.model.findings import Verdict
from leakcheck.model.units import DAY, format_size

GAUGE = BY_COLUMN["uncounted"]  # with no counter, that is all of the memory
COARSEST = 0.5  # of the memory: a pass that could hide more over its length says nothing
CLEAR = 3.0  # times the noise, for a cache or a swing to count
LONG_WEEKEND = 3 * DAY  # a leak may rest for as long as its users do
STAIRS = 3  # steps to a new height, from which they are a habit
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


def _why_no_plateau(life: Life, model: Model) -> str | None:
    time, bend = life.time, model.parts[Term.BEND]
    warm = shape.index_at(time, shape.WARM_UP_ENDS[0])
    rest = life.floor - model.parts[Term.CYCLE] - model.parts[Term.LOAD]
    if rises := [step for step in model.steps if step[1] > GAUGE.leeway]:
        at, size = rises[-1]
        if at > len(time) - AFTER_A_STEP:
            return f"The floor rose {format_size(size)} at the very end."
        rest[at:] -= size * all(other <= warm for other, _ in rises[:-1])  # one alone is a one-off
    leeway = max(GAUGE.leeway, TAIL_SHARE * np.ptp(rest), model.noise)
    weekend = LONG_WEEKEND / life.span if life.clocked and life.span >= 2 * LONG_WEEKEND else 0
    late, seen = shape.index_at(time, 1 - max(shape.PLATEAU_SHARE, weekend)), shape.floor_of(rest)
    if min(bend[-1] - bend[late], seen[-1] - seen[late] + model.noise) > leeway:
        return "Growth is slowing, or ended too lately to call it a plateau."
    # The pauses of a warm-up say nothing of those to come.
    highs = np.diff(np.maximum.accumulate(model.parts[Term.STEP][warm:])) > leeway
    stairs = highs.sum() >= STAIRS and highs[late - warm :].any()  # which no dip between excuses
    if stairs or not shape.find_plateau(time, rest - bend, leeway, 1):
        return "The floor rose in steps too few to call a leak and too late to call a plateau."
    return None


def judge_level(life: Life, model: Model, doubt: str | None) -> Judged:
    parts, span = model.parts, life.span
    fitted, lasting = model.fitted, parts[Term.BEND] + parts[Term.STEP]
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
            (Term.GROWTH, "a decline" if model.growth.rate < 0 else "a slight rise"),
        )
        if parts[kind].any()
    ]
    reason = f"The floor is level{', apart from ' * bool(allowed)}{' and '.join(allowed)}."
    verdict = Verdict.CACHE if kept >= MATERIAL else Verdict.SATURATION if swing else Verdict.STABLE
    high = max(model.growth.high, model.growth.high - model.growth.rate, GAUGE.grain) / span
    return Judged(life, verdict, reason, Slope(0, 0, high), 0, fitted, kept, swing)


def judge_few(life: Life) -> Judged:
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
