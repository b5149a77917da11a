"""The knee: the concurrency past which more workers only wait."""

import math

import pandas as pd

from leakcheck.model.findings import Capacity
from leakcheck.model.records import Phase

SHORTEST_STEP = 0.02  # seconds; four turns at the GIL
DRIVER_BUSY = 0.8  # of one core
NEAR_PEAK = 0.85  # of the best throughput: within a busy machine's noise
CLEAR_OF_NOISE = 1.1  # times the bend: among many workers, one more adds less than the noise


def steps(samples: pd.DataFrame) -> pd.DataFrame:
    return samples[samples["phase"] == Phase.STEP].reset_index(drop=True)


def best_visits(samples: pd.DataFrame) -> pd.DataFrame:
    """Each level's fastest visit, since interference only ever slows a step."""
    rows = steps(samples)
    rows = rows[(rows["seconds"] >= SHORTEST_STEP) & (rows["throughput"] >= 0)]
    best = rows.sort_values("throughput").drop_duplicates("concurrency", keep="last")
    return best.set_index("concurrency").sort_index()


def _bend(throughput: pd.Series[float]) -> int:
    # Throughput over latency, which Little's law makes X²/N, peaks exactly at a pool's size.
    sharp = throughput.index.to_numpy()[(throughput**2 / throughput.index.to_numpy()).argmax()]
    # A gradual curve is still gaining at that peak.
    gradual = throughput[throughput >= NEAR_PEAK * throughput.max()].index[0]
    return max(int(sharp), int(gradual))


def find_capacity(samples: pd.DataFrame) -> Capacity | None:
    visits = best_visits(samples)
    if len(visits) < 2 or not visits["throughput"].any():
        return None
    bend, highest = _bend(visits["throughput"]), int(visits.index[-1])
    throughput, p95 = float(visits["throughput"][bend]), float(visits["p95"][bend])
    # Where the driver ran out of CPU first, the bend is its own and not the service's.
    limited = bool(visits["driver_busy"].loc[bend:].max() >= DRIVER_BUSY)
    knee = bend if bend < highest and not limited else None
    return Capacity(knee, throughput, p95, highest, limited)


def level_to_refine(samples: pd.DataFrame) -> int | None:
    """The untried concurrency that says most about the knee, if any is left."""
    throughput = best_visits(samples)["throughput"]
    if len(throughput) < 2 or not throughput.any():
        return None
    tried = set(steps(samples)["concurrency"])
    bend, highest = _bend(throughput), int(throughput.index[-1])
    # Where a line through the origin at the best rate per worker meets the best throughput.
    corner = round(throughput.max() / (throughput / throughput.index.to_numpy()).max())
    if bend == highest and corner > NEAR_PEAK * highest:
        return corner if corner < highest - 1 and corner not in tried else None
    below = max((level for level in tried if level < bend), default=0)
    lower = (below + bend) // 2 if corner <= below else bend - 1
    wanted = (corner, lower, bend + 1, math.ceil(bend * CLEAR_OF_NOISE))
    return next((n for n in wanted if 1 <= n < highest and n not in tried), None)
