"""The verdict on one gauge in one life."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from leakcheck.analysis.memory.growth import Growth
from leakcheck.analysis.memory.policy import (
    FALSE_ALARMS,
    FINEST_RATE,
    FULL,
    GRAINS,
    LEAST_READINGS,
    MOSTLY,
    ORDINARY_SWING,
    PAUSE,
    PLATEAU,
    SIGMAS,
    TAIL,
    Policy,
)
from leakcheck.analysis.memory.restarts import Life
from leakcheck.analysis.memory.terms import Term
from leakcheck.model.findings import Verdict
from leakcheck.model.readings import Gauge, Readings
from leakcheck.model.reasons import Reason, Why, because
from leakcheck.model.units import HOUR

EXPLAINED_BY = {Term.BEND: "warm-up", Term.STEP: "step", Term.CYCLE: "cycle", Term.LOAD: "load"}


@dataclass(frozen=True, eq=False)
class GaugeVerdict:
    life: Life
    growth: Growth | None
    verdict: Verdict  # a pass is `stable`
    reasons: tuple[Reason, ...]
    rising: bool = False  # steadily, whether or not that is called a leak
    hidden: float = 0.0  # the amount that a leak could have added over the window, and passed
    decides: bool = True
    driver: str = "unknown"  # whether a rise follows the jobs or the time
    lives: int = 1  # that were laid over each other
    restarts: bool = False

    @property
    def readings(self) -> Readings:
        return self.life.readings

    @property
    def passes(self) -> bool:
        return self.verdict == Verdict.STABLE

    def extent(self, name: str) -> float | None:
        """The window's length in `jobs` or in `time`."""
        values = getattr(self.readings, name)
        if values is None or not self.growth:
            return None
        return float(np.ptp(values[self.growth.window]))

    @property
    def kept(self) -> float:
        """What was added to the first reading, and has not come back since."""
        values, growth = self.readings.values, self.growth
        if not growth:
            return 0.0
        late = growth.floor[growth.exposure >= growth.exposure[-1] - TAIL * growth.span]
        swing = np.ptp(growth.parts[Term.CYCLE]) + np.ptp(growth.parts[Term.LOAD])
        kept = float(late.min() - values[0])
        return kept if kept > swing + SIGMAS * growth.scatter else 0.0


def _allowed(judged: GaugeVerdict, policy: Policy) -> float:
    """What `--max-leak`, or a known leak's rate, comes to over the window."""
    readings, limit = judged.readings, policy.limit_on(judged.readings.gauge)
    if not limit or (policy.at_limit and limit is policy.max_leak):
        return -math.inf
    per_job = limit.per == "job"
    extent = judged.extent("jobs" if per_job else "time") or 0
    return limit.bytes * extent / (1 if per_job else HOUR) / readings.copies


def _why_no_plateau(growth: Growth, leeway: float) -> Reason | None:
    if min(growth.lately(Term.BEND), growth.lately(Term.BEND, Term.RATE)) > leeway + growth.noise:
        return because(Why.SLOWING)
    at = np.flatnonzero(growth.steps > leeway)
    places = growth.exposure[at]
    if len(at) and growth.exposure[-1] - places[-1] < TAIL * growth.span:
        return because(Why.STEP_AT_THE_END, amount=growth.steps[at[-1]])
    if len(at) > 1 and growth.exposure[-1] - places[-1] < PAUSE * np.diff(places).max():
        return because(Why.FEW_STAIRS, amount=growth.steps[at].sum())
    return None


def _why_no_leak(growth: Growth) -> Reason | None:
    """A steady rise has to be most of what the floor did lately, and has to stay."""
    bent, steady = growth.lately(Term.BEND), growth.lately(Term.RATE)
    if abs(bent) > MOSTLY * steady:
        return because(Why.SLOWING if bent > 0 else Why.BEGAN_LATE)
    # A late fall by about what had been gained may be the first tooth of a saw.
    whole = growth.exposure[-1] - growth.origin
    fell = -growth.steps[growth.exposure > growth.origin + PLATEAU * whole].clip(max=0).sum()
    if MOSTLY * growth.amount < fell < (1 + TAIL) * growth.amount * whole / growth.span:
        return because(Why.GAVE_BACK)
    return None


