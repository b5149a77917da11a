"""Who waits longest, and who is passed over."""

import contextlib

import numpy as np
import pandas as pd

from leakcheck.analysis.columns import column
from leakcheck.model.lifecycle import Queue
from leakcheck.model.readings import Floats

# Priorities are meant to make some jobs wait. It is starvation when later jobs go first for this
# many run times, or for so many run times and such a share of the log; less if it never started.
STARVED_RUNS = 100
STARTED_LATE, STILL_WAITING = (20, 1 / 3), (10, 0.1)
JOBS_PER_WORKER = 10  # with fewer, the workers' names do not show whom they serve
LEAST_SECONDS = 1.0
MOST_QUEUES = 100  # those that wait longest


def _value(label: object) -> int | float | str | None:
    with contextlib.suppress(ValueError, OverflowError):
        number = float(str(label).replace(",", "."))
        return None if np.isnan(number) else int(number) if number == int(number) else number
    return None if label is pd.NA else str(label)


def _overtaken(started: Floats) -> Floats:
    """When the first job that came later was started. In a fair queue, that is after its own."""
    return np.minimum.accumulate(np.nan_to_num(started, nan=np.inf)[::-1])[::-1]


def _with_workers_of_their_own(rows: pd.DataFrame) -> list[str]:
    jobs = rows.groupby(["profile", "worker"], observed=True).size()
    shared = jobs.groupby("worker", observed=True).transform("size") > 1
    own = ~shared.groupby("profile", observed=True).any()
    return list(own.index[own & (jobs.groupby("profile", observed=True).mean() >= JOBS_PER_WORKER)])


def _passed_over_since(rows: pd.DataFrame) -> Floats:
    started = column(rows, "started")
    since = _overtaken(started)
    # Jobs of another queue overtake nobody, for as long as this one is served.
    for profile in _with_workers_of_their_own(rows)[:MOST_QUEUES]:
        own = (rows["profile"] == profile).to_numpy()
        unserved = np.maximum(since[own], np.nan_to_num(started[own]).max())
        since[own] = np.minimum(_overtaken(started[own]), unserved)
    return since


def queues(attempts: pd.DataFrame) -> tuple[Queue, ...]:
    times = ["enqueued", "started", "finished"]
    rows = attempts[[*times, "priority", "profile", "worker", "attempt"]].sort_values(times[:2])
    end, never = np.nanmax(rows[times].max()), rows["started"].isna().to_numpy()
    served, span = np.where(never, end, rows["started"]), end - rows["enqueued"].iloc[0]
    run = float(np.nan_to_num((rows["finished"] - rows["started"]).mean()))
    still, late = (max(runs * run, share * span) for runs, share in (STILL_WAITING, STARTED_LATE))
    allowed = np.where(never, still, late).clip(max=STARVED_RUNS * run).clip(LEAST_SECONDS)
    # A retry waits on purpose, and may carry the time at which its first attempt was enqueued.
    starved = (served - _passed_over_since(rows) > allowed) & (rows["attempt"] <= 1)
    rows = rows.assign(age=served - rows["enqueued"], never=never, starved=starved)
    groups = rows.groupby(["priority", "profile"], observed=True, dropna=False)
    table = groups.agg(age=("age", "max"), never=("never", "sum"), starved=("starved", "any"))
    worst = table.sort_values(["starved", "age"], ascending=False).head(MOST_QUEUES).reset_index()
    return tuple(
        Queue(
            _value(row["priority"]),
            None if pd.isna(row["profile"]) else row["profile"],
            row["age"],
            row["never"],
            row["starved"],
        )
        for row in worst.to_dict("records")
    )


def oldest_ages(attempts: pd.DataFrame, moments: Floats, end: float) -> Floats:
    """How long the oldest of the waiting jobs had waited, at each moment."""
    rows = attempts.sort_values("enqueued")
    served = np.maximum.accumulate(np.nan_to_num(column(rows, "started"), nan=end + 1))
    enqueued = np.append(column(rows, "enqueued"), np.inf)
    return np.asarray((moments - enqueued[served.searchsorted(moments, "right")]).clip(0))
