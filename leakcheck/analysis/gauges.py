"""The resources that can leak, and the trend of each over a run's settled readings."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from leakcheck.analysis import band, shape
from leakcheck.analysis.fit import Series
from leakcheck.model.records import Ending, Manifest, Phase
from leakcheck.model.units import KIB, MIB, format_size

LEAST_READINGS = 6  # one for each block of a rise, and two for a fit with a residual
LEAST_READINGS_AT_LIMIT = 4  # a few huge jobs can reach the safety stop
PILES_UP = 8 * MIB  # above the floor in a stretch: tables then grow to a high-water mark
# In teeth, that a saw has to climb to be in doubt, and to be a leak. A level one climbs none.
DOUBTFUL_SAW, LEAKING_SAW = 0.25, 1.0
# A gain within the leeway is watched for longer if it is this much, at this many bytes a job.
WORTH_WATCHING, WORTH_WATCHING_PER_JOB = 64 * KIB, 64
TAIL_SHARE = 0.01  # a cache that adds under a hundredth of its size, unsteadily, has filled


@dataclass(frozen=True)
class Gauge:
    column: str
    resource: str
    title: str
    grain: float  # a rise up to this raises no doubt
    leeway: float  # an unsteady rise up to this passes, once it has been given time
    least_leak: float  # a steady rise is a leak from this amount
    drifts: float = 0.0  # the share of a browser job's drift that may land in it

    def amount(self, value: float) -> str:
        return format_size(value) if self.resource == "memory" else f"{value:,.0f}"


GAUGES = (
    # Handles come first: leaked ones hold memory too, and they are the cause.
    Gauge("processes", "processes", "processes", 0, 2, 6),
    Gauge("threads", "threads", "threads", 0, 2, 6),
    Gauge("fds", "fds", "open descriptors", 0, 2, 6),
    # A page's heap also holds compiled scripts and each tab's history.
    Gauge("page_heap", "memory", "the pages' heaps", MIB, 2 * MIB, 4 * MIB),
    # Exact, but the interpreter's own tables resize now and then.
    Gauge("live", "memory", "live bytes", 2 * KIB, 64 * KIB, 8 * KIB, drifts=1 / 6),
    # Stacks deepen by pages, and pymalloc's newest 1 MiB arena is touched bit by bit.
    Gauge(
        "uncounted",
        "memory",
        "memory outside the counted allocators",
        64 * KIB,
        2 * MIB,
        2 * MIB,
        drifts=1,
    ),
    # Whole pages, and exact.
    Gauge("ram_files", "memory", "memory in RAM-backed files", 0, 64 * KIB, 64 * KIB),
    # These two move with the allocators' free space, so only a large, steady rise counts.
    Gauge("rss", "memory", "RSS", math.inf, math.inf, 32 * MIB, drifts=1),
    Gauge("virtual", "memory", "address space", math.inf, math.inf, 512 * MIB, drifts=1),
)
BY_COLUMN = {gauge.column: gauge for gauge in GAUGES}
# V8 adds type feedback for minutes, and its compiler's scratch memory stays with malloc.
JIT_THRESHOLDS = {"live": (256 * KIB, MIB, 2 * MIB), "uncounted": (4 * MIB, 16 * MIB, 24 * MIB)}


def gauges_for(manifest: Manifest) -> list[Gauge]:
    if not manifest.exact:  # nothing is counted, so the uncounted memory is all of it
        return [replace(g, title="RSS") if g.column == "uncounted" else g for g in GAUGES]
    thresholds = JIT_THRESHOLDS if manifest.jit else {}
    return [
        Gauge(g.column, g.resource, g.title, *thresholds[g.column], g.drifts)
        if g.column in thresholds
        else g
        for g in GAUGES
    ]


@dataclass(frozen=True)
class Trend:
    gauge: Gauge
    rise: shape.Rise | None  # within the window
    plateau: shape.Plateau | None  # within the history
    at_rest: bool  # level even to the gauge's grain
    resolution: float  # per job
    climbing: bool = False  # too little for a verdict so far
    saw: bool = False  # the rise is that of a saw's tops and bottoms

    @property
    def leaks(self) -> bool:
        if not self.rise or self.rise.amount < self.gauge.least_leak:
            return False
        return self.rise.amount > LEAKING_SAW * self.rise.noise if self.saw else self.rise.steady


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


def _high_water(history: pd.DataFrame, values: Series) -> Series:
    """What was added by the one stretch that piled up most: a stair, but none that recurs."""
    swing = column(history, "peak_rss") - column(history, "rss")
    at = int(
        np.where(swing > PILES_UP, column(history, "seconds"), 0)[: len(swing) * 3 // 4].argmax()
    )
    return np.asarray(max(0, values[at] - values[max(0, at - 1)]) * (np.arange(len(values)) >= at))


def _trend(
    gauge: Gauge, history: pd.DataFrame, window: pd.DataFrame, readings: int, drift: float
) -> Trend:
    jobs, seconds, values = (column(history, name) for name in ("jobs", "time", gauge.column))
    if drift := drift * gauge.drifts:
        # Only growth beyond the drift counts; growth within it reads as level.
        objects = np.diff(column(history, "playwright_objects")).clip(0)
        excused = np.append(0, (drift * (np.diff(jobs) + objects)).cumsum())
        values = values - excused - np.minimum.accumulate(values - excused)
        drift = excused[-1] / (jobs[-1] - jobs[0])
    late = slice(len(history) - len(window), None)
    least = gauge.least_leak if math.isinf(gauge.grain) else max(gauge.grain, 1)
    rise = shape.find_rise(jobs[late], seconds[late], values[late], least, readings)
    # Only live bytes are exact enough, since allocators and browsers creep under their saws.
    if gauge.column == "live" and not (drift or (rise and rise.steady)):
        saw = band.rising_saw(jobs[late], values[late])
        if saw and saw.amount > max(gauge.leeway, DOUBTFUL_SAW * saw.noise):
            return Trend(gauge, saw, None, at_rest=False, resolution=math.inf, saw=True)
    leeway = max(gauge.leeway, TAIL_SHARE * (values[-1] - values.min()))
    strict = shape.find_plateau(jobs, values, gauge.grain, LEAST_READINGS)
    plateau = strict or shape.find_plateau(
        jobs, values - _high_water(history, values), leeway, LEAST_READINGS
    )
    if not plateau:
        return Trend(gauge, rise, None, at_rest=False, resolution=math.inf)
    # A small leak behind a large cache fits in the leeway, but it climbs all along the plateau.
    along = slice(plateau.start, None)
    creep = not strict and shape.find_rise(
        jobs[along], seconds[along], values[along], gauge.least_leak, readings
    )
    if creep and creep.steady:
        return Trend(gauge, rise, None, at_rest=False, resolution=math.inf)
    resolution = drift + plateau.hidden / (jobs[-1] - jobs[plateau.start])
    gain, per_job = band.recent_gain(jobs, values)
    fast = gain > min(gauge.least_leak, WORTH_WATCHING) and per_job > WORTH_WATCHING_PER_JOB
    climbing = math.isfinite(leeway) and (fast or gain > leeway)
    return Trend(gauge, rise, plateau, bool(strict) and not rise, resolution, climbing)


def _catches_up(history: pd.DataFrame, gauge: Gauge) -> bool:
    """Pages turn resident when touched, and stay so when freed, up to the most ever live."""
    live, grown = (history[name] - history[name].iloc[0] for name in ("live", gauge.column))
    resident = grown.iloc[-1] + live.iloc[-1] * (gauge.column == "uncounted")
    return bool(resident - live.max() < gauge.least_leak <= live.max())


def gather(samples: pd.DataFrame, manifest: Manifest) -> Evidence:
    if manifest.jit:  # nothing trims malloc there, so what was once live stays resident
        freed = samples["live"].cummax() - samples["live"]
        samples = samples.assign(uncounted=samples["uncounted"] - freed)
    history, window = _history_and_window(samples)
    readings = LEAST_READINGS_AT_LIMIT if manifest.ending == Ending.LIMIT else LEAST_READINGS
    if len(window) < readings:
        window = history
    if len(window) < readings:
        return Evidence(history, window, {})
    trends = {
        g.column: _trend(g, history, window, readings, manifest.drift) for g in gauges_for(manifest)
    }
    for name in ("uncounted", "rss") * (not trends["live"].leaks):
        if trends[name].leaks and _catches_up(history, trends[name].gauge):
            trends[name] = replace(trends[name], rise=None, at_rest=False, climbing=True)
    return Evidence(history, window, trends)
