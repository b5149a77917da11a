"""A workload's jobs by the concurrency at which they started, and the knee among those levels."""

import numpy as np
import pandas as pd

from leakcheck.agent.classify import CLASSES
from leakcheck.analysis.capacity import log_knee
from leakcheck.analysis.columns import column
from leakcheck.model.lifecycle import FailuresFrom, Level

LEAST_JOBS_AT_LEVEL = 10
EXACT_LEVELS, LEVELS_PER_DOUBLING = 128, 32  # above that concurrency, levels are pooled


def by_level(done: pd.DataFrame, axis: str) -> pd.DataFrame:
    """The concurrency at a job's start does not depend on how long that job then takes."""
    level = done[axis].to_numpy()
    pooled = 2 ** (np.round(np.log2(level) * LEVELS_PER_DOUBLING) / LEVELS_PER_DOUBLING)
    done = done.assign(level=np.where(level > EXACT_LEVELS, pooled.round().astype(int), level))
    groups, successes = done.groupby("level"), done[~done["failed"]].groupby("level")["run"]
    table = groups.agg(
        completed=("run", "size"),
        failed=("failed", "sum"),
        mean=("run", "mean"),
        error=("run", "sem"),
        own=("concurrency", "mean"),
    )
    quantiles = successes.quantile(np.array([0.5, 0.95])).unstack().reindex(columns=[0.5, 0.95])
    table = table.join(quantiles.set_axis(["p50", "p95"], axis="columns"))
    for name in ("cpu", "rss"):
        recorded = list(done.columns.intersection([f"{name}_start", f"{name}_end"]))
        table[name] = groups[recorded].median().max(axis="columns") if recorded else np.nan
    errors = done[done["failed"]].groupby(["level", "error"], observed=True).size().unstack()
    if len(errors):
        table = table.join(errors.rename(columns=lambda name: f"failed_{name}"))
    successes_per_job = 1 - table["failed"] / table["completed"]
    table["throughput"] = table["own"] * successes_per_job / table["mean"].clip(lower=1e-9)
    return table.assign(thin=table["completed"] < LEAST_JOBS_AT_LEVEL)


def as_levels(table: pd.DataFrame) -> tuple[Level, ...]:
    def known(value: float) -> float | None:
        return None if pd.isna(value) else float(value)

    return tuple(
        Level(
            int(level),
            int(row["completed"]),
            int(row["failed"]),
            float(row["throughput"]),
            known(row["p50"]) or 0.0,
            known(row["p95"]) or 0.0,
            known(row["cpu"]),
            known(row["rss"]),
            {n: int(row[f"failed_{n}"]) for n in CLASSES if row.get(f"failed_{n}", 0) > 0},
            bool(row.get("thin", False)),
        )
        for level, row in zip(table.index, table.to_dict("records"), strict=True)
    )


def slowdown(levels: tuple[Level, ...]) -> float:
    timed = [level for level in levels if level.p50]
    solid = [level for level in timed if not level.thin]
    timed = solid if len(solid) > 1 else timed
    return timed[-1].p50 / timed[0].p50 if timed else 1.0


def failures_from(table: pd.DataFrame) -> FailuresFrom | None:
    counts = column(table, "completed"), column(table, "failed")
    return log_knee.failures_from(table.index.to_numpy(dtype=float), *counts)


def slowdown_knee(table: pd.DataFrame) -> int | None:
    if len(table := table[table["mean"] > 0]) < 2:
        return None
    levels, jobs, mean = (
        table.index.to_numpy(float),
        *(column(table, n) for n in ("completed", "mean")),
    )
    # A few jobs say little of their own spread, so they borrow that of all levels.
    variances = np.nan_to_num(jobs * (column(table, "error") / mean) ** 2)
    spread = np.sqrt(np.average(variances, weights=jobs - 1)) if jobs.max() > 1 else 1
    error = np.where(
        table["thin"],
        spread * np.maximum(mean, np.average(mean, weights=jobs)) / np.sqrt(jobs),
        table["error"],
    )
    return log_knee.slowdown_knee(levels, mean, error)


def failure_knee(table: pd.DataFrame) -> int | None:
    counts = column(table, "completed"), column(table, "failed")
    return log_knee.failure_knee(table.index.to_numpy(float), *counts) if len(table) > 1 else None
