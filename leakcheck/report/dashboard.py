"""The saturation chart: five measures on one axis of concurrency, and the waits beside them."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator, PercentFormatter

from leakcheck.agent.classify import CLASSES
from leakcheck.analysis.capacity.steps import steps
from leakcheck.analysis.judge import Result
from leakcheck.model.lifecycle import Level, Workload
from leakcheck.model.text import printable
from leakcheck.model.units import MIB
from leakcheck.recording import JobLog, Run
from leakcheck.report import waits
from leakcheck.report.figure import BLUE, GREY, PALETTE, VERMILLION, Picture, highest, legend

HATCHES = ("", "//", "..", "xx", "\\\\", "--")
LINEAR_UP_TO = 24  # a wider range of concurrency is drawn in doublings
SPAN = 16  # MiB, at least, so that jitter is not blown up into a slope


def _of_log(levels: tuple[Level, ...]) -> pd.DataFrame:
    rows = pd.DataFrame(map(asdict, levels)).set_index("concurrency")
    classes = {f"failed_{n}": [each.get(n, 0) for each in rows["errors"]] for n in CLASSES}
    rows[["p50", "p95"]] = rows[["p50", "p95"]].replace(0, np.nan)  # where no job succeeded
    return rows.assign(loaded=rows["rss"].astype(float), rested=np.nan, **classes)


def _of_run(run: Run, x: str) -> pd.DataFrame:
    """Each level's fastest visit. Memory is its least, as a visit keeps what higher ones took."""
    visits = steps(run.samples) if x == "concurrency" else run.samples.iloc[1:]
    groups = visits.sort_values("throughput", na_position="first").groupby(x)
    counts = ["completed", *(f"failed_{name}" for name in CLASSES)]
    return groups.last().assign(
        loaded=groups["peak_rss"].min(),
        rested=groups["rss"].min(),
        thin=False,
        **{name: groups[name].sum() for name in counts},
    )


def _line(
    axes: Axes,
    values: pd.Series[float],
    thin: pd.Series[bool],
    colour: str,
    marker: str = "o",
    label: str = "",
) -> None:
    known = values.astype(float).dropna()
    axes.plot(known, color=colour, linewidth=1.2, linestyle="-" if marker == "o" else "--")
    for hollow in (False, True):
        points = known[thin[known.index] == hollow]
        face = "white" if hollow else colour
        axes.plot(
            points,
            marker,
            color=colour,
            markerfacecolor=face,
            markersize=4.5,
            label=label * (hollow == bool(thin[known.index].all())),
        )


def _memory(axes: Axes, rows: pd.DataFrame) -> None:
    loaded, rested = rows["loaded"] / MIB, rows["rested"] / MIB
    _line(axes, loaded, rows["thin"], VERMILLION, "^", "under load")
    if rested.notna().any():
        _line(axes, rested, rows["thin"], BLUE, label="at rest")
        axes.fill_between(rows.index, rested, loaded, color=VERMILLION, alpha=0.15, linewidth=0)
        legend(axes)
    if loaded.notna().any():
        low = pd.concat([loaded, rested]).min()
        span = max(loaded.max() - low, SPAN)
        axes.set_ylim(max(0, low - 0.15 * span), low + 1.25 * span)


def _failures(axes: Axes, rows: pd.DataFrame, logarithmic: bool) -> None:
    x, below = rows.index.to_numpy(float), np.zeros(len(rows))
    places = np.log(x) if logarithmic else x
    gap = np.diff(places).min() if len(x) > 1 else 1.0
    width = 0.7 * max(gap, np.ptp(places) / 60) * (x if logarithmic else 1)
    for name, colour, hatch in zip(CLASSES, PALETTE, HATCHES, strict=True):
        share = (rows[f"failed_{name}"] / rows["completed"]).fillna(0).to_numpy()
        if share.any():
            style = {"color": colour, "hatch": hatch, "edgecolor": "white", "linewidth": 0}
            axes.bar(x, share, width, below, label=name, **style)  # type: ignore[arg-type]
            below = below + share
    axes.set_ylim(0, min(1.02, max(0.05, 1.15 * below.max(initial=0))))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(axes)