def _why_no_pass(growth: Growth, gauge: Gauge, tolerance: float, leeway: float) -> Reason | None:
    if growth.interval[0] > tolerance:
        return because(Why.MAY_BE_RISING, amount=growth.amount)
    if unlevel := _why_no_plateau(growth, leeway):
        return unlevel
    # What did rise has to be put down to something bounded, so no leak may fit it as well.
    ends = max(1, len(growth.floor) // LEAST_READINGS)
    rose = growth.floor[-ends:].mean() - growth.floor[:ends].mean()
    if leeway + SIGMAS * growth.scatter < rose < growth.highest - tolerance:
        with_load = growth.parts[Term.LOAD].any()
        return because(Why.ROSE_WITH_THE_LOAD if with_load else Why.MAY_BE_RISING, amount=rose)
    return None


def decide(life: Life, growth: Growth | None, policy: Policy) -> GaugeVerdict:
    """A leak has its rate's lower bound over the tolerance, and a pass a plateau within it."""
    readings, gauge = life.readings, life.readings.gauge

    def doubt(*reasons: Reason, rising: bool = True) -> GaugeVerdict:
        named = (Reason(each.why, each.values | {"gauge": gauge}) for each in reasons)
        return GaugeVerdict(life, growth, Verdict.INCONCLUSIVE, tuple(named), rising)

    if not growth:
        return doubt(because(Why.TOO_FEW_READINGS, count=len(life.floor)), rising=False)
    extent = {"jobs": doubt().extent("jobs"), "seconds": doubt().extent("time")}
    allowed, room = _allowed(doubt(), policy), gauge.room * float(growth.floor.mean())
    excuses = [0.0] if readings.excused is None else readings.excused[growth.window]
    excused = float(excuses[-1] - np.min(excuses)) * (1 + TAIL)
    slight = 0 if policy.max_leak else min(FINEST_RATE * (extent["jobs"] or 0), gauge.leeway)
    # A saw's trough falls between two readings.
    between = float(np.median(np.abs(np.diff(readings.values)))) * life.is_a_saw
    tolerance = max(gauge.tolerance, slight, between) + excused
    low, high = growth.interval

    sigmas = -NormalDist().inv_cdf(FALSE_ALARMS / policy.tests)
    if growth.amount > tolerance and growth.exceeds(excused + gauge.tolerance / GRAINS, sigmas):
        rise = because(Why.STEADY_RISE, gauge=gauge, amount=growth.amount, **extent)
        if unsteady := _why_no_leak(growth):
            return doubt(unsteady)
        if high + room < allowed:
            return GaugeVerdict(life, growth, Verdict.STABLE, (because(Why.TOLERATED),), True, high)
        if low < allowed:
            return doubt(rise, because(Why.ACROSS_THE_TOLERANCE))
        return GaugeVerdict(life, growth, Verdict.LEAK, (rise,), rising=True)

    leeway = max(gauge.leeway, FULL * (growth.floor[-1] - readings.values[0])) + excused
    leeway += between
    if unproved := _why_no_pass(growth, gauge, max(tolerance, allowed - (high - low)), leeway):
        return doubt(unproved)
    hidden = max(growth.highest, growth.amount - low, excused)
    if gauge.resource == "memory" and gauge.in_use:
        if hidden - excused > max(leeway, MOSTLY * growth.floor.mean(), ORDINARY_SWING):
            return doubt(because(Why.TOO_NOISY, amount=hidden), rising=False)
        if policy.max_leak and 0 < allowed <= hidden + room:
            rate = policy.max_leak.bytes * (hidden + room) / allowed
            return doubt(because(Why.TOO_COARSE, rate=rate, per=policy.max_leak.per), rising=False)
    # With no limit from the user, the resolution is what would have had to be added to fail.
    hidden = (
        hidden
        if policy.max_leak and allowed > 0
        else max(hidden, tolerance - low, growth.lately(Term.BEND))
    )
    apart = [name for kind, name in EXPLAINED_BY.items() if np.ptp(growth.parts[kind]) > leeway]
    level = because(Why.LEVEL, apart=apart, **extent)
    return GaugeVerdict(life, growth, Verdict.STABLE, (level,), hidden=hidden + room)
