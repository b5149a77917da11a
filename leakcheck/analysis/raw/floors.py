"""From a raw series to its lives, each as a few readings of the floor."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from leakcheck.analysis.fit import Series
from leakcheck.analysis.gauges import LEAST_READINGS
from leakcheck.analysis.raw import falls
from leakcheck.model.units import DAY
from leakcheck.recording import RawSeries

READINGS = 72  # for each life: enough to show a week's daily cycle, and quick to fit
LOW_SHARE = 0.2  # a reading is this quantile of its stretch: under the spikes, above a brief dip
EXIT = 1 / 10  # of the series, at most
# Of a life. Memory that follows the load any later is as good as kept.
LAGS = np.append(0, np.geomspace(1 / 2000, 1 / 25, 14))


@dataclass(frozen=True)
class Life:
    time: Series
    floor: Series
    load: Series | None
    clocked: bool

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


def _under_the_saw(raw: RawSeries, restarts: bool | None, clocked: bool) -> RawSeries:
    """Keeps the lowest point of each tooth. A collector may have a saw within a saw."""
    while len(raw.time) > LEAST_READINGS and len(at := falls.find(raw)) > 1:
        teeth = np.diff(raw.time[at])
        if restarts is not False and falls.may_be_restarts(raw, at, bool(restarts), clocked):
            break
        longest = min(np.quantile(teeth, 0.9), 2 * np.median(teeth))  # but for gaps
        bounds = _bounds(raw.time, 1.1 * longest or np.inf)
        # A few sudden falls in plain noise are no saw, and are not worth most of the points.
        rare = len(bounds) < READINGS and not len(falls.lasting(raw, at))
        if rare or not LEAST_READINGS <= len(bounds) < len(raw.time):
            break
        load = None if raw.load is None else _means(raw.load, bounds)
        lowest = np.minimum.reduceat(raw.bytes, bounds)
        raw = replace(raw, time=_means(raw.time, bounds), bytes=lowest, load=load, cpu=None)
    return raw


def _load_at_the_lows(raw: RawSeries, bounds: NDArray[np.intp], floor: Series) -> Series | None:
    """Memory follows the load with a delay, so the load is smoothed by the one that fits best."""
    if raw.load is None:
        return None
    parts = zip(bounds, np.split(raw.bytes, bounds[1:]), strict=True)
    lows = [at + np.argsort(part)[: 1 + int(2 * LOW_SHARE * len(part))] for at, part in parts]
    others = [np.ones(len(bounds)), bounds, np.cumsum(raw.load)[bounds]]

    def delayed(lag: float) -> Series:
        smooth = pd.Series(raw.load).ewm(com=lag, adjust=False).mean().to_numpy()
        return np.array([smooth[points].mean() for points in lows])

    def misfit(load: Series) -> float:
        design = np.column_stack([*others, load])
        return float(np.std(floor - design @ np.linalg.lstsq(design, floor, rcond=None)[0]))

    return min(map(delayed, LAGS * len(raw.time)), key=misfit)


def _life(raw: RawSeries, clocked: bool) -> Life:
    time, values = raw.time, raw.bytes
    width = float(np.ptp(time)) / READINGS or 1.0
    if clocked and width * READINGS >= 2 * DAY:  # so that every day is cut alike
        width = DAY / round(DAY / width) if width < DAY else DAY * round(width / DAY)
    bounds = _bounds(time, width)
    floor = _lows(values, bounds)
    smooth = _median_of(5, floor)
    odd = np.abs(floor - smooth) > falls.SUDDEN * np.median(
        np.abs(np.diff(floor, prepend=floor[0]))
    )
    load = _load_at_the_lows(raw, bounds, floor)
    floor = np.where(odd, smooth, floor) if load is None else floor
    return Life(_means(time, bounds), floor, load, clocked)


def _before_the_exit(raw: RawSeries) -> RawSeries:
    """A process that frees its memory on the way out would seem to have leaked none."""
    peak = int(raw.bytes.argmax())
    if not len(raw.time) - max(3, EXIT * len(raw.time)) <= peak + 1 < len(raw.time):
        return raw
    before = raw.bytes[max(0, peak - int(EXIT * len(raw.time))) : peak + 1]
    fell = np.median(before) - raw.bytes[-1] > falls.least_fall(raw.bytes) / 2
    return raw.take(np.arange(peak + 1)) if fell else raw


def _troughs(raw: RawSeries, cuts: falls.Points, clocked: bool) -> Life:
    """With a reading between each two, since the tops have climbed as they did."""
    places = np.arange(2 * len(cuts) - 1) / 2
    time, floor = (np.interp(places, places[::2], each[cuts]) for each in (raw.time, raw.bytes))
    return Life(time, floor, None, clocked)


def _cut_at_falls(raw: RawSeries, restarts: bool | None, clocked: bool) -> Lives:
    whole = _before_the_exit(raw)
    saw = (raw := _under_the_saw(whole, restarts, clocked)) is not whole
    cuts = falls.lasting(raw, falls.find(raw)) if len(raw.time) > 1 else np.array([], np.intp)
    if len(cuts) and not (restarts or falls.after_gaps(raw, cuts)):
        if falls.climb(raw, cuts):
            return Lives([_troughs(raw, cuts, clocked)], certain=True, saw=True)
        if (between := falls.between_batches(raw, cuts)) is not raw:
            raw, restarts, saw = between, False, True
    if restarts is False or not len(cuts):
        return Lives([_life(raw, clocked)], certain=True, saw=saw)
    lives = [
        _life(raw.take(np.arange(*ends)), clocked) for ends in pairwise([0, *cuts, len(raw.time)])
    ]
    return Lives(lives, bool(restarts) or falls.surely_restarts(raw, cuts, clocked), saw)


def lives_of(raw: RawSeries, restarts: bool | None, clocked: bool) -> Lives:
    """`restarts` says whether sudden falls are restarts; None leaves it to their spacing."""
    alive = raw.bytes > 0  # a process that has ended reads 0
    edges = np.flatnonzero(np.diff(alive, prepend=False, append=False)).reshape(-1, 2)
    # A reading of 0 after which memory is where it was is a missed one.
    ended = raw.bytes[edges[1:, 0]] < (1 - falls.FALL_SHARE) * raw.bytes[edges[:-1, 1] - 1]
    starts = np.append(edges[:1, 0], edges[1:, 0][ended])
    runs = [np.flatnonzero(alive[a:b]) + a for a, b in pairwise([*starts, len(alive)])]
    found = [_cut_at_falls(raw.take(run), restarts, clocked) for run in runs]
    lives = [life for each in found for life in each.each]
    return Lives(lives, all(each.certain for each in found), any(each.saw for each in found))
