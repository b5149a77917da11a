"""The limits that decide whether a run passes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from leakcheck.analysis.case import FINEST_RESOLUTION
from leakcheck.analysis.work import failure_rate, judged_load
from leakcheck.model.findings import Capacity, Gate, Memory, Verdict
from leakcheck.model.records import Limits
from leakcheck.model.units import HOUR, LeakRate
from leakcheck.profile import Profile


def at_most(name: str, limit: float, value: float | None, unit: str) -> Gate:
    return Gate(name, limit, value, value is not None and value <= limit, unit)


def _leak_gate(memory: Memory, samples: pd.DataFrame, limit: LeakRate | None) -> Gate:
    leak = memory.leak
    if leak and leak.resource != "memory":
        return Gate("leak", 0, leak.per_job, False, f"{leak.resource}/job")
    watched, finest = not samples["jobs"].any(), memory.resolution or FINEST_RESOLUTION
    limit = limit or (LeakRate(finest * HOUR, "hour") if watched else LeakRate(finest, "job"))
    value = leak.bytes_per_job if leak else memory.resolution
    if value is not None and limit.per == "hour":
        jobs_per_hour = (
            HOUR if watched else float(samples["jobs"].iloc[-1] / samples["time"].iloc[-1]) * HOUR
        )
        value = leak.bytes_per_hour if leak else value * jobs_per_hour
    passed = memory.verdict not in (Verdict.LEAK, Verdict.INCONCLUSIVE)
    return Gate("leak", limit.bytes, value, passed, f"B/{limit.per}")


def knee_gate(least: int, capacity: Capacity | None) -> Gate:
    if capacity and (
        capacity.knee or (capacity.highest_tried >= least and not capacity.driver_limited)
    ):
        reached = capacity.knee or capacity.highest_tried
        return Gate("knee", least, reached, reached >= least)
    return Gate("knee", least, None, False)


def on_memory(
    memory: Memory, samples: pd.DataFrame, profile: Profile, limits: Limits
) -> Iterator[Gate]:
    yield _leak_gate(memory, samples, profile.gates.max_leak)
    if cache := memory.cache:
        if cache.bound:
            yield at_most("cache_bound", cache.bound, cache.bytes, "B")
        if limits.memory:
            yield at_most(
                "memory_limit", limits.memory, cache.bytes + int(samples["rss"].iloc[0]), "B"
            )
        if limits.fds and cache.fds:
            yield at_most("descriptor_limit", limits.fds, cache.fds, "")


def check(
    memory: Memory,
    capacity: Capacity | None,
    samples: pd.DataFrame,
    profile: Profile,
    limits: Limits,
) -> Iterator[Gate]:
    gates = profile.gates
    yield from on_memory(memory, samples, profile, limits)
    if gates.max_peak_memory:
        yield at_most("peak_memory", gates.max_peak_memory, int(samples["peak_rss"].max()), "B")
    if gates.min_knee:
        yield knee_gate(gates.min_knee, capacity)
    rows = judged_load(samples)
    if gates.max_wait:
        yield at_most(
            "wait", gates.max_wait, float(rows["longest_wait"].max()) if len(rows) else None, "s"
        )
    if gates.max_p95:
        p95 = float(np.average(rows["p95"], weights=rows["completed"])) if len(rows) else None
        yield at_most("p95", gates.max_p95, p95, "s")
    if gates.max_failure_rate is not None:
        yield at_most(
            "failure_rate", gates.max_failure_rate, failure_rate(rows) if len(rows) else None, ""
        )
