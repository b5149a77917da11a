"""Workers that restart: a leak shows within each life, though the tree's total stays level."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from leakcheck.analysis import fit, shape
from leakcheck.analysis.gauges import Gauge, column
from leakcheck.model.units import KIB

LEAST_READINGS = 5  # in one life
POINTS = 9  # along the typical life
LEAST_RISE = 48 * KIB  # in one life; a healthy worker's tables gain less after its first quarter
KEEPS_PACE = 0.7  # the last quarter's rise over the second's, below which it is a warm-up


@dataclass(frozen=True)
class RecycledLeak:
    gauge: Gauge
    lives: int
    rate: fit.Slope  # for the whole tree
    per_life: float


def _completed(processes: pd.DataFrame) -> list[pd.DataFrame]:
    ended = processes[
        ~processes["pid"].isin(processes["pid"][processes["time"] == processes["time"].max()])
    ]
    # A life's last reading may find it on its way out.
    lives = (life.iloc[:-1] for _, life in ended[ended["rss"] > 0].groupby("pid"))
    return [life for life in lives if life["jobs"].nunique() >= LEAST_READINGS]


def find_recycled_leak(processes: pd.DataFrame, gauges: list[Gauge]) -> RecycledLeak | None:
    """Lays the finished lives over each other, and asks the usual question of the typical one."""
    if processes.empty or not (lives := _completed(processes)):
        return None
    ages = np.linspace(0, 1, POINTS)
    spans = np.array([np.ptp(column(life, "jobs")) for life in lives])
    # The tree's rate is one worker's, times the number of workers like it.
    alike = processes[processes["role"] == lives[-1]["role"].iloc[0]]
    workers = float(alike.groupby("time").size().median())
    for gauge in (gauge for gauge in gauges if np.isfinite(gauge.grain)):
        curves = np.array(
            [
                np.interp(
                    life["jobs"].iloc[0] + ages * span,
                    column(life, "jobs"),
                    column(life, gauge.column),
                )
                for life, span in zip(lives, spans, strict=True)
            ]
        )
        gains = np.diff(curves)
        typical = np.append(0, np.median(gains, axis=0).cumsum())
        least = max(gauge.least_leak, LEAST_RISE if gauge.resource == "memory" else 0)
        rise = shape.find_rise(ages, ages, typical, least, LEAST_READINGS)
        quarters = np.diff(typical[:: POINTS // 4])
        if rise and rise.above_noise and quarters[3] >= KEEPS_PACE * quarters[1]:
            # End to end, the lives' late parts make one series with one slope.
            late = gains[:, rise.start :]
            steps = np.repeat(spans / (POINTS - 1), late.shape[1])
            rate = fit.slope(np.append(0, steps.cumsum()), np.append(0, late.cumsum()) * workers)
            return RecycledLeak(gauge, len(lives), rate, float(typical[-1] - typical[rise.start]))
    return None
