"""Whether the jobs did their work, so that the memory readings mean something."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from leakcheck.analysis.capacity.steps import DRIVER_BUSY, SHORTEST_STEP, steps
from leakcheck.model.reasons import Reason, Why, because
from leakcheck.model.records import Phase
from leakcheck.recording import Run
from leakcheck.recording.manifest import Manifest

MOSTLY = 0.55  # a little over half, so that a job that fails every other time is still judged
# A program that takes a job wakes for it, which costs this many seconds, beyond its idle use.
LEAST_CPU, IDLE_MARGIN = 5e-6, 2
UNDELIVERED_SHARE = 0.01  # less is the last arrivals of each stretch


def failure_rate(rows: pd.DataFrame) -> float:
    return float(rows["failed"].sum() / max(1, rows["completed"].sum()))


def highest_working_level(samples: pd.DataFrame) -> int:
    """The top step whose jobs mostly succeed; past the knee, failing is a finding and no fault."""
    sums = steps(samples).groupby("concurrency")[["failed", "completed"]].sum()
    return int(max(sums.index[sums["failed"] <= sums["completed"] / 2], default=1))


def judged_load(samples: pd.DataFrame) -> pd.DataFrame:
    """The stretches that the failure rate and P95 are taken from."""
    rows = samples[samples["completed"] > 0]
    soak = rows[rows["phase"] == Phase.SOAK]
    return soak if len(soak) else rows[rows["concurrency"] <= highest_working_level(samples)]


def jobs_per_second(samples: pd.DataFrame) -> float | None:
    """Under the load that is judged."""
    soak = samples["phase"].to_numpy() == Phase.SOAK
    rows = soak if soak.any() else slice(None)
    seconds = samples["seconds"].to_numpy()[rows].sum()
    return float(samples["completed"].to_numpy()[rows].sum() / seconds) if seconds else None


def jobs_of(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """The jobs of those stretches."""
    in_them = np.repeat(run.samples.index.isin(rows.index), run.samples["completed"])
    return run.jobs.iloc[np.flatnonzero(in_them[: len(run.jobs)])]


def p95(jobs: pd.DataFrame) -> float | None:
    latency = (jobs["finished"] - jobs["enqueued"]).dropna()
    return float(np.quantile(latency, 0.95)) if len(latency) else None


def _commonest_error(manifest: Manifest) -> str:
    error = max(manifest.errors.values(), key=lambda each: each.count, default=None)
    return error.message if error else ""


def fault_of(manifest: Manifest) -> tuple[Reason, ...]:
    return (because(Why.FAULT, message=manifest.fault),) if manifest.fault else ()


def _worked(rows: pd.DataFrame, idle_cpu: float) -> bool:
    beyond_idle = ((rows["cpu"] - IDLE_MARGIN * idle_cpu) * rows["stretch_seconds"]).sum()
    return bool(beyond_idle > LEAST_CPU * rows["completed"].sum())


def why_unmeasured(samples: pd.DataFrame, manifest: Manifest) -> tuple[Reason, ...]:
    if manifest.fault:
        return fault_of(manifest)
    rows, commonest = (
        judged_load(samples),
        because(Why.COMMONEST_ERROR, message=_commonest_error(manifest)),
    )
    # Jobs that began to fail late would level off any leak.
    late = rows.iloc[-max(2, len(rows) // 4) :]
    for part, why in ((rows, Why.MOST_JOBS_FAILED), (late, Why.LAST_JOBS_FAILED)):
        if (rate := failure_rate(part)) > MOSTLY:
            alone = samples[samples["concurrency"] == 1]
            in_company = not alone["failed"].any() and part["concurrency"].min() > 1
            return (
                because(why, rate=rate),
                *[because(Why.SUCCEED_ALONE)] * int(in_company),
                commonest,
            )
    for each in manifest.exercised:
        if each.required and each.completed and each.failed == each.completed:
            return because(Why.ALWAYS_FAILED, **vars(each)), commonest
    if manifest.idle_cpu is not None and not _worked(rows, manifest.idle_cpu):
        return (because(Why.DID_NO_WORK),)
    tasks = [each.completed for each in manifest.exercised if each.kind == "task"]
    return (because(Why.NO_TASK_RAN),) if tasks and not any(tasks) else ()


def notes(samples: pd.DataFrame, manifest: Manifest) -> Iterator[Reason]:
    if failed := samples["failed"].sum():
        error = _commonest_error(manifest).rpartition("\n")[2]
        yield because(Why.JOBS_FAILED, failed=failed, rate=failure_rate(samples), error=error)
    missed = samples["undelivered"].sum()
    due = (samples["undelivered"] + samples["completed"])[samples["phase"] != Phase.STEP].sum()
    if missed > UNDELIVERED_SHARE * due:
        yield because(Why.UNDELIVERED_LOAD, missed=missed, due=due, rate=missed / due)
    if (samples["driver_busy"][samples["seconds"] >= SHORTEST_STEP] >= DRIVER_BUSY).any():
        yield because(Why.DRIVER_BOTTLENECK)


def ran_out(samples: pd.DataFrame, manifest: Manifest) -> bool:
    """Whether the last jobs mostly failed for want of a resource. A 503 only sheds load."""
    last = samples.iloc[-1]
    return not manifest.exercised and bool(last["failed_resource"] > last["completed"] / 2)
