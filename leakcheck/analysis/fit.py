"""The regressions behind the classifier, on statsmodels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]

# Fitting levels rather than steps costs a fifth more variance when the residual is a random walk.
LEVEL_FIT_INFLATION = 1.2**0.5


class Slope(NamedTuple):
    rate: float
    low: float
    high: float


class Pace(NamedTuple):
    """How a rate changes along the run."""

    per_doubling: float  # as a share of the mean rate
    t_value: float
    scatter: float  # relative to the mean rate


def preload() -> Any:
    """statsmodels takes a second to import, so a run does it while the first jobs go."""
    from statsmodels.regression.linear_model import WLS

    return WLS


def _regress(response: Series, weights: Series, *terms: Series) -> Any:
    design = np.column_stack([np.ones_like(response), *terms])
    return preload()(response, design, weights=weights, hasconst=True).fit()


def slope(x: Series, y: Series) -> Slope:
    """The slope and its 95% interval, from three or more points.

    A leak's residuals are a random walk, so the interval comes from the steps between readings,
    which are independent, and not from the levels, which are not.
    """
    steps, span = np.diff(x), x[-1] - x[0]
    line = _regress(y - y[0], np.gradient(x) / span, (x - x[0]) / span)
    low, high = _regress(np.diff(y) / steps, steps).conf_int(0.05)[0]
    rate, margin = float(line.params[1] / span), float(high - low) / 2 * LEVEL_FIT_INFLATION
    return Slope(rate, rate - margin, rate + margin)


def pace(x: Series, rises: Series) -> Pace:
    steps = np.diff(x)
    weights = steps / steps.sum()
    rates = rises / steps / (rises.sum() / steps.sum())
    fitted = _regress(rates, weights, np.log2(x[1:] + x[:-1]))
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact leak has no residual
        return Pace(float(fitted.params[1]), float(fitted.tvalues[1]), float(np.sqrt(fitted.ssr)))
