"""A job log's memory snapshots as readings, for each process."""

import numpy as np
import pandas as pd

from leakcheck.analysis.columns import column
from leakcheck.analysis.jobs.lifecycle import in_flight
from leakcheck.analysis.memory.policy import RESIDENT, SHARPER
from leakcheck.model.readings import Falls, Readings

MOST_PROCESSES = 64  # those with the most jobs


def _readings(name: str, rows: pd.DataFrame, falls: Falls | None) -> Readings:
    own = column(rows, "read") == column(rows, "finished")  # a job that ends is not counted there
    return Readings(
        name,
        RESIDENT,
        column(rows, "rss"),
        column(rows, "read") - rows["started"].min(),
        jobs=np.arange(1.0, len(rows) + 1),
        load=in_flight(rows, rows["read"]) + own.astype(float),
        falls=falls,
    )


def readings_of_log(attempts: pd.DataFrame) -> list[Readings]:
    name = next((name for name in ("rss_end", "rss_start") if name in attempts), None)
    if not name:
        return []
    rows = attempts[["started", "finished", "worker", "process", name]].rename(
        columns={name: "rss"}
    )
    rows["read"] = rows["finished" if name == "rss_end" else "started"]
    rows = rows[rows["finished"].notna() & (rows["rss"] > 0)].sort_values("read")
    owner = "process" if rows["process"].notna().any() else "worker"
    if owner == "worker":
        # Threads' snapshots, taken together, move no more from one to the next than one's own do.
        own_step = rows.groupby("worker", observed=True)["rss"].diff().abs().median()
        if not rows["rss"].diff().abs().median() > SHARPER * own_step:
            return [_readings("the one process that ran the jobs", rows, None)] if len(rows) else []
    groups = sorted(rows.groupby(owner, observed=True).indices.items(), key=lambda g: -len(g[1]))
    falls = Falls.COLLECTIONS if owner == "process" else None
    return [_readings(f"{owner} {n}", rows.iloc[at], falls) for n, at in groups[:MOST_PROCESSES]]
