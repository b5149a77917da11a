"""Growth that is small beside the noise, but lifts its highs and its lows alike."""

import numpy as np
from numpy.typing import NDArray

from leakcheck.analysis import shape
from leakcheck.analysis.fit import Series

WARM = shape.WARM_UP_ENDS[0]
SLIGHT = 0.1  # of the noise: readings miss a level saw's extremes by about this
# Entries that expire follow the throughput, which wanders. A saw differs: in every block it falls
# at once by this share of its noise, and it gains little beside all that it gives back.
TOOTH, GAINED = 1 / 3, 1 / 2


def _late_blocks(x: Series, blocks: int) -> NDArray[np.intp]:
    return np.unique([shape.index_at(x, WARM + (1 - WARM) * n / blocks) for n in range(blocks)])


def _gains(values: Series, edges: NDArray[np.intp]) -> Series:
    """Of the lows, and of the highs, from each block to the next."""
    return np.diff([each.reduceat(values, edges) for each in (np.minimum, np.maximum)])


def recent_gain(x: Series, values: Series) -> tuple[float, float]:
    """From the first half after warm-up to the second, and that for each unit of x."""
    edges, floor = _late_blocks(x, 2), shape.floor_of(values)
    noise = (values - floor)[edges[0] :].max()
    gain = max(
        _gains(values, edges).sum() / 2,
        floor[-1] - floor[edges[-1]] - shape.PLATEAU_OVER_NOISE * noise,
    )
    return (gain, gain / (x[-1] - x[edges[-1]])) if gain > SLIGHT * noise else (0.0, 0.0)


def rising_saw(x: Series, values: Series) -> shape.Rise | None:
    """A saw whose tops and bottoms climb from each block to the next."""
    edges, falls = _late_blocks(x, shape.BLOCKS), -np.diff(values, append=values[-1]).clip(max=0)
    if len(edges) < shape.BLOCKS or (gains := _gains(values, edges)).min() <= 0:
        return None
    lift, noise = gains.sum(axis=1).min(), (values - shape.floor_of(values))[edges[0] :].max()
    toothed = np.maximum.reduceat(falls, edges).min() > TOOTH * noise
    if toothed and lift < GAINED * falls[edges[0] :].sum():
        return shape.Rise(int(edges[0]), lift, noise, slowing=False, timed=False, driver="unknown")
    return None
