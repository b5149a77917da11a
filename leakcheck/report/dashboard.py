"""The saturation dashboard: six measures against concurrency, or against time without steps."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from leakcheck.analysis.capacity.steps import steps
from leakcheck.model.findings import Findings
from leakcheck.model.lifecycle import Workload
from leakcheck.model.units import MIB
from leakcheck.recording import Run
from leakcheck.report.figure import BLUE, VERMILLION, Picture
from leakcheck.report.wording import printable

STYLES = (
    {"color": BLUE, "marker": "o", "linestyle": "-"},
    {"color": VERMILLION, "marker": "^", "linestyle": "--"},
)
# Each panel's title, and its columns with their labels.
PANELS = {
    "Jobs actually in flight": {"in_flight": ""},
    "Throughput (jobs/s)": {"throughput": ""},
    "Latency": {"p50": "P50", "p95": "P95"},
    "CPU (cores)": {"cpu": ""},
    "RAM (MiB)": {"rss": "after quiet", "peak_rss": "peak"},
    "Failure rate": {"failure_rate": ""},
}


def _panel(axes: Axes, rows: pd.DataFrame, x: str, columns: dict[str, str]) -> None:
    if rows[list(columns)].isna().all(axis=None):
        axes.text(0.5, 0.5, "not recorded", ha="center", color="grey", transform=axes.transAxes)
        axes.set_yticks([])
        return
    # The line joins each level's fastest visit, which the knee is found from.
    fastest = rows.sort_values("throughput", na_position="first").groupby(x).last()
    for (name, label), style in zip(columns.items(), STYLES, strict=False):
        if rows[name].isna().all():
            continue
        axes.plot(fastest.index, fastest[name], markersize=4, linewidth=1.3, label=label, **style)  # type: ignore[arg-type]
        axes.plot(rows[x], rows[name], ".", color=style["color"], alpha=0.35, markersize=3)
    top = rows[list(columns)].max().max()
    axes.set_ylim(0, 1.3 * top if top > 0 else 0.05)
    if len(columns) > 1:
        axes.legend(loc="upper left", ncols=2, frameon=False, fontsize="small")


def levels_table(workload: Workload) -> pd.DataFrame:
    rows = pd.DataFrame(map(asdict, workload.levels))
    return rows.assign(
        in_flight=rows["concurrency"],
        peak_rss=rows["rss"].astype(float),
        rss=np.nan,
        cpu=rows["cpu"].astype(float),
    )


def dashboard_figure(shown: Run | Workload, findings: Findings) -> Picture:
    x, workload = "concurrency", shown if isinstance(shown, Workload) else None
    knee = findings.capacity.knee if findings.capacity else None
    if isinstance(shown, Workload):
        rows, knee = levels_table(shown), shown.knee
    elif (rows := steps(shown.samples)).empty:
        rows, x = shown.samples.iloc[1:], "time"
    rows = rows.assign(
        failure_rate=rows["failed"] / rows["completed"],
        rss=rows["rss"] / MIB,
        peak_rss=rows["peak_rss"] / MIB,
    )
    figure = Picture(figsize=(9, 6))
    figure.subplots_adjust(left=0.07, right=0.98, top=0.87, bottom=0.09, hspace=0.3, wspace=0.36)
    subject = f"the knee is at a concurrency of {knee}" if knee else "no knee was found"
    title = subject if x == "concurrency" else "at constant load"
    figure.suptitle(
        f"{printable(workload.name[:60]) if workload else 'capacity'}: {title}",
        parse_math=False,
        x=0.07,
        horizontalalignment="left",
        fontweight="bold",
    )
    grid = figure.subplots(2, 3, sharex=True, squeeze=False)
    for axes, (name, columns) in zip(grid.flat, PANELS.items(), strict=True):
        axes.set_title(name, loc="left", fontsize="medium")
        _panel(axes, rows, x, columns)
        if knee:
            axes.axvline(knee, color="black", linestyle=":", linewidth=1)
    if x == "concurrency":
        ticks = [2**power for power in range(int(rows[x].max()).bit_length())]
        grid[0, 0].set_xscale("log", base=2)
        grid[0, 0].set_xticks(ticks, map(str, ticks))
        grid[0, 0].xaxis.set_minor_locator(NullLocator())
    if knee:
        grid[0, 1].annotate(
            " knee ",
            (knee, 0.92),
            xycoords=("data", "axes fraction"),
            ha="right" if knee > 2 else "left",
        )
    grid[0, 1].yaxis.set_major_formatter(EngFormatter(sep=""))
    grid[0, 2].yaxis.set_major_formatter(EngFormatter(unit="s"))
    grid[1, 2].yaxis.set_major_formatter(PercentFormatter(1))
    for axes in grid[1]:
        axes.set_xlabel("concurrency" if x == "concurrency" else "seconds")
    return figure
