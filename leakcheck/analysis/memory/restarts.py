"""Restarts and a collector's teeth: from readings to the floor of each life."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from leakcheck.analysis.memory.policy import (
    FLOOR_POINTS,
    GAP,
    LEAST_READINGS,
    LOW_SHARE,
    MOSTLY,
    STAIRS,
    SUDDEN,
    TAIL,
)
from leakcheck.model.readings import Falls, Floats, Indices, Readings


@dataclass(frozen=True)
class Life:
    readings: Readings
    floor: Indices  # the readings that stand for what is never given back
    doubtful_falls: Indices  # which were taken for collections, and may be restarts
    is_a_saw: bool = False


def least_jump(values: Floats, tolerance: float) -> float:
    usual = float(np.median(np.abs(np.diff(values)))) if len(values) > 1 else 0.0
    return max(SUDDEN * usual, tolerance)


def _falls(values: Floats, least: float) -> Indices:
    """The first reading after each sudden fall."""
    return np.flatnonzero(np.diff(values) < -least) + 1


def _apart_from_the_load(readings: Readings) -> Floats:
    """An idle spell also has no readings, and less memory after it."""
    values, load = readings.values, readings.load
    if load is None or readings.settled or not (moved := np.diff(load) != 0).any():
        return values
    return values - load * max(0.0, float(np.median(np.diff(values)[moved] / np.diff(load)[moved])))


def _restarts(readings: Readings) -> Indices:
    """Those that the data show: a new pid or restart count, or a fall while nothing was read."""
    values, known = _apart_from_the_load(readings), np.array([], np.intp)
    if readings.life is not None:
        known = np.flatnonzero(np.diff(readings.life)) + 1
    falls = _falls(values, least_jump(values, readings.gauge.leeway))
    if readings.falls == Falls.COLLECTIONS or not len(falls):
        return known
    spacing, drops = np.diff(readings.clock), values[falls - 1] - values[falls]
    others = np.delete(spacing, falls - 1)
    shown = spacing[falls - 1] > GAP * np.quantile(others, 0.99) if len(others) else False
    told = (readings.falls == Falls.RESTARTS) & (drops > MOSTLY * drops.max())
    return np.union1d(known, falls[shown | told])


def _before_the_exit(life: Readings) -> Readings:
    """A process that frees its memory on the way out would seem to have leaked none."""
    values, last = life.values, len(life) - max(2, int(TAIL * len(life))) - 1
    if life.settled or life.load is not None or last < LEAST_READINGS:
        return life
    least = least_jump(values, life.gauge.leeway)
    if values[last] - values[-1] <= least:
        return life
    peak = last + int(values[last:].argmax())
    while peak and values[peak - 1] - values[peak] > least:  # it may have begun to fall earlier
        peak -= 1
    return life.take(slice(peak + 1))


def _without_dips(life: Readings) -> Indices:
    """A fall that is regained in a small part of the time since the last one freed nothing."""
    values, keep = life.values, np.ones(len(life), bool)
    falls = _falls(values, least_jump(values, life.gauge.leeway))
    for since, fall in pairwise([0, *falls[:FLOOR_POINTS]]):
        soon = values[fall : fall + 1 + int(TAIL * (fall - since))]
        regained = soon > values[fall - 1] - TAIL * (values[fall - 1] - values[fall])
        keep[fall : fall + regained.argmax()] = False
    return np.flatnonzero(keep)


def _given_back(life: Readings, kept: Indices) -> tuple[Indices, Indices]:
    """What a sudden fall gives back was never floor: a tooth, a batch or a spike.

    Gives the readings that are left, and the falls if such rises take up most of the time.
    """
    values, clock = life.values[kept], life.clock[kept]
    least = least_jump(values, life.gauge.leeway)
    if not len(falls := _falls(values, least)):
        return kept, falls
    # Each reading is compared with where the next fall ends.
    tooth = np.searchsorted(falls, np.arange(falls[-1]), side="right")
    low = np.flatnonzero(values[: falls[-1]] <= values[falls[tooth]] + least / 2)
    starts = np.maximum(np.append(-1, low)[np.searchsorted(low, falls)], np.append(-1, falls[:-1]))
    # A new process has little of what the old one had gained.
    deep = values[falls - 1] - values[falls] > MOSTLY**2 * (values[falls - 1] - values[1:].min())
    is_a_saw = (falls - starts).sum() > MOSTLY * falls[-1]
    doubtful = kept[falls[deep & is_a_saw]]
    if len(falls) == 1 and starts[0] < 0:  # it never was as low before: a step, which the fit has
        return kept, doubtful
    floor = np.append(np.arange(falls[-1]) <= starts[tooth], np.ones(len(kept) - falls[-1], bool))
    if is_a_saw and len(falls) >= STAIRS:  # the foot of a tooth is already a part of its rise
        floor[1 : falls[-1]] = np.isin(np.arange(1, falls[-1]), falls)
    # The last rise has yet to fall, unless it is already longer than those before it.
    longest = (clock[falls] - clock[starts.clip(0)]).max()
    unfinished = clock > max(clock[falls[-1]], clock[-1] - (1 + TAIL) * longest)
    return kept[floor & ~unfinished], doubtful


def _lows(life: Readings, kept: Indices) -> Indices:
    """A low reading from each stretch. Stretches are even half in time, and half in readings."""
    if len(kept) <= FLOOR_POINTS:
        return kept
    clock = life.clock[kept]
    place = (clock - clock[0]) / (np.ptp(clock) or 1) + np.linspace(0, 1, len(kept))
    edges = np.unique(np.searchsorted(place, np.linspace(0, 2, FLOOR_POINTS, endpoint=False)))
    lows = []
    for stretch in np.split(kept, edges[1:]):
        rank = int(LOW_SHARE * len(stretch))
        lows.append(stretch[np.argpartition(life.values[stretch], rank)[rank]])
    return np.array(lows)


def life_of(readings: Readings) -> Life:
    readings = _before_the_exit(readings)
    kept, doubtful = _without_dips(readings), np.array([], np.intp)
    whole = len(kept)
    # Memory that falls with the load is for the fit to explain. A saw may lie within a saw.
    while readings.load is None or readings.settled or not np.ptp(readings.load):
        fewer, falls = _given_back(readings, kept)
        doubtful = falls if len(falls) and readings.falls is None else doubtful
        if len(fewer) == len(kept):
            break
        kept = fewer
    return Life(readings, _lows(readings, kept), doubtful, len(kept) < MOSTLY * whole)


def cut(readings: Readings, restarts: Indices) -> list[Life]:
    if readings.falls == Falls.RESTARTS or len(restarts):
        readings = replace(readings, falls=readings.falls and Falls.COLLECTIONS)
    ends = pairwise([0, *restarts, len(readings)])
    return [life_of(readings.take(slice(*each))) for each in ends]


def split(readings: Readings) -> list[Life]:
    """A reading of 0 is a process that was down, except in a gauge that can be empty."""
    if not readings.settled and not readings.values.all():
        readings = readings.take(np.flatnonzero(readings.values))
    return cut(readings, _restarts(readings)) if len(readings) else []
