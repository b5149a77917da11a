"""Each workload's waiting, running and failing against concurrency, from a log or a run."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakcheck.agent.classify import CLASSES
from leakcheck.analysis.capacity import log_knee, steps
from leakcheck.analysis.columns import column
from leakcheck.analysis.jobs import delivery, fairness, levels
from leakcheck.analysis.jobs.outage import find_outage
from leakcheck.model.findings import Capacity
from leakcheck.model.lifecycle import Lifecycle, Outage, Workload

AXES = ("concurrency", "overall")  # a workload's own jobs in flight, and those of all
INSTANT = 1e-6  # seconds
MOST_WORKLOADS = 50  # the commonest
QUEUEING = 0.25  # the mean wait over the mean run, from which there is a queue to speak of
WAITING_SHARE = 0.05  # of the jobs: this many have to queue for the pool's size to show
BUSY = 0.9  # of the highest concurrency
SLOWED = 2.0  # the last fifth's run time over the first's: the queue is then the jobs' doing


def in_flight(attempts: pd.DataFrame, moments: pd.Series[float]) -> NDArray[np.int64]:
    """Attempts that never finished are left out: a killed one would count for ever."""
    done = attempts[attempts["finished"].notna()]
    begun, ended = (
        np.sort(column(done, name)).searchsorted(moments, "right")
        for name in ("started", "finished")
    )
    return np.asarray(begun - ended)


def _with_concurrency(done: pd.DataFrame, name: str) -> pd.DataFrame:
    at_start = np.maximum(1, in_flight(done, done["started"]))
    if not done["failed"].any():
        return done.assign(**{name: at_start, f"{name}_met": at_start})
    at_end = in_flight(done, done["finished"] - INSTANT)
    return done.assign(**{name: at_start, f"{name}_met": np.maximum(at_start, at_end)})


def counted(values: pd.Series[str]) -> dict[str, int]:
    return {
        str(name): int(count)
        for name, count in values.value_counts().head(MOST_WORKLOADS).items()
        if count
    }


def _full_cores(cpu: pd.Series[float]) -> float | None:
    """A log does not say how many cores there are, but use that stays at a whole number does."""
    usual = float(cpu.median()) if cpu.notna().any() else 0.0
    cores = max(1, round(cpu.quantile(0.95))) if usual else 1
    return float(cores) if BUSY * cores <= usual <= cores / BUSY else None


def _shares_a_pool(done: pd.DataFrame) -> bool:
    """Its workers run other jobs too, or all jobs explain its run times better than its own do."""
    if (done["overall"] <= done["concurrency"]).all():
        return False
    if done["shares_workers"].mean() > 0.5:
        return True
    own, overall = (done["run"].groupby(done[axis]).transform("mean") for axis in AXES)
    slows = log_knee.slows_down(column(done, "overall"), column(done, "run"))
    return slows and bool(overall.var() > own.var())


def _workload(name: str, every: pd.DataFrame, origin: float) -> Workload:
    every = _with_concurrency(every, "concurrency")
    done, outage = every, None
    if rows := find_outage(every):
        began, ended = every["started"].iloc[rows.start], every["finished"].iloc[rows].max()
        outage = Outage(began - origin, ended - began, rows.stop - rows.start)
        done = every[(every["started"] < began) | (every["enqueued"] > ended)]
    shared = _shares_a_pool(done)
    axis, wait, run = AXES[shared], float(done["wait"].mean()), float(done["run"].mean())
    table, good = levels.by_level(done, axis), done[~done["failed"]]
    # A job fails of what it meets later on, too.
    met = levels.by_level(done, f"{axis}_met") if len(good) < len(done) else table
    knee = min(filter(None, (levels.slowdown_knee(table), levels.failure_knee(met))), default=None)
    slows = log_knee.slows_down(column(good, axis), column(good, "run"))
    # A wait that happens while workers are free is a delay, and more workers would not shorten it.
    waited, solid = done[done["wait"] > QUEUEING * run], table.index[~table["thin"]]
    top = int(solid.max() if len(solid) else table.index.max())
    own_busy = waited[axis] >= BUSY * top
    queued = (
        len(waited) >= WAITING_SHARE * len(done) and (waited["all_busy"] | own_busy).mean() > 0.5
    )
    fifth = max(1, len(done) // 5)
    slowed = done["run"].iloc[-fifth:].median() > SLOWED * done["run"].iloc[:fifth].median()
    cpu = done[done[axis] >= BUSY * top].filter(like="cpu_")
    cpu_full = _full_cores(cpu.max(axis="columns")) if len(cpu.columns) else None
    limited = knee or slows or slowed or cpu_full
    bottleneck = "workers" if queued and wait > QUEUEING * run and not limited else "jobs"
    if queued and not knee:
        knee = top if own_busy.mean() > 0.5 else int(waited["overall"].median())
    return Workload(
        name,
        knee,
        bottleneck,
        wait,
        run,
        levels.slowdown(levels.as_levels(table)),
        levels.as_levels(levels.by_level(every, axis) if outage else table),
        shared,
        slows,
        cpu_full,
        levels.failures_from(met),
        outage,
        levels.as_levels(levels.by_level(every, f"{axis}_met") if outage else met),
    )


def _shares_workers(done: pd.DataFrame) -> pd.Series[bool]:
    owner = "process" if done["process"].notna().any() else "worker"
    return done.groupby(owner, observed=True)["profile"].transform("nunique") > 1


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
    kept = ["enqueued", "started", "finished", "profile", "failed", "error", "worker", "process"]
    kept += [f"{what}_{when}" for what in ("cpu", "rss") for when in ("start", "end")]
    done = attempts.loc[
        attempts["finished"].notna(), attempts.columns.intersection(kept)
    ].sort_values("started")
    done = _with_concurrency(done, "overall")
    overall, busiest = done["overall"], done["overall"].quantile(0.99)
    done = done.assign(
        wait=done["started"] - done["enqueued"],
        run=done["finished"] - done["started"],
        all_busy=overall >= BUSY * busiest,
        shares_workers=done["profile"].nunique() > 1 and _shares_workers(done),
    )
    groups = done.groupby("profile", observed=True, dropna=False)
    largest = sorted(groups.indices.items(), key=lambda group: -len(group[1]))[:MOST_WORKLOADS]
    failures, origin = attempts[attempts["failed"]], attempts["enqueued"].min()
    return Lifecycle(
        total=len(attempts),
        failed=len(failures),
        errors=counted(failures["error"]),
        workloads=tuple(
            _workload("default" if pd.isna(name) else str(name), done.iloc[rows], origin)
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
    table = visits.drop(columns=counts).assign(rss=visits["peak_rss"]).join(sums)
    stepped = levels.as_levels(table)
    rows = delivery.judged_load(samples)
    jobs = max(1, rows["completed"].sum())
    wait = float((rows["mean_wait"] * rows["completed"]).sum() / jobs)
    run = float((rows["in_flight"] * rows["seconds"]).sum() / jobs)
    knee, cpu_full = found.knee if found else None, _full_cores(rows["cpu"])
    slows = bool(knee and knee < rows["concurrency"].max())
    short = wait > run and rows["undelivered"].any() and not (slows or cpu_full)
    workload = Workload(
        *(name, knee, "workers" if short else "jobs", wait, run, levels.slowdown(stepped), stepped),
        slows=slows,
        cpu_full=cpu_full,
        failures_from=levels.failures_from(table[table["completed"] > 0]),
    )
    errors = {each: count for each in CLASSES if (count := int(samples[f"failed_{each}"].sum()))}
    return Lifecycle(
        int(samples["jobs"].iloc[-1]), int(samples["failed"].sum()), errors, (workload,)
    )
