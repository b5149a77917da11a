"""How fast a floor rises: floor = bounded terms + rate x exposure + correlated noise."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.signal import lfilter
lazy from statsmodels.regression.linear_model import OLS

from leakcheck.analysis.memory.policy import (
    GRAINS,
    LEAST_READINGS,
    LOW_SHARE,
    MOSTLY,
    PAUSE,
    PLATEAU,
    SHARPER,
    SIGMAS,
    STAIR_SHARE,
    STAIRS,
    SUDDEN,
    WARM_UPS,
)
from leakcheck.analysis.memory.restarts import Life
from leakcheck.analysis.memory.terms import Explanations, Search, Term, candidates
from leakcheck.model.readings import Floats, Indices

LAGS = np.append(0, np.geomspace(1 / 2000, 1 / 25, 8))  # of a life, by which memory trails the load


@dataclass(frozen=True)
class Growth:
    """Amounts are over the window: the part of the life after its warm-up."""

    window: Indices  # its readings
    exposure: Floats
    floor: Floats
    parts: dict[Term, Floats]  # what each kind of term adds at each reading
    amount: float  # of the steady rise
    interval: tuple[float, float]  # 95%
    plausible: Explanations | None  # None where the floor is flat, or its stairs are the proof
    noise: float
    late_noise: float  # in the last part alone
    steps: Floats  # the size of the one-off step that comes with each reading
    origin: float  # the exposure at the life's start

    @property
    def span(self) -> float:
        return float(np.ptp(self.exposure))

    @property
    def fitted(self) -> Floats:
        return np.asarray(np.sum(list(self.parts.values()), axis=0))

    @property
    def roughness(self) -> float:
        """How far the floor's changes are from those of a line alone."""
        return float(np.abs(np.diff(self.floor - self.parts[Term.RATE])).mean())

    @property
    def scatter(self) -> float:
        return float(np.std(self.floor - self.fitted))

    def exceeds(self, amount: float, sigmas: float) -> bool:
        """Whether no model with only that much of a steady rise explains the floor."""
        ruled_out = not self.plausible or self.plausible.deviance(amount) > sigmas**2
        return ruled_out and self.interval[0] > amount

    @property
    def highest(self) -> float:
        return self.plausible.highest(SIGMAS**2) if self.plausible else self.interval[1]

    def lately(self, *kinds: Term) -> float:
        """What those terms add over the last part, which has to be a plateau."""
        added = np.sum([self.parts[kind] for kind in kinds], axis=0)
        whole = self.exposure[-1] - self.origin
        return float(
            added[-1] - np.interp(self.exposure[-1] - PLATEAU * whole, self.exposure, added)
        )


def statsmodels() -> Any:
    """It is slow to import, so a run does that while the first jobs go."""
    return OLS


