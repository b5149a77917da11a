"""Whether the jobs did their work, so that the memory readings mean something."""

from collections.abc import Iterator

import pandas as pd

from leakcheck.analysis.capacity import DRIVER_BUSY, SHORTEST_STEP, steps
from leakcheck.model.records import Manifest, Notice, Phase

MOSTLY = 0.55  # a little over half, so that a job that fails every other time is still judged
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
    soak = rows[rows["phase"].isin([Phase.SOAK, Phase.CLEARED])]
    return soak if len(soak) else rows[rows["concurrency"] <= highest_working_level(samples)]


def _commonest_error(manifest: Manifest) -> str:
    error = max(manifest.errors.values(), key=lambda each: each.count, default=None)
    return error.message if error else ""


def why_unmeasured(samples: pd.DataFrame, manifest: Manifest) -> str | None:
    if manifest.fault:
        return manifest.fault
    rows = judged_load(samples)
    # Jobs that began to fail late would level off any leak.
    for part, which in (
        (rows, "the jobs"),
        (rows.iloc[-max(2, len(rows) // 4) :], "the last jobs"),
    ):
        if (rate := failure_rate(part)) > MOSTLY:
            alone = samples[samples["concurrency"] == 1]
            hint = (
                " Alone they succeed: try --max-concurrency 1."
                if not alone["failed"].any() and part["concurrency"].min() > 1
                else ""
            )
            return (
                f"{rate:.0%} of {which} failed.{hint} The commonest"
                f" error:\n{_commonest_error(manifest)}"
            )
    for each in manifest.exercised:
        if each.required and each.completed and each.failed == each.completed:
            return (
                f"The {each.kind} {each.name} failed all {each.completed:,} times, so the code"
                f" behind it was not measured. The commonest error:\n{_commonest_error(manifest)}"
            )
    tasks = [part.completed for part in manifest.exercised if part.kind == "task"]
    return "None of the locustfile's tasks ever ran." if tasks and not any(tasks) else None


def never_ran(manifest: Manifest) -> str | None:
    idle = [f"{part.kind} {part.name}" for part in manifest.exercised if not part.completed]
    return f"A pass has to cover the {', the '.join(idle)}, which never ran." if idle else None


def notices(samples: pd.DataFrame, manifest: Manifest) -> Iterator[Notice]:
    if failed := samples["failed"].sum():
        last_line = _commonest_error(manifest).rpartition("\n")[2]
        yield Notice(
            "jobs_failed",
            f"{failed:,} jobs ({failure_rate(samples):.1%}) failed, most often with {last_line}",
        )
    missed, due = (
        samples["undelivered"].sum(),
        (samples["undelivered"] + samples["completed"])[samples["phase"] != Phase.STEP].sum(),
    )
    if missed > UNDELIVERED_SHARE * due:
        yield Notice(
            "undelivered_load",
            f"{missed:,} of {due:,} arrivals ({missed / due:.0%}) never started, as every worker"
            " was busy."
            " Lower --rate or raise --concurrency.",
        )
    if (samples["driver_busy"][samples["seconds"] >= SHORTEST_STEP] >= DRIVER_BUSY).any():
        yield Notice(
            "driver_bottleneck",
            "leakcheck's HTTP driver used a whole core, so the service may take more than it got.",
        )
