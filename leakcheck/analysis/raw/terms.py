"""Explains a noisy floor with the fewest terms: warm-up, steps, cycles, load, and growth.

The fit is generalised least squares. Each term has to lower the deviance by more than its price,
under whichever autocorrelation suits the data best, up to a random walk.
"""

import functools
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from leakcheck.analysis.fit import Series, Slope
from leakcheck.analysis.raw.floors import Life
from leakcheck.model.units import DAY, KIB


class Term(IntEnum):
    LEVEL, LOAD, CYCLE, STEP, BEND, GROWTH = range(6)


# In deviance. The more forms a term can take, the more easily one fits noise, and the dearer it is.
PRICES = {Term.LOAD: 2.0, Term.CYCLE: 6.0, Term.BEND: 12.0, Term.STEP: 14.0, Term.GROWTH: 9.0}
UNKNOWN_PERIOD, LATE_BEND, LATE_ONSET = 8.0, 4.0, 7.0  # on top
MOST_TERMS = 14
# Of the life. A curve that bends later or more slowly cannot be told from a line.
TIME_CONSTANTS, KNEES = np.geomspace(0.008, 0.6, 40), np.linspace(0.03, 0.86, 84)
WARM_UP, TAIL = 0.6, 0.02  # growth is sought only beside a bend with no more left by then
MIDDLES = np.geomspace(0.02, 0.33, 28)  # of a warm-up that starts slowly
ONSETS = np.linspace(0.15, 0.9, 16)
HARMONICS = 4
# The correlation between neighbouring readings, and the share of white noise beside it.
NOISES = [(0.0, 0.0)] + [
    (rho, white) for rho in (0.3, 0.5, 0.65, 0.78, 0.88, 0.95) for white in (0.0, 0.3)
]
NOISES += [(0.995, white) for white in (0.0, 0.01, 0.05)]
# Noise that wanders can imitate any trend, so it has a price too.
NOISE_PRICES = np.array([3.0 * (rho > 0.9) for rho, _ in NOISES])
RIDGE = 1e-12  # with few readings, two terms can be the same
GRAIN = 16 * KIB  # no fit is credited with more precision than a few pages


@dataclass(frozen=True)
class Model:
    score: float
    parts: dict[Term, Series]  # what each kind of term adds at each reading
    steps: list[tuple[int, float]]  # the reading after each, and its size
    growth: Slope  # over the life's whole length at its last pace; from a line if it has no term
    growth_from: int
    noise: float

    @property
    def fitted(self) -> Series:
        return np.asarray(np.sum(list(self.parts.values()), axis=0))


@functools.lru_cache(maxsize=4)
def _whiteners(places: tuple[float, ...]) -> Series:
    """For each noise. All have a determinant of 1, so that their squares can be compared."""
    apart = np.abs(np.subtract.outer(places, places))
    same = np.eye(len(places))
    roots = np.linalg.cholesky([(1 - w) * r**apart + (w + 1e-9) * same for r, w in NOISES])
    scales = np.exp(np.log(np.diagonal(roots, axis1=1, axis2=2)).mean(axis=1))
    return np.asarray(np.linalg.inv(roots) * scales[:, None, None])


def _strongest_period(x: Series, floor: Series) -> float:
    """As a share of the life, in which it has to come three times."""
    cycles = np.arange(3, max(4, len(x) / 3), 0.05)
    changes = np.diff(floor)
    changes = np.clip(changes, *np.quantile(changes, [0.05, 0.95]))
    waves = np.exp(2j * np.pi * np.outer(cycles, x[1:]))
    return float(1 / cycles[np.abs(waves @ (changes - changes.mean())).argmax()])


