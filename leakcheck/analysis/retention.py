"""Memory that is no leak: what stays up under a ceiling, and what only follows the load."""

import numpy as np
import pandas as pd

from leakcheck.analysis.gauges import Evidence, column
from leakcheck.model.findings import Cache, Capacity, Saturation
from leakcheck.model.records import Manifest, Phase
from leakcheck.model.units import KIB, MIB

MATERIAL = MIB
IDLE_WORKER = 64 * KIB  # a worker's stack, which stays resident after its first jobs
UNCOUNTED_JITTER = 2 * MIB  # arenas that were touched and are free again
# Any busy process swings by a few arenas, and by the temporaries of each worker.
ORDINARY_SWING = 4 * MIB
ORDINARY_SWING_PER_WORKER = 192 * KIB
SAFE_SHARE_OF_LIMIT = 0.8


def retained(samples: pd.DataFrame, rows: pd.DataFrame) -> int:
    """The most that `rows` hold above the baseline."""
    baseline = samples.iloc[0]
    uncounted = column(rows, "uncounted") - baseline["uncounted"]
    jitter = UNCOUNTED_JITTER + IDLE_WORKER * samples["concurrency"].max()
    held = column(rows, "live") - baseline["live"] + np.where(uncounted > jitter, uncounted, 0)
    return int(held.max(initial=0))


def find_cache(
    samples: pd.DataFrame, evidence: Evidence, manifest: Manifest, bound: float | None
) -> Cache | None:
    if manifest.caches:
        last = samples[samples["phase"] != Phase.CLEARED].iloc[-1:]
        unfilled = [(cache, cache.capacity / cache.entries - 1) for cache in manifest.caches]
        size = retained(samples, last) + sum(int(cache.bytes * more) for cache, more in unfilled)
        fds = int(last["fds"].iloc[0]) + sum(int(cache.fds * more) for cache, more in unfilled)
        holds_fds = any(cache.fds for cache in manifest.caches)
        names = tuple(cache.name for cache in manifest.caches)
        found = Cache(size, bound, projected=True, containers=names, fds=fds if holds_fds else 0)
    else:
        plateaus = (evidence.trends[name].plateau for name in ("live", "uncounted"))
        start = max((plateau.start for plateau in plateaus if plateau), default=0)
        found = Cache(retained(samples, evidence.history.iloc[start:]), bound, projected=False)
    return found if found.bytes >= min(MATERIAL, bound or MATERIAL) or found.fds else None


def _swings(samples: pd.DataFrame) -> "pd.Series[float]":
    """Live bytes show what RSS cannot: memory that was freed into an arena that keeps it."""
    return (samples["peak_rss"] - samples["rss"]).clip(lower=samples["released"]).astype(float)


def mostly_garbage(samples: pd.DataFrame) -> bool:
    """Whether the swing is cycles awaiting the collector, which do not follow the load."""
    return bool(samples["garbage"].max() >= max(MATERIAL, _swings(samples).max() / 2))


def find_saturation(
    samples: pd.DataFrame, capacity: Capacity | None, memory_limit: float | None
) -> Saturation | None:
    loaded = samples.iloc[1:]  # the first job also pays for imports
    if loaded.empty:
        return None
    knee = capacity.knee if capacity else None
    swings = _swings(loaded)
    # The second largest, since start-up memory may be freed once in any quiet.
    backlog = loaded["drained"].nlargest(2 if loaded["settled"].all() else 1).min()
    if backlog >= MATERIAL and loaded["drained"].max() >= swings.max() / 2:
        worst = loaded.iloc[int(loaded["drained"].argmax())]
        return Saturation("backlog", int(worst["drained"]), int(worst["concurrency"]), None, None)
    material = swings > ORDINARY_SWING + ORDINARY_SWING_PER_WORKER * loaded["concurrency"]
    if material.sum() < 2 or mostly_garbage(loaded):
        return None
    by_level = swings[material].groupby(loaded["concurrency"]).max()
    per_job = float((by_level / by_level.index.to_numpy()).median())
    fitting = (
        (SAFE_SHARE_OF_LIMIT * memory_limit - loaded["rss"].iloc[-1]) // per_job
        if memory_limit
        else None
    )
    safe = min((max(1, int(n)) for n in (knee, fitting) if n is not None), default=None)
    return Saturation(
        "in_flight", int(by_level.max()), int(by_level.index[by_level.argmax()]), per_job, safe
    )
