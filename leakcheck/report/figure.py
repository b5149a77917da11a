"""The picture of memory against load."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from leakcheck.analysis.judge import Result
from leakcheck.model.findings import Memory, Verdict
from leakcheck.model.readings import Floats, Readings
from leakcheck.model.reasons import Why
from leakcheck.model.text import printable
from leakcheck.model.units import DURATIONS, KIB, MIB, PERCENT
from leakcheck.recording import MemorySeries, Run
from leakcheck.report import wording
from leakcheck.report.reasons import gauge_title

# Okabe and Ito's colours, each with its own marker or dash, for colour blindness and print.
BLUE, SKY, VERMILLION, GREEN, GREY = "#0072B2", "#56B4E9", "#D55E00", "#009E73", "#DDDDDD"
PALETTE = (BLUE, "#E69F00", GREEN, VERMILLION, "#CC79A7", "#777777")
MOST_POINTS = 20_000  # that are drawn of a series


class Picture(Figure):
    """Shows itself in a notebook, without pyplot and its registry of open figures."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=110, pil_kwargs={"compress_level": 3})
        return png.getvalue()


def warm_up() -> None:
    """The first picture also loads the fonts and the renderer."""
    figure = Picture(figsize=(1, 1))
    figure.add_subplot().set_title("leak", fontweight="bold")
    figure._repr_png_()


def legend(axes: Axes, inside: bool = False) -> None:
    if count := len(axes.get_legend_handles_labels()[0]):
        style: dict[str, Any] = {
            "frameon": False,
            "fontsize": "small",
            "columnspacing": 1,
            "handletextpad": 0.3,
        }
        above: dict[str, Any] = {
            "loc": "lower right",
            "bbox_to_anchor": (1, 1),
            "ncols": count,
            "borderpad": 0,
        }
        axes.legend(
            **style, **({"loc": "upper left", "ncols": 2} if inside else above), borderaxespad=0.2
        )


def highest(axes: Axes) -> float:
    return max(
        (np.nanmax(np.asarray(line.get_ydata(), float), initial=0) for line in axes.lines),
        default=0,
    )


def time_unit(seconds: float) -> tuple[str, float]:
    """The largest of which that time has a few."""
    return [("s", 1.0), *((n, size) for n, size in DURATIONS.items() if 3 * size <= seconds)][-1]


def _behind(axes: Axes, x: Floats, load: Floats, label: str, headroom: float) -> object:
    twin = axes.twinx()
    shade = twin.fill_between(x, load, step="pre", color=GREY, linewidth=0, label=label)
    twin.set(ylabel=label, ylim=(0, max(1, load.max(initial=0)) * headroom))
    twin.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_zorder(twin.get_zorder() + 1)
    axes.patch.set_visible(False)
    return shade


def _over_time(axes: Axes, run: Run) -> None:
    samples, trace = run.samples, run.trace
    axes.plot(trace["time"], trace["rss"] / MIB, color=SKY, linewidth=1, label="RSS")
    label = "settled" if run.has_jobs else "readings"
    axes.plot(samples["time"], samples["rss"] / MIB, "o", color=BLUE, markersize=3, label=label)
    axes.set(
        xlabel="seconds", ylabel="MiB", ylim=(0, max(samples["peak_rss"].max(), 1) / MIB * 1.3)
    )
    handles: list[object] = [*axes.get_legend_handles_labels()[0]]
    if run.has_jobs:
        handles.append(
            _behind(axes, trace["time"].to_numpy(), trace["workers"].to_numpy(), "concurrency", 1.3)
        )
    axes.legend(handles=handles, loc="upper left", ncols=3, frameon=False)


