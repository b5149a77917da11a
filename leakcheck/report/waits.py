"""Pictures of how long jobs waited, over time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from leakcheck.analysis.jobs.fairness import oldest_ages
from leakcheck.model.text import printable
from leakcheck.recording import JobLog, Run
from leakcheck.report.figure import BLUE, PALETTE, VERMILLION, highest, legend, time_unit

STRETCHES, MOMENTS = 40, 400
DASHES = ("-", "--", ":", "-.", "-", "--")


def _label(axes: Axes, title: str, unit: str, in_seconds: bool = True) -> None:
    axes.set_title(title, loc="left", fontsize="medium", pad=4)
    axes.set_ylim(0, max(1e-3 if in_seconds else 1, 1.3 * highest(axes)))
    axes.set_xlabel(f"time ({unit})", labelpad=1)
    if in_seconds and highest(axes) < 1:
        axes.yaxis.set_major_formatter(EngFormatter(unit="s"))
    elif in_seconds:
        axes.yaxis.set_major_formatter("{x:,g} s")
    legend(axes, inside=True)


def of_run(waiting: Axes, flying: Axes, run: Run) -> None:
    rows = run.samples[run.samples["completed"] > 0]
    waiting.plot(rows["time"], rows["mean_wait"], ".-", color=BLUE, label="a worker")
    waiting.plot(rows["time"], rows["p95"], "^", markersize=3, color=VERMILLION, label="a job, P95")
    _label(waiting, "Wait for", "s")
    flying.plot(
        rows["time"],
        rows["concurrency"],
        "--",
        drawstyle="steps-mid",
        color=VERMILLION,
        label="asked for",
    )
    flying.plot(rows["time"], rows["in_flight"], ".", color=BLUE, label="in flight")
    _label(flying, "Jobs", "s", in_seconds=False)


def of_log(waiting: Axes, oldest: Axes, log: JobLog, workload: str) -> None:
    attempts = log.attempts
    origin, end = (
        attempts["enqueued"].min(),
        attempts[["enqueued", "started", "finished"]].max().max(),
    )
    unit, size = time_unit(end - origin)
    own = attempts["profile"].astype(object).fillna("default") == workload
    rows = attempts.loc[own & attempts["started"].notna(), ["enqueued", "started"]]
    time = (rows["started"] - origin) / size
    stretch = pd.cut(time, min(STRETCHES, 1 + len(rows) // 4), labels=False)
    waits = (rows["started"] - rows["enqueued"]).groupby(stretch)
    middle = time.groupby(stretch).mean()
    waiting.plot(middle, waits.quantile(0.5), ".-", color=BLUE, label="P50")
    waiting.plot(middle, waits.quantile(0.95), "^--", markersize=3, color=VERMILLION, label="P95")
    _label(waiting, "Wait before the start", unit)

    moments = np.linspace(origin, end, MOMENTS)
    groups = attempts[["enqueued", "started"]].groupby(
        attempts["priority"], observed=True, dropna=False
    )
    ages = [(name, oldest_ages(rows, moments, end)) for name, rows in groups]
    longest = sorted(ages, key=lambda each: -each[1].max())
    for (name, age), colour, dash in zip(longest, PALETTE, DASHES, strict=False):
        label = "" if len(ages) == 1 and pd.isna(name) else printable(f"priority {name}")[:24]
        oldest.plot(
            (moments - origin) / size, age, dash, color=colour, label=label.replace("$", r"\$")
        )
    _label(oldest, "Oldest waiting job, of all workloads", unit)
