"""One series' times as they passed, where its clock was put back or began again."""

import numpy as np
import pandas as pd

from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Floats
from leakcheck.model.units import HOUR


def _newest_first(time: Floats) -> bool:
    return bool(np.sign(np.diff(time)).sum() < 0)


def from_local(time: Floats, zone: str | None, source: str) -> Floats:
    """Epoch seconds, from dates that were read as UTC for want of a zone."""
    if _newest_first(time):
        return from_local(time[::-1], zone, source)[::-1]
    if zone:
        first_time_round = time > np.append(-np.inf, np.fmax.accumulate(time)[:-1])
        local = pd.DatetimeIndex(pd.to_datetime(time, unit="s"))
        zoned = local.tz_localize(zone, ambiguous=first_time_round, nonexistent="shift_forward")
        return np.asarray((zoned - pd.Timestamp(0, tz="UTC")).total_seconds())
    steps = np.diff(time)
    back = np.flatnonzero(steps < 0)
    if len(back) == 1 and HOUR / 2 <= -steps[back[0]] <= HOUR:
        raise UsageError(
            f"{source}: the clock goes back an hour after {pd.Timestamp(time[back[0]], unit='s')},"
            " as when summer time ends. Give --zone, such as Europe/Berlin or UTC."
        )
    return time


def from_elapsed(time: Floats) -> tuple[Floats, Floats | None]:
    """Runs that were appended follow each other. Also gives each reading's run, of several."""
    steps = np.diff(time)
    again = (steps < 0) & (time[1:] - np.nanmin(time) < -steps)
    # Rows in no order at all are for sorting.
    if not again.any() or _newest_first(time) or (steps < 0).sum() > 2 * again.sum():
        return time, None
    usual = np.median(steps[steps > 0])
    added = np.append(0, np.where(again, usual - steps, 0).cumsum())
    return time + added, np.append(0.0, again.cumsum())
