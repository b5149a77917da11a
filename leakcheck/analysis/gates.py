"""The limits that decide a pass. One that the input cannot measure is inconclusive."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from leakcheck.model.findings import Capacity, Gate, Memory, Verdict
from leakcheck.profile import Profile


@dataclass(frozen=True)
class Measures:
    """What an input offers to the gates."""

    memory: Memory | None
    capacity: Capacity | None = None
    baseline: float = 0.0
    limits: Mapping[str, float] = field(default_factory=dict)
    peak_memory: float | None = None
    wait: float | None = None
    starvation: int | None = None
    failure_rate: float | None = None
    p95: Callable[[], float | None] = lambda: None  # it takes every job to find


def _at_most(name: str, limit: float, value: float | None, unit: str) -> Gate:
    return Gate(name, limit, value, value is not None and value <= limit, unit)


def _leak_gate(memory: Memory, profile: Profile) -> Gate:
    leak, limit = memory.leak, profile.gates.max_leak
    rate = leak.amount if leak else memory.resolution
    per = limit.per if limit else "hour" if rate and rate.per_job is None else "job"
    value = (rate.per_job if per == "job" else rate.per_hour) if rate else None
    if leak and leak.resource != "memory":
        return Gate("leak", 0, leak.amount.value, False, f"{leak.resource}/{per}")
    passed = memory.verdict not in (Verdict.LEAK, Verdict.INCONCLUSIVE)
    return Gate("leak", limit.bytes if limit else (value or 0) * passed, value, passed, f"B/{per}")


def _knee_gate(least: int, capacity: Capacity | None) -> Gate:
    if capacity and (
        capacity.knee or (capacity.highest_tried >= least and not capacity.driver_limited)
    ):
        reached = capacity.knee or capacity.highest_tried
        return Gate("knee", least, reached, reached >= least)
    return Gate("knee", least, None, False)


def check(profile: Profile, measures: Measures) -> Iterator[Gate]:
    gates, memory, limits = profile.gates, measures.memory, measures.limits
    if memory:
        yield _leak_gate(memory, profile)
    elif gates.max_leak or profile.cache:
        yield Gate("leak", 0, None, False)
    if cache := memory and memory.cache:
        if cache.bound:
            yield _at_most("cache_bound", cache.bound, cache.bytes, "B")
        if "memory" in limits:
            yield _at_most("memory_limit", limits["memory"], cache.bytes + measures.baseline, "B")
        if "fds" in limits and cache.fds:
            yield _at_most("descriptor_limit", limits["fds"], cache.fds, "")
    if gates.max_peak_memory:
        yield _at_most("peak_memory", gates.max_peak_memory, measures.peak_memory, "B")
    if gates.min_knee:
        yield _knee_gate(gates.min_knee, measures.capacity)
    if gates.max_wait:
        yield _at_most("wait", gates.max_wait, measures.wait, "s")
    if gates.no_starvation:
        yield _at_most("starvation", 0, measures.starvation, "")
    if gates.max_p95:
        yield _at_most("p95", gates.max_p95, measures.p95(), "s")
    if gates.max_failure_rate is not None:
        yield _at_most("failure_rate", gates.max_failure_rate, measures.failure_rate, "")
