"""Memory that only follows a run's load, and is gone by each settled reading."""

from collections.abc import Iterator

import pandas as pd

from leakcheck.analysis.memory.policy import (
    MATERIAL,
    MOSTLY,
    OF_A_RUNTIME,
    ORDINARY_SWING,
    SAFE_SHARE,
    SWING_PER_WORKER,
)
from leakcheck.model.findings import Capacity, Saturation
from leakcheck.model.reasons import Reason, Why, because
from leakcheck.model.records import Phase
from leakcheck.recording import Run


def _swings(samples: pd.DataFrame) -> pd.Series[float]:
    """Live bytes show what RSS cannot: memory that was freed into an arena that keeps it."""
    return (samples["peak_rss"] - samples["rss"]).clip(lower=samples["released"]).astype(float)


def _mostly_garbage(samples: pd.DataFrame) -> bool:
    """Whether the swing is garbage awaiting the collector, which does not follow the load."""
    return bool(samples["garbage"].max() >= max(MATERIAL, MOSTLY * _swings(samples).max()))


def allocator_notes(samples: pd.DataFrame) -> Iterator[Reason]:
    free = samples["rss"] - samples["live"] - samples["uncounted"]
    if (gained := free.iloc[-1] - free.iloc[0]) >= ORDINARY_SWING / MOSTLY:
        yield because(Why.ALLOCATOR_RETENTION, amount=gained)
    if _mostly_garbage(samples):
        yield because(Why.GARBAGE, amount=samples["garbage"].max())


def find_saturation(run: Run, capacity: Capacity | None) -> Saturation | None:
    samples = run.samples
    # The first job pays for imports, and so does a worker that restarts.
    calm = samples["restarts"].rolling(3, center=True, min_periods=1).sum() == 0
    if (loaded := samples[calm].iloc[1:]).empty:
        return None
    # Tooling that drifts, as a browser does, also swings by itself for each worker.
    gauges = (gauge for name in set(run.processes["runtime"]) for gauge in OF_A_RUNTIME[name])
    tooling = max(gauge.leeway * bool(gauge.drift) for gauge in gauges)
    swings = loaded["released"].astype(float) if _mostly_garbage(loaded) else _swings(loaded)
    # The second largest, since start-up memory may be freed once in any quiet.
    backlog = loaded["drained"].nlargest(2 if loaded["settled"].all() else 1).min()
    worst = loaded.iloc[int(loaded["drained"].argmax())]
    if (
        backlog >= MATERIAL + tooling * worst["concurrency"]
        and worst["drained"] >= MOSTLY * swings.max()
    ):
        return Saturation("backlog", int(worst["drained"]), int(worst["concurrency"]), None, None)
    material = swings > ORDINARY_SWING + (SWING_PER_WORKER + tooling) * loaded["concurrency"]
    # Jobs in flight show in the shortest step. A heap that sizes itself swells only with time.
    steps = loaded["phase"] == Phase.STEP
    if material.sum() <= 1 or (steps.any() and not material[steps].any()):
        return None
    by_level = swings[material].groupby(loaded["concurrency"]).max()
    per_job = float((by_level / by_level.index.to_numpy()).median())
    limit = run.manifest.limits.get("memory")
    fitting = limit and (SAFE_SHARE * limit - loaded["rss"].iloc[-1]) // per_job
    safe = [max(1, int(n)) for n in (capacity.knee if capacity else None, fitting) if n is not None]
    highest = int(by_level.index.to_numpy()[by_level.argmax()])
    return Saturation("in_flight", int(by_level.max()), highest, per_job, min(safe, default=None))