def _candidates(life: Life, x: Series) -> list[tuple[Term, float, Series]]:
    """Each kind of term, what it costs on top of its price, and a column for each of its forms."""
    at, span = x[:, None], life.span

    def cycle(period: float, harmonics: int) -> Series:
        angles = 2 * np.pi * at / period * np.arange(1, harmonics + 1)
        return np.hstack([np.sin(angles), np.cos(angles)])

    found = [
        (Term.GROWTH, 0.0, at),
        (Term.LEVEL, 0.0, np.ones_like(at)),
        (Term.GROWTH, LATE_ONSET, (at - ONSETS).clip(0)),
        (Term.BEND, 0.0, -np.exp(-at / TIME_CONSTANTS)),
        (Term.BEND, 0.0, np.minimum(at, KNEES[KNEES < 0.67])),
        (Term.BEND, LATE_BEND, np.minimum(at, KNEES[KNEES >= 0.67])),
        (Term.BEND, 0.0, np.hstack([np.tanh((at / MIDDLES - 1) * k) for k in (1.2, 2.5)])),
        (Term.BEND, LATE_BEND, np.log(at + TIME_CONSTANTS[:28:4])),
        (Term.STEP, 0.0, (at >= x[1:]) * 1.0),
        (Term.CYCLE, UNKNOWN_PERIOD, cycle(_strongest_period(x, life.floor), HARMONICS)),
    ]
    if life.clocked and span >= DAY / 2:
        found.append((Term.CYCLE, 0.0, cycle(DAY / span, HARMONICS if span >= 2 * DAY else 1)))
    if life.load is not None and np.ptp(life.load):
        load = life.load[:, None] / life.load.max()
        done = np.cumsum(load * np.gradient(x)[:, None], axis=0)
        found += [
            (Term.LOAD, 0.0, load),
            (Term.LOAD, PRICES[Term.CYCLE], np.hstack([load**2, np.sqrt(load)])),
            (Term.BEND, -PRICES[Term.CYCLE], np.maximum.accumulate(load)),  # a high-water mark
            (Term.GROWTH, 0.0, done / done[-1]),
        ]
    return found


