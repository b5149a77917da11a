"""From a raw series to its lives, each as a few readings of the floor."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from leakcheck.analysis.fit import Series
from leakcheck.analysis.gauges import LEAST_READINGS
from leakcheck.model.units import DAY, HOUR, MIB
from leakcheck.recording import RawSeries

READINGS = 72  # for each life: enough to show a week's daily cycle, and quick to fit
LOW_SHARE = 0.2  # a reading is this quantile of its stretch: under the spikes, above a brief dip
SUDDEN = 6.0  # times the usual change between points
FALL_SHARE = 0.15  # of the series' range; smaller falls are noise to the fit
ALIKE = 0.6  # of one change, from which another is of its kind
START_UP = 3  # points after a fall, in which a jump is a process starting
LASTING = 1 / 100  # of the series: a fall that is undone sooner is a dip
GAP = 1.8  # times the usual spacing; nothing is recorded while a process is down
# With no gap to show it, many falls are collections up to the first spacing, and restarts from the
# second. A few falls are restarts from the third. Between these, the user is asked.
COLLECTION_SPACING, RESTART_SPACING, FEW_RESTARTS_SPACING = 3 * HOUR, 6 * HOUR, HOUR / 6
FEW_FALLS, MANY_FALLS = 4, 10
# A whole process rarely more than doubles between collections, unless they are this close.
DOUBLED, DEEP_COLLECTION_SPACING = 0.45, HOUR / 2
EXIT = 1 / 10  # of the series, at most
LOAD_FELL = 0.8  # to this share of what it was


@dataclass(frozen=True)
class Life:
    time: Series
    floor: Series
    load: Series | None

    @property
    def span(self) -> float:
        return float(self.time[-1] - self.time[0])


@dataclass(frozen=True)
class Lives:
    each: list[Life]
    certain: bool  # false where the falls between them may be collections
    saw: bool  # whether other falls were taken for collections


def _bounds(time: Series, width: float) -> NDArray[np.intp]:
    """Where each stretch begins. A short last one joins the one before."""
    stretch = np.minimum((time - time[0]) // width, max(0, int(np.ptp(time) / width + 0.01) - 1))
    return np.flatnonzero(np.diff(stretch, prepend=-1))


def _means(values: Series, bounds: NDArray[np.intp]) -> Series:
    return np.asarray(np.add.reduceat(values, bounds) / np.diff(bounds, append=len(values)))


def _lows(values: Series, bounds: NDArray[np.intp]) -> Series:
    parts = np.split(values, bounds[1:])
    return np.array([np.sort(part)[int(LOW_SHARE * len(part))] for part in parts])


def _median_of(width: int, values: Series) -> Series:
    return np.asarray(np.median(sliding_window_view(np.pad(values, width // 2, "edge"), width), 1))


def _least_fall(values: Series) -> float:
    usual = np.median(np.abs(np.diff(values)))
    return float(max(MIB, SUDDEN * usual, FALL_SHARE * np.ptp(np.quantile(values, [0.02, 0.98]))))


def _falls(raw: RawSeries) -> NDArray[np.intp]:
    """The points just after each sudden fall that no sudden rise or fall in load explains."""
    drops = -np.diff(raw.bytes, prepend=raw.bytes[0])
    if not len(at := np.flatnonzero(drops > _least_fall(raw.bytes))):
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


def _lasting(raw: RawSeries, falls: NDArray[np.intp]) -> NDArray[np.intp]:
    least, kept = _least_fall(raw.bytes), []
    falls = falls[np.diff(falls, prepend=-START_UP) >= START_UP]
    room = np.diff(falls, prepend=0, append=len(raw.time)) // 4
    for at, either_side in zip(falls, np.minimum(room[:-1], room[1:]), strict=True):
        width = max(START_UP, min(either_side, max(10, int(2 * LASTING * len(raw.time)))))
        before, after = raw.bytes[max(0, at - width) : at], raw.bytes[at : at + width]
        kept.append(np.median(before) - np.median(after) > least / 2)
    return np.compress(kept, falls)


def _after_gaps(raw: RawSeries, falls: NDArray[np.intp]) -> bool:
    spacing = np.diff(raw.time)
    return bool(np.mean(spacing[falls - 1] > GAP * np.quantile(spacing, 0.75)) > 0.5)


def _may_be_restarts(raw: RawSeries, falls: NDArray[np.intp], told: bool, clocked: bool) -> bool:
    left = np.median(raw.bytes[falls] / raw.bytes[falls - 1])
    longest = DEEP_COLLECTION_SPACING if left < DOUBLED and not raw.heap else COLLECTION_SPACING
    slow = clocked and np.median(np.diff(raw.time[falls])) >= longest
    deep = left < 1 - FALL_SHARE
    return bool(len(falls) < MANY_FALLS or (deep and (told or slow)) or _after_gaps(raw, falls))


def _under_the_saw(raw: RawSeries, restarts: bool | None, clocked: bool) -> RawSeries:
    """Keeps the lowest point of each tooth. A collector may have a saw within a saw."""
    while len(raw.time) > LEAST_READINGS and len(falls := _falls(raw)) > 1:
        teeth = np.diff(raw.time[falls])
        if restarts is not False and _may_be_restarts(raw, falls, bool(restarts), clocked):
            break
        longest = min(np.quantile(teeth, 0.9), 2 * np.median(teeth))  # but for gaps
        bounds = _bounds(raw.time, 1.1 * longest or np.inf)
        # A few sudden falls in plain noise are no saw, and are not worth most of the points.
        rare = len(bounds) < READINGS and not len(_lasting(raw, falls))
        if rare or not LEAST_READINGS <= len(bounds) < len(raw.time):
            break
        load = None if raw.load is None else _means(raw.load, bounds)
        lowest = np.minimum.reduceat(raw.bytes, bounds)
        raw = replace(raw, time=_means(raw.time, bounds), bytes=lowest, load=load, cpu=None)
    return raw


def _life(raw: RawSeries, part: slice, clocked: bool) -> Life:
    time, values = raw.time[part], raw.bytes[part]
    width = float(np.ptp(time)) / READINGS or 1.0
    if clocked and width * READINGS >= 2 * DAY:  # so that every day is cut alike
        width = DAY / round(DAY / width) if width < DAY else DAY * round(width / DAY)
    bounds = _bounds(time, width)
    floor = _lows(values, bounds)
    smooth = _median_of(5, floor)
    odd = np.abs(floor - smooth) > SUDDEN * np.median(np.abs(np.diff(floor, prepend=floor[0])))
    load = None if raw.load is None else _lows(raw.load[part], bounds)
    floor = np.where(odd, smooth, floor) if load is None else floor
    return Life(_means(time, bounds), floor, load)


def _before_the_exit(raw: RawSeries) -> RawSeries:
    """A process that frees its memory on the way out would seem to have leaked none."""
    peak = int(raw.bytes.argmax())
    if not len(raw.time) - max(3, EXIT * len(raw.time)) <= peak + 1 < len(raw.time):
        return raw
    fell = np.median(raw.bytes) - raw.bytes[-1] > _least_fall(raw.bytes) / 2
    return raw.take(np.arange(peak + 1)) if fell else raw


def _cut_at_falls(raw: RawSeries, restarts: bool | None, clocked: bool) -> Lives:
    whole = _before_the_exit(raw)
    saw = (raw := _under_the_saw(whole, restarts, clocked)) is not whole
    if restarts is False or len(raw.time) < 2 or not len(cuts := _lasting(raw, _falls(raw))):
        return Lives([_life(raw, slice(None), clocked)], certain=True, saw=saw)
    edges = [0, *cuts, len(raw.time)]
    usual = float(np.ptp(raw.time)) / (len(cuts) + 1) * clocked
    long_enough = FEW_RESTARTS_SPACING if len(cuts) <= FEW_FALLS else RESTART_SPACING
    lives = [_life(raw, slice(*ends), clocked) for ends in pairwise(edges)]
    return Lives(lives, bool(restarts) or usual >= long_enough or _after_gaps(raw, cuts), saw)


def lives_of(raw: RawSeries, restarts: bool | None, clocked: bool) -> Lives:
    """`restarts` says whether sudden falls are restarts; None leaves it to their spacing."""
    alive = raw.bytes > 0  # a process that has ended reads 0
    edges = np.flatnonzero(np.diff(alive, prepend=False, append=False)).reshape(-1, 2)
    # A reading of 0 after which memory is where it was is a missed one.
    ended = raw.bytes[edges[1:, 0]] < (1 - FALL_SHARE) * raw.bytes[edges[:-1, 1] - 1]
    starts = np.append(edges[:1, 0], edges[1:, 0][ended])
    runs = [np.flatnonzero(alive[a:b]) + a for a, b in pairwise([*starts, len(alive)])]
    found = [_cut_at_falls(raw.take(run), restarts, clocked) for run in runs]
    lives = [life for each in found for life in each.each]
    return Lives(lives, all(each.certain for each in found), any(each.saw for each in found))
