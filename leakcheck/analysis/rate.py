"""The rate of a rise, where tables double and things are set up once along the way."""

import numpy as np

from leakcheck.analysis import fit, shape
from leakcheck.analysis.fit import Series

EARLIEST_START = 1 / 8  # of the run: three doublings of a table, so that they average out
SAME_PACE = 0.1  # earlier readings count if their usual rate is within this of the later ones'
ALONE = 5.0  # times the next outsized step; a growing table's steps are 2 to 4 times apart
OUTSIZED = 4.0  # times the rise that a step of its length usually has


def _usual_rates(jobs: Series, values: Series) -> Series:
    """A mean suits rare events, and a median a table that doubles many times."""
    mean = shape.typical_rises(jobs, values).sum() / np.ptp(jobs)
    return np.array([mean, np.median(np.diff(values) / np.diff(jobs))])


def start_of_pace(jobs: Series, values: Series, start: int) -> int:
    """Moves the start of a rise back, where it was already running at the same pace."""
    earlier = shape.index_at(jobs, EARLIEST_START)
    if earlier >= start:
        return start
    late, early = (
        _usual_rates(jobs[part], values[part])
        for part in (slice(start, None), slice(earlier, start + 1))
    )
    return earlier if (abs(early - late) < SAME_PACE * late).any() else start


def rate(jobs: Series, values: Series) -> fit.Slope:
    rises, typical = np.diff(values), shape.typical_rises(jobs, values)
    excess = rises - typical
    second, largest = np.argsort(excess)[-2:]
    if excess[largest] > ALONE * excess[second] and rises[largest] > OUTSIZED * typical[largest]:
        rises[largest] = typical[largest]  # a one-off, which will not come again
    whole, usual = (fit.slope(jobs, np.append(0, steps.cumsum())) for steps in (rises, typical))
    # Outsized steps make the rate uncertain upwards only.
    return whole._replace(low=min(whole.rate, max(whole.low, usual.low)))
