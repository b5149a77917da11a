"""Which bounded terms a floor needs beside its rate, and which rates then remain plausible.

A term has to lower the deviance by more than its price, under whichever noise suits the floor best,
from white to a random walk. The rate is always in the model, so adding a leak to the readings moves
the estimate by as much and changes nothing else.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from leakcheck.analysis.memory.policy import (
    CYCLE_PRICE,
    LOAD_PRICE,
    READINGS_PER_TERM,
    SHAPE_PRICE,
    WANDER_PRICE,
)
from leakcheck.model.readings import Floats
from leakcheck.model.units import DAY


class Term(IntEnum):
    RATE, LEVEL, LOAD, CYCLE, STEP, BEND = range(6)


# The grids that are searched: the correlation of neighbours, with a share of white noise beside it,
NOISES = [(rho, 0.0) for rho in (0.0, 0.3, 0.55, 0.75, 0.88)] + [(0.75, 0.3), (0.92, 0.3)]
WANDERING = [(0.995, white) for white in (0.0, 0.01, 0.06)]
NOISE_PRICES = np.array([0.0] * len(NOISES) + [WANDER_PRICE] * len(WANDERING))[:, None]
# and, as shares of the window, how soon a warm-up ends or a cache is full.
TIME_CONSTANTS, KNEES = np.geomspace(0.01, 0.6, 24), np.linspace(0.02, 0.92, 46)
HARMONICS = np.arange(1, 4)


@functools.lru_cache(maxsize=128)
def _whiteners(count: int) -> Floats:
    """For each noise. All have a determinant of 1, so that their squares can be compared."""
    apart = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    shapes = [(1 - white) * rho**apart + white * (apart == 0) for rho, white in NOISES + WANDERING]
    roots = np.linalg.cholesky(shapes)
    scales = np.exp(np.log(np.diagonal(roots, axis1=1, axis2=2)).mean(axis=1))
    return np.asarray(np.linalg.inv(roots) * scales[:, None, None])


def _cycle(turns: Floats) -> Floats:
    angles = 2 * np.pi * turns[:, None] * HARMONICS
    return np.hstack([np.sin(angles), np.cos(angles)])


def _strongest_cycle(time: Floats, values: Floats) -> Floats:
    """Of those that come at least three times."""
    place, cycles = (time - time[0]) / np.ptp(time), np.arange(3, max(4, len(time) / 3), 0.1)
    changes = np.diff(values) - np.median(np.diff(values) / np.diff(place)) * np.diff(place)
    changes = np.clip(changes, *np.quantile(changes, [0.05, 0.95]))
    power = np.abs(np.exp(2j * np.pi * np.outer(cycles, place[1:])) @ changes)
    return _cycle(place * cycles[power.argmax()])


def candidates(
    x: Floats, values: Floats, time: Floats | None, loads: Floats | None
) -> Iterator[tuple[Term, float, Floats]]:
    """Each kind of term, its price, and a column for each of its forms. `x` runs from 0 to 1."""
    at = x[:, None]
    yield Term.RATE, 0, at
    yield Term.LEVEL, 0, np.ones_like(at)
    yield Term.STEP, SHAPE_PRICE, np.tri(len(x), k=-1)[:, :-1]
    yield Term.BEND, SHAPE_PRICE, np.minimum(at, KNEES)
    yield Term.BEND, SHAPE_PRICE, -np.exp(-at / TIME_CONSTANTS)
    yield Term.BEND, SHAPE_PRICE, at / (at + TIME_CONSTANTS[::2])
    yield Term.BEND, SHAPE_PRICE, np.log(at + TIME_CONSTANTS)
    yield Term.BEND, SHAPE_PRICE, np.tanh(2 * at / KNEES[2:20:2] - 2)  # one that starts slowly
    if time is not None and np.diff(time).all():
        yield Term.CYCLE, SHAPE_PRICE, _strongest_cycle(time, values)
        if np.ptp(time) >= DAY / 2:
            yield Term.CYCLE, CYCLE_PRICE, _cycle((time - time[0]) / DAY)
    if loads is not None:
        yield Term.LOAD, LOAD_PRICE, loads[:, :-1]
        yield Term.LOAD, SHAPE_PRICE, np.hstack([loads[:, :-1] ** 2, np.sqrt(loads[:, :-1])])
        yield Term.BEND, CYCLE_PRICE, loads[:, -1:]  # its high-water mark


@dataclass(frozen=True)
class Explanations:
    """Models as arrays: each one's score, its rate, and the rate's variance."""

    score: Floats
    rate: Floats
    variance: Floats
    freedom: int

    def deviance(self, rate: float) -> float:
        """How much worse the best model with that rate is than the best of all."""
        misfit = self.freedom * np.log1p((self.rate - rate) ** 2 / self.variance)
        return float((self.score + misfit).min() - self.score.min())

    def highest(self, deviance: float) -> float:
        """The top of the profile interval: of the rates within that much of the best."""
        slack = self.score.min() + deviance - self.score
        near = slack >= 0
        reach = np.sqrt(self.variance[near] * np.expm1(slack[near] / self.freedom))
        return float((self.rate[near] + reach).max())


class Search:
    """Generalised least squares for every noise and every further term at once."""

    def __init__(
        self, found: list[tuple[Term, float, Floats]], values: Floats, grain: float
    ) -> None:
        widths = [columns.shape[1] for _, _, columns in found]
        self.columns = np.hstack([columns for _, _, columns in found])
        self.kinds = np.repeat([kind for kind, _, _ in found], widths)
        self._prices = np.repeat([price for _, price, _ in found], widths)
        self._whiten = _whiteners(len(values))
        # With the line taken out first, the sums below lose no digits to a large leak.
        self._line = np.polyfit(self.columns[:, 0], values, 1)
        rest = self._whiten @ (values - np.polyval(self._line, self.columns[:, 0]))
        white = self._whiten @ self.columns
        self._norms, self._pulls = (white**2).sum(axis=1), (rest[:, None] @ white)[:, 0]
        self._total, self._least = (rest**2).sum(axis=1)[:, None], len(values) * grain**2
        self._cross = functools.cache(lambda j: (white[:, None, :, j] @ white)[:, 0])
        self._most = 1 + len(values) // READINGS_PER_TERM
        self._count = len(values)

    def _with_each(self, chosen: list[int], freedom: int) -> Explanations:
        """A column for each further term. A term that is chosen already stands for adding none."""
        cross = np.stack([self._cross(j) for j in chosen], axis=1)
        inverse = np.linalg.inv(cross[:, :, chosen])
        solved, weights = inverse @ cross, inverse @ self._pulls[:, chosen, None]
        norms = self._norms - (cross * solved).sum(axis=1)
        norms[norms <= 1e-7 * self._norms] = np.inf  # it is made of the others
        pulls = self._pulls - (cross * weights).sum(axis=1)
        left = self._total - (self._pulls[:, chosen] * weights[:, :, 0]).sum(axis=1, keepdims=True)
        squares = (left - pulls**2 / norms).clip(0) + self._least
        prices = self._prices[chosen].sum() + self._prices + NOISE_PRICES
        return Explanations(
            freedom * np.log(squares) + prices,
            self._line[0] + weights[:, 0] - solved[:, 0] * pulls / norms,
            (inverse[:, 0, :1] + solved[:, 0] ** 2 / norms) * squares,
            freedom,
        )

    def _best_added(self, chosen: list[int]) -> list[int]:
        scores = self._with_each(chosen, self._count - len(chosen) - 1).score
        best = int(scores.min(axis=0).argmin())
        return [best] * (best not in chosen)

    def choose(self) -> list[int]:
        """Adds the best term and then chooses each earlier one again, until none pays its way."""
        chosen: list[int] = [Term.RATE, Term.LEVEL]
        for _ in range(self._most - 2):
            if not (added := self._best_added(chosen)):
                break
            earlier, chosen = chosen[2:], chosen + added
            for old in earlier:
                chosen.remove(old)
                chosen += self._best_added(chosen)
        return chosen

    def around(self, chosen: list[int], wanders: bool) -> tuple[Explanations, NDArray[np.float64]]:
        """The models within one term of the chosen one, and the whitener of its noise."""
        freedom = self._count - len(chosen)
        near = [
            self._with_each([j for j in chosen if j != left_out], freedom)
            for left_out in (None, *chosen[2:])
        ]
        first = len(NOISES) * wanders
        noise = first + int(near[0].score[first:, Term.RATE].argmin())
        # Where there is no room for another term, none is tried.
        width = None if len(chosen) < self._most else 1
        score, rate, variance = (
            np.hstack([getattr(e, name)[:, : None if n else width] for n, e in enumerate(near)])
            for name in ("score", "rate", "variance")
        )
        return Explanations(score, rate, variance, freedom), self._whiten[noise]