def _stack(panels: list[Axes], rows: pd.DataFrame) -> None:
    throughput, latency, cpu, memory, _ = panels
    _line(throughput, rows["throughput"], rows["thin"], BLUE)
    _line(latency, rows["p50"], rows["thin"], BLUE, label="P50")
    _line(latency, rows["p95"], rows["thin"], VERMILLION, "^", "P95")
    _line(cpu, rows["cpu"], rows["thin"], BLUE)
    for axes in (throughput, latency, cpu):
        axes.set_ylim(0, max(1e-9, 1.2 * highest(axes)))
    legend(latency)
    _memory(memory, rows)
    large = highest(throughput) >= 1000
    throughput.yaxis.set_major_formatter(EngFormatter(sep="") if large else "{x:g}")
    latency.yaxis.set_major_formatter(EngFormatter(unit="s"))
    for axes, name in ((cpu, "cpu"), (memory, "loaded")):
        if rows[name].isna().all():
            axes.text(0.5, 0.4, "not recorded", ha="center", color="grey", transform=axes.transAxes)
            axes.set_yticks([])


def _mark(panels: list[Axes], knee: int) -> None:
    limits = panels[0].get_xlim()
    for axes in panels:
        axes.axvline(knee, color="black", linestyle=":", linewidth=1)
        axes.axvspan(knee, limits[1], color=GREY, alpha=0.4, linewidth=0, zorder=0)
    panels[0].annotate(" knee", (knee, 0.06), xycoords=("data", "axes fraction"))
    panels[0].set_xlim(limits)


def dashboard_figure(result: Result, workload: Workload | None = None) -> Picture:
    """Of a run, or of one workload of a log."""
    recording, capacity = result.recording, result.findings.capacity
    figure = Picture(figsize=(9, 7.5))
    grid = figure.add_gridspec(
        10,
        2,
        width_ratios=(5, 3),
        left=0.08,
        right=0.98,
        top=0.89,
        bottom=0.07,
        hspace=1.3,
        wspace=0.24,
    )
    panels = [figure.add_subplot(grid[:2, 0])]
    panels += [figure.add_subplot(grid[n : n + 2, 0], sharex=panels[0]) for n in range(2, 10, 2)]
    upper = figure.add_subplot(grid[:5, 1])
    lower = figure.add_subplot(grid[5:, 1], sharex=upper)
    if isinstance(recording, Run):
        x = "time" if steps(recording.samples).empty else "concurrency"
        name, knee, rows = "capacity", capacity and capacity.knee, _of_run(recording, x)
        waits.of_run(upper, lower, recording)
    else:
        assert workload and isinstance(recording, JobLog)
        x, name, knee, rows = "concurrency", workload.name, workload.knee, _of_log(workload.levels)
        waits.of_log(upper, lower, recording, name)
    upper.set_xlabel("")
    upper.tick_params(labelbottom=False)
    top = int(max(rows.index, default=1))
    logarithmic = x == "concurrency" and (top > LINEAR_UP_TO or not workload)
    if logarithmic:
        ticks = [2**power for power in range(top.bit_length())]
        panels[0].set_xscale("log", base=2)
        panels[0].set_xticks(ticks, map(str, ticks))
        panels[0].xaxis.set_minor_locator(NullLocator())
    else:
        panels[0].xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    _stack(panels, rows)
    _failures(panels[-1], _of_log(workload.met) if workload else rows, logarithmic)
    titles = ("Throughput (jobs/s)", "Latency", "CPU (cores)", "Memory (MiB)", "Failures")
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, loc="left", fontsize="medium", pad=4)
        axes.tick_params(labelbottom=axes is panels[-1])
    label = "concurrency" + " of all workloads" * bool(workload and workload.shared_pool)
    label += "; a hollow point has few jobs" * bool(rows["thin"].any())
    panels[-1].set_xlabel(label if x == "concurrency" else "seconds")
    if knee:
        _mark(panels, knee)
    subject = f"the knee is at a concurrency of {knee}" if knee else "no knee was found"
    title = f"{printable(name[:60])}: {subject if x == 'concurrency' else 'at constant load'}"
    figure.suptitle(title, parse_math=False, x=0.08, horizontalalignment="left", fontweight="bold")
    return figure
