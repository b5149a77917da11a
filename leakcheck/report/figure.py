"""The picture of memory against load."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from leakcheck.analysis.gauges import BY_COLUMN
from leakcheck.model.findings import Findings, Memory, Verdict
from leakcheck.model.records import Phase
from leakcheck.model.units import DURATIONS, KIB, MIB
from leakcheck.recording import Recording
from leakcheck.report import wording

# Okabe and Ito's colours, each with its own marker or dash, for colour blindness and print.
BLUE, SKY, VERMILLION, GREEN, GREY = "#0072B2", "#56B4E9", "#D55E00", "#009E73", "#DDDDDD"


class Picture(Figure):
    """Shows itself in a notebook, without pyplot and its registry of open figures."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=110)
        return png.getvalue()


def _over_time(axes: Axes, recording: Recording) -> None:
    samples, trace = recording.samples, recording.trace
    if trace.empty:  # a job log has none
        trace = samples.assign(rss=samples["peak_rss"], workers=samples["concurrency"])
    load = axes.twinx()
    load.fill_between(
        trace["time"], trace["workers"], step="pre", color=GREY, linewidth=0, label="concurrency"
    )
    load.set(ylabel="concurrency", ylim=(0, max(1, samples["concurrency"].max()) * 1.3))
    load.set_visible(not recording.manifest.watched)
    load.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_zorder(load.get_zorder() + 1)
    axes.patch.set_visible(False)
    axes.plot(trace["time"], trace["rss"] / MIB, color=SKY, linewidth=1, label="RSS")
    axes.plot(
        samples["time"],
        samples["rss"] / MIB,
        "o",
        color=BLUE,
        markersize=3,
        label="readings" if recording.manifest.watched else "settled",
    )
    axes.set(
        xlabel="seconds", ylabel="MiB", ylim=(0, max(samples["peak_rss"].max(), 1) / MIB * 1.3)
    )
    handles = [
        *axes.get_legend_handles_labels()[0],
        *load.get_legend_handles_labels()[0][: load.get_visible()],
    ]
    axes.legend(handles=handles, loc="upper left", ncols=3, frameon=False)


def _over_jobs(axes: Axes, recording: Recording, memory: Memory | None) -> None:
    samples, watched, exact = (
        recording.samples,
        recording.manifest.watched,
        recording.manifest.exact,
    )
    samples = samples.assign(jobs=samples["time"]) if watched else samples
    leak = memory.leak if memory else None
    shown = leak.gauge if leak else "live" if exact else "uncounted"
    gauge = BY_COLUMN[shown]
    growth = samples[shown] - samples[shown].iloc[0]
    saturated = memory and memory.verdict == Verdict.SATURATION and exact
    loaded = growth + samples[["released", "drained"]].max(axis=1) * bool(saturated)
    unit, scale = (
        ("count", 1)
        if gauge.resource != "memory"
        else ("MiB", MIB)
        if loaded.abs().max() > MIB
        else ("KiB", KIB)
    )
    cleared = samples["phase"] == Phase.CLEARED
    axes.plot(
        samples["jobs"][~cleared],
        growth[~cleared] / scale,
        "o",
        color=BLUE,
        markersize=3,
        label=gauge.title,
    )
    if cleared.any():
        axes.plot(
            samples["jobs"][cleared],
            growth[cleared] / scale,
            "s",
            color=GREEN,
            markersize=3,
            label="caches emptied",
        )
    if saturated:
        axes.plot(
            samples["jobs"], loaded / scale, "^", color=VERMILLION, markersize=4, label="under load"
        )
    if leak and not leak.recycled:
        fitted = samples["jobs"] >= leak.since_job
        jobs = samples["jobs"][fitted]
        through, offset = growth[fitted].mean(), jobs - jobs.mean()
        axes.plot(
            jobs, (through + leak.per_job * offset) / scale, color=VERMILLION, label="fitted leak"
        )
        if gauge.resource == "memory":
            low, high = ((through + rate * offset) / scale for rate in leak.interval)
            axes.fill_between(jobs, low, high, color=VERMILLION, alpha=0.2, linewidth=0)
    if memory and (cache := memory.cache) and gauge.resource == "memory":
        if not cache.projected:
            axes.axhline(cache.bytes / scale, color=GREEN, linestyle=":", label="ceiling")
        if cache.bound:
            axes.axhline(
                cache.bound / scale, color="black", linestyle="--", label="documented bound"
            )
    # At least the gauge's leeway, so that a level line's jitter is not blown up into a trend.
    bottom, top = axes.get_ylim()
    axes.set(
        xlabel="seconds" if watched else "jobs",
        ylabel=f"above baseline ({unit})",
        ylim=(min(bottom, 0), max(top * 1.25, min(gauge.leeway, MIB) / scale)),
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(loc="upper left", ncols=4, frameon=False)


def _imported(axes: Axes, recording: Recording) -> None:
    raw, clocked = recording.series[0], recording.manifest.watched
    units = [unit for unit, size in DURATIONS.items() if 3 * size <= raw.time[-1] - raw.time[0]]
    unit = units[-1] if units else "s"

    def along(times: Any) -> Any:
        return (times - raw.time[0]) / (DURATIONS[unit] if clocked else 1)

    values = np.where(raw.bytes > 0, raw.bytes / MIB, np.nan)
    axes.plot(along(raw.time), values, color=SKY, linewidth=0.8, label="as recorded")
    for number, life in recording.samples.groupby("life"):
        first = number == 0
        x = along(life["time"])
        axes.plot(x, life["rss"] / MIB, "o", color=BLUE, markersize=3, label="floor" * first)
        axes.plot(x, life["fitted"] / MIB, color=VERMILLION, label="fit" * first)
    handles = axes.get_legend_handles_labels()[0]
    if raw.load is not None:
        load = axes.twinx()
        handles.append(load.fill_between(along(raw.time), raw.load, color=GREY, label="load"))
        load.set(ylabel="load", ylim=(0, max(1, raw.load.max()) * 3))
        axes.set_zorder(load.get_zorder() + 1)
        axes.patch.set_visible(False)
    axes.set_title(wording.printable(raw.name)[:100], loc="left", fontsize=10, parse_math=False)
    bottom, top = axes.get_ylim()
    axes.set(
        xlabel=f"time ({unit})" if clocked else "jobs",
        ylabel="MiB",
        ylim=(bottom, max(top + (top - bottom) / 8, bottom + 4)),
    )
    axes.legend(handles=handles, loc="upper left", ncols=4, frameon=False)


def memory_figure(recording: Recording, findings: Findings) -> Picture:
    figure = Picture(figsize=(9, 6))
    figure.subplots_adjust(left=0.09, right=0.92, top=0.91, bottom=0.09, hspace=0.28)
    title = f"{wording.title(findings)}: {wording.headline(recording, findings)}"
    figure.suptitle(title, x=0.09, horizontalalignment="left", fontweight="bold")
    if recording.series:
        _imported(figure.add_subplot(), recording)
    elif not recording.samples.empty:
        _over_time(figure.add_subplot(2, 1, 1), recording)
        _over_jobs(figure.add_subplot(2, 1, 2), recording, findings.memory)
    return figure
