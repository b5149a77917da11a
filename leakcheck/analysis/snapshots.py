"""Turns a job log's memory snapshots into readings that the classifier can judge."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from leakcheck.analysis.gauges import column
from leakcheck.analysis.lifecycle import in_flight
from leakcheck.model.records import Checkpoint, Phase, Reading, Work
from leakcheck.model.units import KIB

READINGS, LEAST_JOBS_PER_READING = 60, 5
MOST_PROCESSES = 64  # those with the most jobs
SAME_PROCESS = 2.0  # threads' snapshots, taken together, step no more than this times one's own
DEFAULTS = (
    asdict(Checkpoint(0, 0, Phase.SOAK, 0, 1, 0, 0, 0, 0, 0, True))
    | asdict(Reading())
    | asdict(Work())
)


def _readings(rows: pd.DataFrame) -> pd.DataFrame:
    """With no forced GC, the lowest snapshot of each stretch stands for its settled reading."""
    rss, jobs = column(rows, "rss"), np.arange(1.0, len(rows) + 1)
    others = in_flight(rows, rows["finished"])
    # What jobs in flight hold is taken off first, or a rising load would read as a leak.
    design = np.column_stack([np.ones(len(rows)), jobs / len(rows), others])
    per_job = max(0.0, np.linalg.lstsq(design, rss, rcond=None)[0][2]) if others.std() else 0.0
    count = max(1, min(READINGS, len(rows) // LEAST_JOBS_PER_READING))
    table = (
        rows.assign(floor=rss - per_job * others, jobs=jobs, concurrency=others + 1)
        .groupby(np.arange(len(rows)) * count // len(rows))
        .agg(
            time=("finished", "last"),
            jobs=("jobs", "last"),
            rss=("floor", "min"),
            concurrency=("concurrency", "max"),
            completed=("jobs", "size"),
        )
    )
    time = table["time"] - rows["started"].min()
    return pd.DataFrame(
        DEFAULTS
        | {
            **{str(name): table[name] for name in table},
            "jobs": table["jobs"].astype(int),
            "time": time + 1e-6 * np.arange(len(table)),  # logs with whole seconds have ties
            "seconds": time.diff().fillna(0) + 1e-6,
            "uncounted": table["rss"],
            "peak_rss": table["rss"] + per_job * table["concurrency"],
        }
    )


def by_process(attempts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    name = next((name for name in ("rss_end", "rss_start") if name in attempts), None)
    if not name:
        return {}
    rows = attempts[["started", "finished", "worker", "process", name]].rename(
        columns={name: "rss"}
    )
    rows = rows[rows["finished"].notna() & (rows["rss"] > 0)].sort_values("finished")
    owner = "process" if rows["process"].notna().any() else "worker"
    if owner == "worker":
        own_step = rows.groupby("worker", observed=True)["rss"].diff().abs().median()
        if not rows["rss"].diff().abs().median() > SAME_PROCESS * own_step + 4 * KIB:
            return {"the one process that ran the jobs": _readings(rows)} if len(rows) else {}
    groups = sorted(rows.groupby(owner, observed=True).indices.items(), key=lambda g: -len(g[1]))
    return {f"{owner} {label}": _readings(rows.iloc[at]) for label, at in groups[:MOST_PROCESSES]}