class Explainer:
    LINE, LEVEL = 0, 1  # their columns

    def __init__(self, life: Life, surcharge: float) -> None:
        """`surcharge` is added to each price, where many lives are judged."""
        x = (life.time - life.time[0]) / np.ptp(life.time)
        found = _candidates(life, x)
        self._floor = life.floor - life.floor.mean()
        self._offset = life.floor.mean()
        self._columns = np.hstack([columns for _, _, columns in found])
        widths = [columns.shape[1] for _, _, columns in found]
        self._kinds = np.repeat([kind for kind, _, _ in found], widths)
        self._prices = np.repeat(
            [PRICES.get(k, 0) + extra + surcharge * (k > Term.CYCLE) for k, extra, _ in found],
            widths,
        )
        # A bend that is still rising late would share the growth with a line, and so invent one.
        left = self._columns[-1] - self._columns[np.searchsorted(x, WARM_UP)]
        self._late = (self._kinds == Term.BEND) & (left > TAIL * np.ptp(self._columns, axis=0))
        places = np.append(0, np.maximum(1, np.round(np.diff(x) / np.median(np.diff(x)))).cumsum())
        whiten = _whiteners(tuple(places))
        self._white, white_floor = whiten @ self._columns, whiten @ self._floor
        self._norms = np.einsum("rnm,rnm->rm", self._white, self._white)
        self._pulls = np.einsum("rnm,rn->rm", self._white, white_floor)
        self._total = np.einsum("rn,rn->r", white_floor, white_floor)
        self._least = len(x) * GRAIN**2
        self._cross = functools.cache(lambda j: (self._white[:, None, :, j] @ self._white)[:, 0])

    def _deviances(self, chosen: list[int]) -> tuple[Series, Series]:
        """Under each noise: with these terms, and with each other one added."""
        cross = np.stack([self._cross(j) for j in chosen], axis=1)
        pulls = self._pulls[:, chosen, None]
        own = cross[:, :, chosen] * (1 + RIDGE * np.eye(len(chosen)))
        solved = np.linalg.inv(own) @ np.concatenate([cross, pulls], axis=2)
        left = self._total - (pulls * solved[:, :, -1:]).sum(axis=(1, 2))
        norms = self._norms - (cross * solved[:, :, :-1]).sum(axis=1)
        pull = self._pulls - (cross * solved[:, :, -1:]).sum(axis=1)
        gains = pull**2 / np.where(norms > 1e-7 * self._norms + 1e-9, norms, np.inf)
        gains[(self._kinds == Term.BEND) & (pull < 0)] = 0  # a warm-up only rises
        squares = np.column_stack([left, left[:, None] - gains]).clip(0) + self._least
        # Each term takes a degree of freedom, which matters where readings are few.
        free = len(self._floor) - len(chosen) - 1
        deviances = free * np.log(squares) + NOISE_PRICES[:, None]
        return deviances[:, 0], deviances[:, 1:]

    def _best_added(self, chosen: list[int], allowed: NDArray[np.bool_]) -> tuple[int, float]:
        without, added = self._deviances(chosen)
        gains = np.where(allowed, without.min() - added.min(axis=0) - self._prices, -np.inf)
        return int(gains.argmax()), float(gains.max())

    def _search(self, grows: bool) -> list[int]:
        """Adds the best term, then chooses each earlier one again, until none pays its way."""
        growth, chosen = self._kinds == Term.GROWTH, [self.LEVEL, *[self.LINE] * grows]
        others = ~growth & ~(self._late & grows)
        for _ in range(min(MOST_TERMS, len(self._floor) // 4)):
            best, gain = self._best_added(chosen, others)
            chosen += [best] * (gain > 0)
            for old in chosen[1 : len(chosen) - (gain > 0)]:
                chosen.remove(old)
                again, worth = self._best_added(chosen, growth if growth[old] else others)
                chosen += [again] * bool(worth > 0 or growth[old])
            if gain <= 0:
                break
        return chosen

    def _solve(self, chosen: list[int]) -> tuple[Series, Series, float, float]:
        """The coefficients, their standard errors, the log of the squares, the noise's price."""
        noise = int(self._deviances(chosen)[0].argmin())
        inverse = np.linalg.pinv(np.array([self._cross(j)[noise, chosen] for j in chosen]))
        weights = inverse @ self._pulls[noise, chosen]
        left = max(0, self._total[noise] - weights @ self._pulls[noise, chosen])
        squares = left + self._least
        errors = np.sqrt(np.abs(np.diag(inverse)) * squares / (len(self._floor) - len(chosen)))
        return weights, errors, float(np.log(squares)), float(NOISE_PRICES[noise])

    def models(self) -> tuple[Model, Model]:
        """The best without growth, and the best with it."""
        searched = self._search(grows=False), self._search(grows=True)
        free = len(self._floor) - max(map(len, searched))
        bounded, growing = (self._model(chosen, free) for chosen in searched)
        return bounded, growing

    def _model(self, chosen: list[int], free: int) -> Model:
        weights, errors, log_squares, noise_price = self._solve(chosen)
        kinds, columns = self._kinds[chosen], self._columns[:, chosen]
        parts = {kind: columns[:, kinds == kind] @ weights[kinds == kind] for kind in Term}
        noise = float(np.std(self._floor - columns @ weights))
        parts[Term.LEVEL] += self._offset
        starts = (columns > 0).argmax(axis=0)
        steps = [(int(starts[n]), float(weights[n])) for n in np.flatnonzero(kinds == Term.STEP)]
        at = int(kinds.argmax())
        if kinds[at] != Term.GROWTH:
            (weights, errors, _, _), at = self._solve([*chosen, self.LINE]), -1
        growth = Slope(*(float(weights[at] + z * errors[at]) for z in (0, -2.2, 2.2)))
        score = free * log_squares + noise_price + self._prices[chosen].sum()
        return Model(score, parts, sorted(steps), growth, max(0, int(starts[at]) - 1), noise)
