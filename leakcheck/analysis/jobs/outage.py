"""An outage raises concurrency as saturation does, but there the trouble comes first."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakcheck.analysis.columns import column

HUNG = 3.0  # times the usual run time
NEARLY_ALL = 0.8  # of the jobs in an outage are in trouble
FIRST = 3  # jobs, which show the load at its onset
ORDINARY = 0.9  # a load is ordinary up to this quantile of those at other times


def _worst_stretch(trouble: NDArray[np.bool_]) -> slice:
    """The one in which jobs in trouble most outnumber the others."""
    sums = np.append(0, np.where(trouble, 1, -1).cumsum())
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return slice(end - int(sums[end::-1].argmin()), end)


def find_outage(done: pd.DataFrame) -> slice | None:
    """Its rows, of attempts in order of their starts."""
    run, started, failed = column(done, "run"), column(done, "started"), done["failed"].to_numpy()
    usual = float(np.median(run[~failed])) if not failed.all() else 0.0
    trouble = failed | (run > HUNG * usual)
    rows = _worst_stretch(trouble)
    if rows.start < FIRST or trouble[rows].sum() < 3 * FIRST or trouble[rows].mean() < NEARLY_ALL:
        return None
    other = np.ones(len(done), bool)
    other[rows] = False
    # The jobs that each met, and those that came in the time that it should have taken.
    coming = np.searchsorted(started, started + usual) - np.arange(len(done))
    onset = slice(rows.start, rows.start + FIRST)
    level = column(done, "overall")
    ordinary = level[onset].min() <= np.quantile(level[other], ORDINARY)
    ordinary &= coming[onset].max() <= coming[other].max()
    # Trouble that lasts to the end of a rising load may be the load's.
    recovered = rows.stop + FIRST <= len(done)
    alike = other & (level >= np.median(level[onset]))
    if not (ordinary and recovered) or alike.sum() < 3 * FIRST:
        return None
    worse = (failed | (run > HUNG * np.median(run[alike])))[rows].mean()
    return rows if worse >= NEARLY_ALL and trouble[alike].mean() < 1 - NEARLY_ALL else None
