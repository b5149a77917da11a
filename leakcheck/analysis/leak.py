"""How fast a leak runs, and whether it has been watched for long enough."""

import math

import numpy as np
import pandas as pd

from leakcheck.analysis import fit
from leakcheck.analysis.gauges import Evidence, Trend, column
from leakcheck.analysis.lives import RecycledLeak
from leakcheck.analysis.rate import rate, start_of_pace
from leakcheck.model.findings import Leak
from leakcheck.model.records import Limits
from leakcheck.model.units import GIB, HOUR, MIB

# Growth often ends by itself, so a leak is named only after this long and one of these amounts.
HORIZON_SECONDS = 18.0  # entries that expire within this are seen to
HORIZON_JOBS = 500_000
HORIZON_BYTES = 16 * MIB
HORIZON_HANDLES = 200  # more than a pool usually holds
LITTLE_GROWTH = 3.3  # times as long at most, in proportion, for less than those amounts
UNCOLLECTED = 3.3  # times as long, since a collector left to itself may let its heap grow first
MUCH_MEMORY = GIB  # a horizon by itself: waiting longer would only fill the machine

RESOLVED = 0.05  # the most that RSS's rate may be uncertain by; a heap's own steps make it more
BESIDE_LIVE = 4  # times a leak of live bytes: memory that rises so much with it is part of it
RATES_DISAGREE = 0.15  # beyond this, live bytes include untouched pages or pin free ones


def held_growth(samples: pd.DataFrame) -> float:
    held = np.sum([column(samples, name) for name in ("live", "uncounted", "ram_files")], axis=0)
    return float(held.max() - held[0])


def horizon_reached(samples: pd.DataFrame, found: Leak, collected: bool) -> bool:
    first, last = samples.iloc[0], samples.iloc[-1]
    growth = max(held_growth(samples), samples["rss"].max() - first["rss"])
    # A cache that filled earlier, or a compiler's warm-up, is no evidence for this rise.
    own = min(growth, found.bytes_per_job * last["jobs"])
    handles = max(last[name] - first[name] for name in ("fds", "threads", "processes"))
    evidence = max(last["jobs"] / HORIZON_JOBS, own / HORIZON_BYTES, handles / HORIZON_HANDLES)
    needed = (
        HORIZON_SECONDS
        / np.clip(evidence, 1 / LITTLE_GROWTH, 1)
        * (1 if collected else UNCOLLECTED)
    )
    return bool(growth >= MUCH_MEMORY or last["time"] - first["time"] >= needed)


def _memory_rate(rows: pd.DataFrame, leaking: list[str], outside: bool) -> fit.Slope:
    jobs, rss = column(rows, "jobs"), column(rows, "rss")
    resident = rate(jobs, rss)
    counted = [name for name in ("live", "uncounted", "ram_files") if name in leaking]
    if leaking[0] == "page_heap":
        return rate(jobs, column(rows, "page_heap"))
    if not counted:
        unseen = leaking == ["virtual"]
        return rate(jobs, column(rows, "virtual")) if unseen else resident
    exact = rate(jobs, rows[counted].sum(axis=1).to_numpy(dtype=float))
    # What reaches the memory limit is what is resident.
    disagree = abs(resident.rate - exact.rate) > RATES_DISAGREE * exact.rate
    resolved = resident.high - resident.rate < RESOLVED * resident.rate
    return (
        resident
        if disagree and "ram_files" not in leaking and resolved and ("rss" in leaking or outside)
        else exact
    )


def _rose_in_a_pause(rows: pd.DataFrame, name: str) -> bool:
    """Whether the longest quiet saw more growth than its few jobs account for."""
    seconds, jobs, rises = (np.diff(column(rows, each)) for each in ("time", "jobs", name))
    longest = int((seconds - column(rows, "seconds")[1:]).argmax())
    by_jobs, by_time = (rises.sum() * x[longest] / x.sum() for x in (jobs, seconds))
    return bool(abs(rises[longest] - by_time) < abs(rises[longest] - by_jobs))


def measure(evidence: Evidence, leaking: list[Trend], limits: Limits) -> Leak:
    gauge, rise = leaking[0].gauge, leaking[0].rise
    assert rise
    history = evidence.history
    start = len(history) - len(evidence.window) + rise.start
    rows = history.iloc[
        start_of_pace(column(history, "jobs"), column(history, gauge.column), start) :
    ]
    steady = history.iloc[start:]
    timed = rise.driver == "time" or (rise.timed and _rose_in_a_pause(steady, gauge.column))
    since_job = float(rows["jobs"].iloc[0])
    if timed:  # fitted against the clock, and then expressed at the jobs' mean pace
        pace = np.ptp(column(steady, "jobs")) / np.ptp(column(steady, "time"))
        rows = rows.assign(jobs=rows["time"] * pace)
    jobs = column(rows, "jobs")
    beside = evidence.trends["uncounted"].rise
    outside = bool(beside and beside.steady and beside.amount > BESIDE_LIVE * rise.amount)
    memory = _memory_rate(rows, [trend.gauge.column for trend in leaking], outside)
    per_job = (
        memory.rate if gauge.resource == "memory" else rate(jobs, column(rows, gauge.column)).rate
    )
    # Production has no pauses for readings; a timer runs through them.
    elapsed = np.ptp(column(steady, "time")) if timed else steady["seconds"].iloc[1:].sum()
    jobs_per_second = float(np.ptp(column(steady, "jobs")) / elapsed)
    last = rows.iloc[-1]
    fds_per_job = per_job if gauge.resource == "fds" else 0
    times_left = [
        max(0.0, float(limit - used)) / (pace * jobs_per_second)
        for limit, used, pace in (
            (limits.memory, last["rss"], memory.rate),
            (limits.fds, last["fds"], fds_per_job),
        )
        if limit and pace > 0
    ]
    soonest = min(times_left, default=math.inf)
    return Leak(
        resource=gauge.resource,
        gauge=gauge.column,
        per_job=per_job,
        bytes_per_job=max(0.0, memory.rate),
        interval=(max(0.0, memory.low), max(0.0, memory.high)),
        bytes_per_hour=max(0.0, memory.rate) * jobs_per_second * HOUR,
        driver=rise.driver,
        since_job=since_job,
        seconds_to_limit=soonest if math.isfinite(soonest) else None,
    )


def measure_recycled(recycled: RecycledLeak, window: pd.DataFrame) -> Leak:
    """It never reaches a limit while the restarts go on."""
    gauge, jobs = recycled.gauge, column(window, "jobs")
    memory = recycled.rate if gauge.resource == "memory" else fit.Slope(0, 0, 0)
    per_hour = memory.rate * float(np.ptp(jobs) / window["seconds"].iloc[1:].sum()) * HOUR
    interval = (max(0.0, memory.low), memory.high)
    return Leak(
        gauge.resource,
        gauge.column,
        recycled.rate.rate,
        memory.rate,
        interval,
        per_hour,
        "jobs",
        float(jobs[0]),
        None,
        recycled=True,
    )
