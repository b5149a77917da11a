"""Each workload's waiting, running and failing against concurrency, from a log or a run."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakcheck.agent.classify import CLASSES
from leakcheck.analysis.capacity import log_knee, steps
from leakcheck.analysis.columns import column
from leakcheck.analysis.jobs import delivery, fairness
from leakcheck.model.findings import Capacity
from leakcheck.model.lifecycle import Level, Lifecycle, Workload

LEAST_JOBS_AT_LEVEL = 10
EXACT_LEVELS, LEVELS_PER_DOUBLING = 128, 32  # above that concurrency, levels are pooled
MOST_WORKLOADS = 50  # the commonest
QUEUEING = 0.25  # the mean wait over the mean run, from which there is a queue to speak of
WAITING_SHARE = 0.05  # of the jobs: this many have to queue for the pool's size to show
BUSY = 0.9  # of the highest concurrency
SLOWED = 2.0  # the last fifth's run time over the first's: the queue is then the jobs' doing


def in_flight(attempts: pd.DataFrame, moments: "pd.Series[float]") -> NDArray[np.int64]:
    """Attempts that never finished are left out: a killed one would count for ever."""
    done = attempts[attempts["finished"].notna()]
    begun, ended = (
        np.sort(column(done, name)).searchsorted(moments, "right")
        for name in ("started", "finished")
    )
    return np.asarray(begun - ended)


def counted(values: "pd.Series[str]") -> dict[str, int]:
    return {
        str(name): int(count)
        for name, count in values.value_counts().head(MOST_WORKLOADS).items()
        if count
    }


def _levels(done: pd.DataFrame) -> pd.DataFrame:
    # The concurrency at a job's start does not depend on how long that job then takes.
    level = done["concurrency"].to_numpy()
    pooled = 2 ** (np.round(np.log2(level) * LEVELS_PER_DOUBLING) / LEVELS_PER_DOUBLING)
    done = done.assign(level=np.where(level > EXACT_LEVELS, pooled.round().astype(int), level))
    groups, successes = done.groupby("level"), done[~done["failed"]].groupby("level")["run"]
    table = groups.agg(
        completed=("run", "size"),
        failed=("failed", "sum"),
        mean=("run", "mean"),
        error=("run", "sem"),
    )
    table = table.join(
        successes.quantile(np.array([0.5, 0.95]))
        .unstack()
        .reindex(columns=[0.5, 0.95])
        .set_axis(["p50", "p95"], axis="columns")
    )
    for name in ("cpu", "rss"):
        table[name] = groups[f"{name}_end"].median() if f"{name}_end" in done else np.nan
    errors = done[done["failed"]].groupby(["level", "error"], observed=True).size().unstack()
    table = (
        table.join(errors.rename(columns=lambda name: f"failed_{name}")) if len(errors) else table
    )
    successes_per_job = 1 - table["failed"] / table["completed"]
    table["throughput"] = table.index * successes_per_job / table["mean"].clip(lower=1e-9)
    enough = table[table["completed"] >= LEAST_JOBS_AT_LEVEL]
    return enough if len(enough) else table


def _as_levels(table: pd.DataFrame) -> tuple[Level, ...]:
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
            {
                name: int(row[f"failed_{name}"])
                for name in CLASSES
                if row.get(f"failed_{name}", 0) > 0
            },
        )
        for level, row in zip(table.index, table.to_dict("records"), strict=True)
    )


def _slowdown(levels: tuple[Level, ...]) -> float:
    timed = [level.p50 for level in levels if level.p50]
    return timed[-1] / timed[0] if timed else 1.0


def _bend(table: pd.DataFrame) -> int | None:
    table = table[(table["completed"] >= LEAST_JOBS_AT_LEVEL) & (table["mean"] > 0)]
    if len(table) < 2:
        return None
    levels = table.index.to_numpy(dtype=float)
    knees = (
        log_knee.slowdown_knee(levels, column(table, "mean"), column(table, "error")),
        log_knee.failure_knee(levels, column(table, "completed"), column(table, "failed")),
    )
    return min(filter(None, knees), default=None)


def _workload(name: str, done: pd.DataFrame) -> Workload:
    done = done.assign(concurrency=np.maximum(1, in_flight(done, done["started"])))
    table, wait, run = _levels(done), float(done["wait"].mean()), float(done["run"].mean())
    knee, levels = _bend(table), _as_levels(table)
    if not knee and (done["overall"] > done["concurrency"]).any():
        knee = _bend(_levels(done.assign(concurrency=done["overall"])))  # of a pool that all share
    # A wait that happens while workers are free is a delay, and more workers would not shorten it.
    waited = done[done["wait"] > QUEUEING * run]
    own_busy = waited["concurrency"] >= BUSY * levels[-1].concurrency
    busy = waited["all_busy"] | own_busy
    queued = len(waited) >= WAITING_SHARE * len(done) and busy.mean() > 0.5
    fifth = max(1, len(done) // 5)
    slowed = done["run"].iloc[-fifth:].median() > SLOWED * done["run"].iloc[:fifth].median()
    short_of_workers = queued and wait > QUEUEING * run and not knee and not slowed
    if queued and not knee:
        knee = levels[-1].concurrency if own_busy.mean() > 0.5 else int(waited["overall"].median())
    return Workload(
        name, knee, "workers" if short_of_workers else "jobs", wait, run, _slowdown(levels), levels
    )


def retries(attempts: pd.DataFrame) -> pd.DataFrame:
    """Each attempt after a first, with when it started and how the one before it ended."""
    again = attempts[attempts["attempt"] > 1]
    before = attempts[attempts["id"].isin(again["id"])].drop_duplicates(
        ["id", "attempt"], keep="last"
    )
    before = before.assign(attempt=before["attempt"] + 1)[
        ["id", "attempt", "finished", "error", "code", "step"]
    ]
    joined = again[["id", "attempt", "started"]].merge(before, how="left", on=["id", "attempt"])
    reason = (
        joined["code"].astype(object).fillna(joined["error"].astype(object)).fillna("not recorded")
    )
    return joined.assign(reason=reason, delay=joined["started"] - joined["finished"]).drop(
        columns="finished"
    )


def of_log(attempts: pd.DataFrame) -> Lifecycle:
    kept = ["enqueued", "started", "finished", "profile", "failed", "error", "cpu_end", "rss_end"]
    done = attempts.loc[
        attempts["finished"].notna(), attempts.columns.intersection(kept)
    ].sort_values("started")
    overall = in_flight(done, done["started"])
    busiest = np.quantile(overall, 0.99) if len(done) else 0
    done = done.assign(
        wait=done["started"] - done["enqueued"],
        run=done["finished"] - done["started"],
        overall=np.maximum(1, overall),
        all_busy=overall >= BUSY * busiest,
    )
    groups = done.groupby("profile", observed=True, dropna=False)
    largest = sorted(groups.indices.items(), key=lambda group: -len(group[1]))[:MOST_WORKLOADS]
    failures = attempts[attempts["failed"]]
    return Lifecycle(
        total=len(attempts),
        failed=len(failures),
        errors=counted(failures["error"]),
        workloads=tuple(
            _workload("default" if pd.isna(name) else str(name), done.iloc[rows])
            for name, rows in largest
        ),
        queues=fairness.queues(attempts),
        retries=counted(retries(attempts)["reason"]),
        failed_steps=counted(failures["step"]),
    )


def of_run(samples: pd.DataFrame, name: str, found: Capacity | None) -> Lifecycle:
    """From the samples' aggregates, so that it costs the same for any number of jobs."""
    counts = ["completed", "failed", *(f"failed_{each}" for each in CLASSES)]
    sums = steps.steps(samples).groupby("concurrency")[counts].sum()
    visits = steps.best_visits(samples)
    levels = _as_levels(visits.drop(columns=counts).assign(rss=visits["peak_rss"]).join(sums))
    rows = delivery.judged_load(samples)
    jobs = max(1, rows["completed"].sum())
    wait = float((rows["mean_wait"] * rows["completed"]).sum() / jobs)
    run = float((rows["in_flight"] * rows["seconds"]).sum() / jobs)
    bottleneck = "workers" if wait > run and rows["undelivered"].any() else "jobs"
    workload = Workload(
        name, found.knee if found else None, bottleneck, wait, run, _slowdown(levels), levels
    )
    errors = {each: count for each in CLASSES if (count := int(samples[f"failed_{each}"].sum()))}
    return Lifecycle(
        int(samples["jobs"].iloc[-1]), int(samples["failed"].sum()), errors, (workload,)
    )
