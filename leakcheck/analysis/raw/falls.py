"""A raw series' sudden falls, and whether they are restarts, collections or the ends of batches."""

import numpy as np
from numpy.typing import NDArray

from leakcheck.analysis.fit import Series
from leakcheck.model.units import HOUR, MIB
from leakcheck.recording import RawSeries

Points = NDArray[np.intp]

SUDDEN = 6.0  # times the usual change between points
FALL_SHARE = 0.15  # of the series' range; smaller falls are noise to the fit
ALIKE = 0.6  # of one change, from which another is of its kind
START_UP = 3  # points after a fall, in which a jump is a process starting
LASTING = 1 / 100  # of the series: a fall that is undone sooner is a dip
GAP = 1.8  # times the usual spacing; nothing is recorded while a process is down
LOAD_FELL = 0.8  # to this share of what it was
FEW_FALLS, MANY_FALLS = 4, 10
# With no gap to show it, many falls are restarts from the first spacing, and a few from the second.
RESTART_SPACING, FEW_RESTARTS_SPACING = 6 * HOUR, HOUR / 6
# Many are collections up to a spacing that depends on the share of the memory that they leave: a
# whole process rarely loses most of it to a collector. Between the spacings, the user is asked.
SHARES_LEFT, COLLECTION_SPACINGS = (0.1, 0.2, 0.5, 0.65), (HOUR / 30, HOUR / 2, HOUR / 2, 3 * HOUR)
LEAST_BATCHES = 3  # fewer may be a leak that set in late
EVEN = 1 / 3  # of the mean gain from one tooth to the next, which each has to have


def least_fall(values: Series) -> float:
    usual = np.median(np.abs(np.diff(values)))
    return float(max(MIB, SUDDEN * usual, FALL_SHARE * np.ptp(np.quantile(values, [0.02, 0.98]))))


def find(raw: RawSeries) -> Points:
    """The points just after each sudden fall that no sudden rise or fall in load explains."""
    drops = -np.diff(raw.bytes, prepend=raw.bytes[0])
    if not len(at := np.flatnonzero(drops > least_fall(raw.bytes))):
        return at
    alike = min(drops[at].min(), ALIKE * np.median(drops[at]))  # noise hides some teeth
    at = np.flatnonzero(drops >= alike)
    jumps = -drops
    jumps[np.add.outer(np.append(0, at), np.arange(START_UP)).clip(max=len(jumps) - 1)] = 0
    at = at[np.maximum.reduceat(jumps, np.append(0, at))[:-1] < ALIKE * drops[at]]
    if raw.load is not None:
        lag = max(2, int(LASTING * len(raw.time)))
        near = [raw.load[max(0, n - 2 * lag) : n + lag] for n in at]
        at = at[np.array([load[-1] >= LOAD_FELL * load.max() for load in near], dtype=bool)]
    return at


def lasting(raw: RawSeries, falls: Points) -> Points:
    least, kept = least_fall(raw.bytes), []
    falls = falls[np.diff(falls, prepend=-START_UP) >= START_UP]
    room = np.diff(falls, prepend=0, append=len(raw.time)) // 4
    for at, either_side in zip(falls, np.minimum(room[:-1], room[1:]), strict=True):
        width = max(START_UP, min(either_side, max(10, int(2 * LASTING * len(raw.time)))))
        before, after = raw.bytes[max(0, at - width) : at], raw.bytes[at : at + width]
        kept.append(np.median(before) - np.median(after) > least / 2)
    return np.compress(kept, falls)


def after_gaps(raw: RawSeries, falls: Points) -> bool:
    spacing = np.diff(raw.time)
    return bool(np.mean(spacing[falls - 1] > GAP * np.quantile(spacing, 0.75)) > 0.5)


def may_be_restarts(raw: RawSeries, falls: Points, told: bool, clocked: bool) -> bool:
    left = np.median(raw.bytes[falls] / raw.bytes[falls - 1])
    longest = np.interp(1 if raw.heap else left, SHARES_LEFT, COLLECTION_SPACINGS)
    slow = clocked and np.median(np.diff(raw.time[falls])) >= longest
    deep = left < 1 - FALL_SHARE
    return bool(len(falls) < MANY_FALLS or (deep and (told or slow)) or after_gaps(raw, falls))


def surely_restarts(raw: RawSeries, falls: Points, clocked: bool) -> bool:
    usual = float(np.ptp(raw.time)) / (len(falls) + 1) * clocked
    # An old generation may take days to fill.
    many = np.inf if raw.heap else RESTART_SPACING
    spacing = FEW_RESTARTS_SPACING if len(falls) <= FEW_FALLS else many
    return usual >= spacing or after_gaps(raw, falls)


def climb(raw: RawSeries, falls: Points) -> bool:
    """Whether each tooth starts and ends above the last. A restart would go back to the start."""
    gains = np.diff([raw.bytes[falls], raw.bytes[falls - 1]])
    # Points that drift along the teeth gain up to one change between points.
    clear = gains.sum(axis=1).min() > least_fall(raw.bytes)
    return bool(len(falls) >= FEW_FALLS and clear and gains.min() > EVEN * gains.mean())


def between_batches(raw: RawSeries, falls: Points) -> RawSeries:
    """Leaves out what a batch holds, where memory mostly lies at the level that it falls to."""
    if len(falls) < LEAST_BATCHES:
        return raw
    above = raw.bytes - np.interp(raw.time, raw.time[falls], raw.bytes[falls])
    slight = FALL_SHARE * np.median(above[falls - 1])
    teeth = np.diff(raw.time[falls])
    overdue = raw.time[-1] - raw.time[falls[-1]] > teeth.max() + teeth.min() / 2
    if overdue or np.median(above[falls[0] : falls[-1]]) > slight:
        return raw
    return raw.take(np.flatnonzero(above <= slight))
