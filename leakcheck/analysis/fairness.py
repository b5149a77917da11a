"""Who waits longest, and who is passed over."""

import contextlib

import numpy as np
import pandas as pd

from leakcheck.analysis.gauges import column
from leakcheck.model.lifecycle import Queue

# Priorities are meant to make some jobs wait. It is starvation when later jobs go first for this
# many run times, or, for a job that is still waiting, for this share of the log.
STARVED_RUNS, STILL_WAITING_RUNS, STILL_WAITING_SHARE = 100, 10, 0.1
LEAST_SECONDS = 1.0
MOST_QUEUES = 100  # those that wait longest


def _value(label: object) -> int | float | str | None:
    with contextlib.suppress(ValueError, OverflowError):
        number = float(str(label).replace(",", "."))
        return None if np.isnan(number) else int(number) if number == int(number) else number
    return None if label is pd.NA else str(label)


def queues(attempts: pd.DataFrame) -> tuple[Queue, ...]:
    rows = attempts[["enqueued", "started", "finished", "priority", "profile"]].sort_values(
        ["enqueued", "started"]
    )
    end = np.nanmax(rows[["enqueued", "started", "finished"]].max())
    started, never = column(rows, "started"), rows["started"].isna().to_numpy()
    # When the first job that came later was started. In a fair queue, however long, that is after.
    overtaken = np.minimum.accumulate(np.where(never, np.inf, started)[::-1])[::-1]
    served = np.where(never, end, started)
    run = float(np.nan_to_num((rows["finished"] - rows["started"]).mean()))
    still = max(STILL_WAITING_RUNS * run, STILL_WAITING_SHARE * (end - rows["enqueued"].iloc[0]))
    allowed = np.maximum(
        LEAST_SECONDS, np.where(never, min(still, STARVED_RUNS * run), STARVED_RUNS * run)
    )
    rows = rows.assign(
        age=served - rows["enqueued"], never=never, starved=served - overtaken > allowed
    )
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
