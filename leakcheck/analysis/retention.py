"""Memory that is no leak: what stays up under a ceiling, and what only follows the load."""

import numpy as np
import pandas as pd

from leakcheck.agent.caches import RECENT
from leakcheck.analysis.case import Case
from leakcheck.analysis.fit import Series
from leakcheck.analysis.gauges import column
from leakcheck.model.findings import Cache, Capacity, Saturation
from leakcheck.model.records import DeclaredCache, Phase
from leakcheck.model.units import KIB, MIB

MATERIAL = MIB
USED_PAGE = MIB  # the scripts that Playwright puts in a page on first use
FDS_PER_WORKER = 4  # its connections; more are held by the cache
IDLE_WORKER = 64 * KIB  # a worker's stack, which stays resident after its first jobs
UNCOUNTED_JITTER = 2 * MIB  # arenas that were touched and are free again
# Any busy process swings by a few arenas, and by the temporaries of each worker.
ORDINARY_SWING = 4 * MIB
ORDINARY_SWING_PER_WORKER = 192 * KIB
ORDINARY_SWING_PER_PAGE = 32 * MIB  # a renderer's garbage; a new renderer takes twice that
FEWEST_SWINGS = 2  # one may be start-up
SAFE_SHARE_OF_LIMIT = 0.8


def _retained(case: Case, rows: pd.DataFrame) -> Series:
    """What each of `rows` holds above the baseline."""
    baseline = case.samples.iloc[0]
    counted = sum(
        column(rows, name) - baseline[name] for name in ("live", "page_heap", "ram_files")
    )
    uncounted = column(rows, "uncounted") - baseline["uncounted"]
    jitter = UNCOUNTED_JITTER + IDLE_WORKER * case.samples["concurrency"].max()
    if case.manifest.drift:
        return (
            column(rows, "page_heap")
            - float(baseline["page_heap"])
            - USED_PAGE * column(rows, "pages")
        )
    if case.manifest.jit:  # nothing trims malloc there, so what was once in flight may stay
        in_flight = _swings(case.samples).max() + case.samples["garbage"].max()
        jitter = case.evidence.trends["uncounted"].gauge.leeway + in_flight
    return np.asarray(counted + np.where(uncounted > jitter, uncounted, 0))


def _ordinary_bytes(cache: DeclaredCache) -> float:
    """What hot entries weigh beyond their share is there once, however full the cache gets."""
    return cache.bytes - max(0, cache.hot_bytes - cache.bytes * RECENT / cache.entries)


def _projected(case: Case) -> Cache:
    caches = case.manifest.caches
    last = case.samples[case.samples["phase"] != Phase.CLEARED].iloc[-1:]
    unfilled = [(cache, cache.capacity / cache.entries - 1) for cache in caches]
    size = _retained(case, last)[0] + sum(_ordinary_bytes(cache) * more for cache, more in unfilled)
    fds = last["fds"].iloc[0] + sum(cache.fds * more for cache, more in unfilled)
    names = tuple(cache.name for cache in caches)
    holds_fds = any(cache.fds for cache in caches)
    return Cache(int(size), case.profile.cache_bound, True, names, int(fds) if holds_fds else 0)


def find_cache(case: Case) -> Cache | None:
    bound = case.profile.cache_bound
    material = min(MATERIAL, bound or MATERIAL)
    if case.manifest.caches:
        found = _projected(case)
        return found if found.bytes >= material or found.fds else None
    plateaus = (case.evidence.trends[name].plateau for name in ("live", "page_heap", "uncounted"))
    start = max((plateau.start for plateau in plateaus if plateau), default=0)
    held = _retained(case, case.evidence.history.iloc[start:])
    # It has to stay up to be a cache, and its ceiling is the top of its saw.
    stays_up = np.median(held) >= material or (bound and held.max() > bound)
    fds = case.samples["fds"]
    holds_fds = fds.iloc[-1] - fds.iloc[0] > FDS_PER_WORKER * case.samples["concurrency"].max()
    return (
        Cache(int(held.max()), bound, False, fds=int(fds.iloc[-1]) * bool(holds_fds))
        if stays_up
        else None
    )


def _swings(samples: pd.DataFrame) -> "pd.Series[float]":
    """Live bytes show what RSS cannot: memory that was freed into an arena that keeps it."""
    return (samples["peak_rss"] - samples["rss"]).clip(lower=samples["released"]).astype(float)


def mostly_garbage(samples: pd.DataFrame) -> bool:
    """Whether the swing is garbage awaiting the collector, which does not follow the load."""
    return bool(samples["garbage"].max() >= max(MATERIAL, _swings(samples).max() / 2))


def find_saturation(case: Case, capacity: Capacity | None) -> Saturation | None:
    samples, memory_limit = case.samples, case.manifest.limits.memory
    # The first job pays for imports, and so does a worker that restarts.
    loaded = (
        samples[samples["restarts"].rolling(3, center=True).sum() == 0]
        if samples["restarts"].any()
        else samples.iloc[1:]
    )
    if loaded.empty:
        return None
    knee = capacity.knee if capacity else None
    swings, per_worker = _swings(loaded), ORDINARY_SWING_PER_WORKER
    if case.manifest.drift:
        per_worker = ORDINARY_SWING_PER_PAGE
    elif mostly_garbage(loaded):
        swings = loaded["released"].astype(float)
    # The second largest, since start-up memory may be freed once in any quiet.
    backlog = loaded["drained"].nlargest(2 if loaded["settled"].all() else 1).min()
    if (
        backlog >= MATERIAL
        and not case.manifest.drift
        and loaded["drained"].max() >= swings.max() / 2
    ):
        worst = loaded.iloc[int(loaded["drained"].argmax())]
        return Saturation("backlog", int(worst["drained"]), int(worst["concurrency"]), None, None)
    material = swings > ORDINARY_SWING + per_worker * loaded["concurrency"]
    if material.sum() < FEWEST_SWINGS:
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
        "in_flight",
        int(by_level.max()),
        int(by_level.index.to_numpy()[by_level.argmax()]),
        per_job,
        safe,
    )