def _stairs(x: Floats, floor: Floats, tolerance: float) -> tuple[Floats, float, float] | None:
    """Steps that keep their pace, as a doubling table's do: their sum, their rate and its error."""
    gaps = np.diff(x)
    # Where the floor never falls, even its usual rise is no noise.
    usual = LOW_SHARE if np.diff(floor).min() >= 0 else MOSTLY
    jumps = np.diff(floor) - np.quantile(np.diff(floor)[gaps > 0] / gaps[gaps > 0], usual) * gaps
    least = max(SUDDEN * float(np.quantile(np.abs(jumps), usual)), tolerance)
    least = max(least, STAIR_SHARE * jumps[len(jumps) // 2 :].max())
    at = np.flatnonzero(jumps > least)
    if len(at) < STAIRS:
        return None
    for first in range(len(at) - STAIRS + 1):  # the earliest may be warm-up
        sizes, places = jumps[at[first:]], (x[at[first:]] + x[at[first:] + 1]) / 2
        pauses, middles = np.diff(places).clip(1e-9), np.diff(sizes.cumsum() - sizes / 2)
        rate, half = middles.sum() / np.ptp(places), len(pauses) // 2
        error = np.sqrt(((middles - rate * pauses) ** 2).sum()) / np.ptp(places)
        late = middles[half:].sum() / pauses[half:].sum()
        if (
            np.ptp(places) > MOSTLY * (places[-1] - x[0])
            and x[-1] - places[-1] < PAUSE * pauses.max()
            and -jumps[at[first] :].min() < least
            and min(rate, late) > max(SIGMAS * error, MOSTLY * middles[0] / pauses[0])
        ):
            return np.append(0, np.where(jumps > least, jumps, 0).cumsum()), rate, error
    return None


def _loads(life: Life) -> Floats | None:
    """A column for each delay, and last the highest load so far."""
    if (load := life.readings.load) is None or not np.ptp(load):
        return None
    columns = [load]
    if not life.readings.settled:
        keeps = (lag * len(load) / (1 + lag * len(load)) for lag in LAGS)
        columns = [lfilter([1 - k], [1, -k], load, zi=[k * load[0]])[0] for k in keeps]
    return np.asarray(
        np.column_stack([*columns, np.maximum.accumulate(load)])[life.floor] / load.max()
    )


def _fit(life: Life, x: Floats, floor: Floats, loads: Floats | None, start: int) -> Growth:
    window, origin, x, floor = life.floor[start:], x[0], x[start:], floor[start:]
    grain, nothing = life.readings.gauge.tolerance / GRAINS, np.zeros(len(x))
    if np.ptp(floor) <= grain:
        parts = dict.fromkeys(Term, nothing) | {Term.LEVEL: floor}
        return Growth(window, x, floor, parts, 0, (-grain, grain), None, 0, 0, nothing, origin)
    time = None if life.readings.time is None else life.readings.time[window]
    place, loads = (x - x[0]) / np.ptp(x), None if loads is None else loads[start:]
    found = candidates(place, floor, time, loads)
    search = Search(list(found), floor, grain / SIGMAS)
    # A floor that never falls is a sum of events, and their number is a random walk.
    wanders = bool(np.diff(floor).min() > -grain)
    plausible, whiten = search.around(chosen := search.choose(), wanders)
    kinds, columns = search.kinds[chosen], search.columns[:, chosen]
    fit = statsmodels()(whiten @ (floor - floor[0]), whiten @ columns, hasconst=True).fit()
    parts = {kind: columns[:, kinds == kind] @ fit.params[kinds == kind] for kind in Term}
    parts[Term.LEVEL] += floor[0]
    low, high = fit.conf_int()[Term.RATE]
    lately = slice(-max(LEAST_READINGS, int(PLATEAU * len(x))), None)
    noise, late = (max(grain, float(np.std(each))) for each in (fit.resid, fit.resid[lately]))
    steps = np.diff(parts[Term.STEP], prepend=0)
    return Growth(
        window,
        x,
        floor,
        parts,
        fit.params[Term.RATE],
        (low, high),
        plausible,
        noise,
        late,
        steps,
        origin,
    )


def estimate(life: Life, exposure: Floats) -> Growth | None:
    """From the longest window that is not much noisier than its own end. None for too few."""
    x, floor = exposure[life.floor], life.readings.values[life.floor]
    if len(x) < STAIRS - 1 or not np.ptp(x):
        return None
    stairs, loads = _stairs(x, floor, life.readings.gauge.tolerance), _loads(life)
    starts = np.searchsorted(x, x[0] + np.array(WARM_UPS) * np.ptp(x), side="right") - 1
    starts = np.minimum(starts, max(len(x) > STAIRS, len(x) - LEAST_READINGS))
    best = None
    for start in np.unique(starts.clip(int(len(x) > STAIRS))):
        if np.ptp(x[start:]) and (not best or best.noise > SHARPER * best.late_noise):
            best = _fit(life, x, floor - stairs[0] if stairs else floor, loads, start)
    if not best:
        return None
    if not stairs:
        return best
    added, error, raised = (
        stairs[1] * best.span,
        stairs[2] * best.span,
        stairs[0][-len(best.floor) :],
    )
    line = added * (best.exposure - best.exposure[0]) / best.span
    return replace(
        best,
        floor=best.floor + raised,
        parts=best.parts
        | {
            Term.RATE: best.parts[Term.RATE] + line,
            Term.LEVEL: best.parts[Term.LEVEL] + (raised - line).mean(),
        },
        amount=best.amount + added,
        interval=(best.interval[0] + added - 2 * error, best.interval[1] + added + 2 * error),
        plausible=None,
    )
