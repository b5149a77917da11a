"""The knee in a log, where nobody chose the load and each level is a noisy sample."""

import numpy as np

from leakcheck.model.lifecycle import FailuresFrom
from leakcheck.model.readings import Floats

MOST_CANDIDATES = 512
# Past a true knee, each further job adds 1/knee of a job's time. With less than half of that,
# throughput is still rising.
LEAST_SLOPE = 0.5
LEAST_SLOWDOWN = 1.1
SIGMAS = 4.0
FAILURE_STEP = 0.1  # of the jobs, above the rate at lower levels


def slowdown_knee(levels: Floats, mean: Floats, error: Floats) -> int | None:
    """Fits a run time that is level up to the knee and rises in a line after it."""
    weights = 1 / np.maximum(error, 0.01 * mean) ** 2
    best, knee = np.inf, None
    for candidate in np.unique(np.linspace(levels[0], levels[-1] - 1, MOST_CANDIDATES).round()):
        past = np.maximum(0, levels - candidate)
        x, y = (values - np.average(values, weights=weights) for values in (past, mean))
        spread = (weights * x * x).sum()
        slope = (weights * x * y).sum() / spread if spread else 0.0
        base = np.average(mean - slope * past, weights=weights)
        if base <= 0:
            continue
        steepness = slope * candidate / base
        # Of fits that are equally good, the one nearest a plain pool's wins.
        misfit = (weights * (y - slope * x) ** 2).sum() + min(1, abs(steepness - 1))
        real = slope * spread**0.5 > SIGMAS and 1 + slope * past[-1] / base >= LEAST_SLOWDOWN
        if misfit < best:
            best, knee = misfit, int(candidate) if real and steepness >= LEAST_SLOPE else None
    return knee


def failure_knee(levels: Floats, completed: Floats, failed: Floats) -> int | None:
    """The level that best splits a low failure rate from a clearly higher one."""
    jobs_below, failed_below = completed.cumsum()[:-1], failed.cumsum()[:-1]
    jobs_above = completed.sum() - jobs_below
    step = (failed.sum() - failed_below) / jobs_above - failed_below / jobs_below
    pooled = failed.sum() / completed.sum()
    error = np.sqrt(max(pooled * (1 - pooled), 1e-9) * (1 / jobs_below + 1 / jobs_above))
    split = int((step / error).argmax())
    return int(levels[split]) if step[split] >= max(FAILURE_STEP, SIGMAS * error[split]) else None


def failures_from(levels: Floats, completed: Floats, failed: Floats) -> FailuresFrom | None:
    """The first level with a failure above the split, where the rate is clearly higher."""
    if len(levels) < 2 or not (knee := failure_knee(levels, completed, failed)):
        return None
    above = levels >= levels[(levels > knee) & (failed > 0)][0]
    rates = (float(failed[part].sum() / completed[part].sum()) for part in (above, ~above))
    return FailuresFrom(int(levels[above][0]), *rates)


def slows_down(levels: Floats, runs: Floats) -> bool:
    """Whether each job's run time rises with its concurrency, by more than noise would."""
    x, y = np.log(levels), np.log(np.maximum(runs, 1e-9))
    if len(x) < 3 or not np.ptp(x):
        return False
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    error = np.std(y - slope * x) / np.sqrt(x @ x)
    return bool(slope > SIGMAS * error and np.exp(slope * np.ptp(x)) > LEAST_SLOWDOWN)
