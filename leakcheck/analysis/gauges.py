"""The resources that can leak, and the trend of each over a run's settled readings."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from leakcheck.analysis import shape
from leakcheck.analysis.fit import Series
from leakcheck.model.records import Phase
from leakcheck.model.units import KIB, MIB

LEAST_READINGS = 6  # one for each block of a rise, and two for a fit with a residual
LEAST_READINGS_AT_LIMIT = 4  # a few huge jobs can reach the safety stop
TAIL_SHARE = 0.01  # a cache that adds under a hundredth of its size, unsteadily, has filled


@dataclass(frozen=True)
class Gauge:
    column: str
    resource: str
    title: str
    grain: float  # a rise up to this raises no doubt
    leeway: float  # an unsteady rise up to this passes, once it has been given time
    least_leak: float  # a steady rise is a leak from this amount


GAUGES = (
    # Handles come first: leaked ones hold memory too, and they are the cause.
    Gauge("processes", "processes", "processes", 0, 2, 6),
    Gauge("threads", "threads", "threads", 0, 2, 6),
    Gauge("fds", "fds", "open descriptors", 0, 2, 6),
    # Exact, but the interpreter's own tables resize now and then.
    Gauge("live", "memory", "live bytes", 2 * KIB, 64 * KIB, 8 * KIB),
    # Stacks deepen by pages, and pymalloc's newest 1 MiB arena is touched bit by bit.
    Gauge(
        "uncounted", "memory", "memory outside the counted allocators", 64 * KIB, 2 * MIB, 2 * MIB
    ),
    # These two move with the allocators' free space, so only a large, steady rise counts.
    Gauge("rss", "memory", "RSS", math.inf, math.inf, 32 * MIB),
    Gauge("virtual", "memory", "address space", math.inf, math.inf, 512 * MIB),
)


@dataclass(frozen=True)
class Trend:
    gauge: Gauge
    rise: shape.Rise | None  # within the window
    plateau: shape.Plateau | None  # within the history
    at_rest: bool  # level even to the gauge's grain
    resolution: float  # per job

    @property
    def leaks(self) -> bool:
        return bool(self.rise and self.rise.steady and self.rise.amount >= self.gauge.least_leak)


@dataclass(frozen=True)
class Evidence:
    history: pd.DataFrame  # every reading that can be compared with the last
    window: pd.DataFrame  # its late part, under the load that is being judged
    trends: dict[str, Trend]


def column(frame: pd.DataFrame, name: str) -> Series:
    return frame[name].to_numpy(dtype=np.float64)


def _history_and_window(samples: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    usable = samples[samples["settled"] & (samples["phase"] != Phase.WARMUP)].drop_duplicates(
        "jobs", keep="last"
    )
    cleared = usable[usable["phase"] == Phase.CLEARED]
    if len(cleared):
        return cleared, cleared
    soaking = (usable["phase"] == Phase.SOAK).cummax()
    return usable, usable[soaking] if soaking.any() else usable


def _trend(gauge: Gauge, history: pd.DataFrame, window: pd.DataFrame, readings: int) -> Trend:
    jobs, seconds, values = (column(history, name) for name in ("jobs", "time", gauge.column))
    late = slice(len(history) - len(window), None)
    least = gauge.least_leak if math.isinf(gauge.grain) else max(gauge.grain, 1)
    rise = shape.find_rise(jobs[late], seconds[late], values[late], least, readings)
    leeway = max(gauge.leeway, TAIL_SHARE * (values[-1] - values.min()))
    strict = shape.find_plateau(jobs, values, gauge.grain, LEAST_READINGS)
    plateau = strict or shape.find_plateau(jobs, values, leeway, LEAST_READINGS)
    if not plateau:
        return Trend(gauge, rise, None, at_rest=False, resolution=math.inf)
    # A small leak behind a large cache fits in the leeway, but it climbs all along the plateau.
    along = slice(plateau.start, None)
    creep = not strict and shape.find_rise(
        jobs[along], seconds[along], values[along], gauge.least_leak, readings
    )
    if creep and creep.steady:
        return Trend(gauge, rise, None, at_rest=False, resolution=math.inf)
    resolution = plateau.hidden / (jobs[-1] - jobs[plateau.start])
    return Trend(gauge, rise, plateau, at_rest=bool(strict) and not rise, resolution=resolution)


def gather(samples: pd.DataFrame, at_limit: bool) -> Evidence:
    history, window = _history_and_window(samples)
    readings = LEAST_READINGS_AT_LIMIT if at_limit else LEAST_READINGS
    if len(window) < readings:
        window = history
    if len(window) < readings:
        return Evidence(history, window, {})
    return Evidence(
        history, window, {g.column: _trend(g, history, window, readings) for g in GAUGES}
    )