def _over_jobs(axes: Axes, run: Run, memory: Memory) -> None:
    samples, (curve, *_), gauge = run.samples, memory.curves, memory.curves[0].readings.gauge
    x, readings = samples["jobs" if run.has_jobs else "time"], curve.readings
    whole = samples[gauge.column if gauge.column in samples else "rss"]
    growth = (whole - whole.iloc[0]).to_numpy()
    saturated = memory.verdict == Verdict.SATURATION
    swing = samples[["released", "drained"]].assign(rss=samples["peak_rss"] - samples["rss"])
    loaded = growth + swing.max(axis=1).to_numpy() * saturated
    large = np.abs(loaded).max() > MIB
    unit, scale = (
        ("count", 1) if gauge.resource != "memory" else ("MiB", MIB) if large else ("KiB", KIB)
    )
    axes.plot(x, growth / scale, "o", color=BLUE, markersize=3, label=gauge_title(gauge))
    if saturated:
        axes.plot(x, loaded / scale, "^", color=VERMILLION, markersize=4, label="under load")
    along, floor = readings.exposure[curve.floor], readings.values[curve.floor]
    if memory.leak and not memory.leak.recycled and np.isfinite(curve.fitted).any():
        axes.plot(
            along,
            (curve.fitted - readings.values[0] + np.interp(readings.exposure[0], x, growth))
            / scale,
            color=VERMILLION,
            label="fitted leak",
        )
    cache, beside = memory.cache, any(r.why == Why.BESIDE_THE_CACHES for r in memory.reasons)
    if beside or (cache and cache.owners and len(readings) < len(samples) - 1):
        rest = (floor - floor[0]) / scale
        axes.plot(along, rest, "s", color=GREEN, markersize=3, label="caches held level")
    if cache:
        for size, style, label in (
            (cache.bytes, ":", "ceiling"),
            (cache.bound, "--", "documented bound"),
        ):
            if size and size < 3 * growth.max():
                axes.axhline(size / scale, color="black", linestyle=style, label=label)
    # At least the gauge's leeway, so that a level line's jitter is not blown up into a trend.
    bottom, top = axes.get_ylim()
    axes.set(
        xlabel="jobs" if run.has_jobs else "seconds",
        ylabel=f"above baseline ({unit})",
        ylim=(min(bottom, 0), max(top * 1.25, min(gauge.leeway, MIB) / scale)),
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(loc="upper left", ncols=4, frameon=False)


def _imported(axes: Axes, whole: Readings, memory: Memory, in_percent: bool) -> None:
    label, size = ("%", PERCENT) if in_percent else ("MiB", MIB)
    unit, clocked = time_unit(np.ptp(whole.clock))[0], whole.time is not None
    shown = whole.take(slice(None, None, 1 + len(whole) // MOST_POINTS))

    def along(readings: Readings) -> Floats:
        return np.asarray((readings.clock - whole.clock[0]) / (DURATIONS[unit] if clocked else 1))

    values = np.where(shown.values > 0, shown.values / size, np.nan)
    axes.plot(along(shown), values, color=SKY, linewidth=0.8, label="as recorded")
    for number, curve in enumerate(memory.curves):
        floor, first = curve.readings.take(curve.floor), number == 0
        axes.plot(
            along(floor), floor.values / size, "o", color=BLUE, markersize=3, label="floor" * first
        )
        axes.plot(along(floor), curve.fitted / size, color=VERMILLION, label="fit" * first)
    handles: list[object] = [*axes.get_legend_handles_labels()[0]]
    if shown.load is not None:
        handles.append(_behind(axes, along(shown), shown.load, "load", 3))
    axes.set_title(printable(whole.name)[:100], loc="left", fontsize=10, parse_math=False)
    bottom, top = axes.get_ylim()
    axes.set(
        xlabel=f"time ({unit})" if clocked else "jobs",
        ylabel=label,
        ylim=(bottom, max(top + (top - bottom) / 8, bottom + 4)),
    )
    axes.legend(handles=handles, loc="upper left", ncols=4, frameon=False)


def memory_figure(result: Result) -> Picture:
    recording, findings = result
    figure = Picture(figsize=(9, 6))
    figure.subplots_adjust(left=0.09, right=0.92, top=0.91, bottom=0.09, hspace=0.28)
    title = textwrap.fill(
        printable(f"{wording.title(result)}: {wording.headline(result)}"), 82, max_lines=2
    )
    figure.suptitle(title, x=0.09, horizontalalignment="left", fontweight="bold", parse_math=False)
    if isinstance(recording, Run) and not recording.samples.empty:
        _over_time(figure.add_subplot(2, 1, 1), recording)
        if findings.memory:
            _over_jobs(figure.add_subplot(2, 1, 2), recording, findings.memory)
    elif findings.memory and findings.worst:
        in_percent = isinstance(recording, MemorySeries) and recording.in_percent
        _imported(figure.add_subplot(), findings.worst, findings.memory, in_percent)
    return figure
