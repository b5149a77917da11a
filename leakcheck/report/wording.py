"""A result in words: the verdict, its evidence and the next step, for any medium."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from leakcheck.analysis.tree import by_role
from leakcheck.model.findings import (
    Cache,
    Capacity,
    Findings,
    Gate,
    Leak,
    Memory,
    Saturation,
    Verdict,
)
from leakcheck.model.records import Exercised, Phase, Progress, Site, Words
from leakcheck.model.units import HOUR, MIB, format_duration, format_number, format_size
from leakcheck.recording import Recording
from leakcheck.report import jobs

HANDLES = {"fds": "descriptors", "threads": "threads", "processes": "processes"}
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
SHOWN_ROLES, SHOWN_SITES, SHOWN_SERIES = 4, 3, 8


def progress_line(now: Progress) -> str:
    if now.phase == Phase.WATCH:
        return f"watching: RSS {format_size(now.rss)} after {now.seconds:.0f} s; Ctrl-C judges it"
    load = f"{now.concurrency} in flight" if now.concurrency else "settling"
    return (
        f"{now.phase}: {now.jobs:,} jobs, RSS {format_size(now.rss)},"
        f" {now.seconds:.0f} s of at most {format_duration(now.budget)}, {load}"
    )


def printable(words: str) -> str:
    """A workload's words, without what a terminal would obey or XML cannot hold."""
    return UNPRINTABLE.sub("?", words)


def own_words(words: Words, findings: Findings) -> str:
    if findings.error:
        return printable("\n".join(filter(None, (words.errors, words.output))))
    failed = {"jobs_failed", "teardown_failed"} & {notice.code for notice in findings.notices}
    return printable(words.errors.rpartition("\n")[2]) if failed else ""


def _exercised(parts: list[Exercised]) -> str:
    routes = sorted((each for each in parts if each.kind == "route"), key=lambda r: -r.completed)
    return "; ".join(
        f"{each.name} {each.completed:,}" + (f" ({each.failed:,} failed)" if each.failed else "")
        for each in routes[:SHOWN_SERIES]
    )


def _per(recording: Recording) -> tuple[float, str]:
    """The factor and the word for rates: a watch has seconds where other runs have jobs."""
    return (HOUR, "hour") if recording.manifest.watched else (1, "job")


def title(findings: Findings) -> str:
    return findings.verdict or ("error" if findings.error or not findings.lifecycle else "jobs")


def headline(recording: Recording, findings: Findings) -> str:
    memory, (factor, per) = findings.memory, _per(recording)
    if not memory and findings.lifecycle and not findings.error:
        found = findings.lifecycle
        starved = sum(queue.starved for queue in found.queues)
        return f"{found.total:,} attempts, {found.failed:,} failed" + "; some are starved" * bool(
            starved
        )
    if not memory:
        return "the workload could not be measured"
    if leak := memory.leak:
        if leak.resource != "memory":
            return (
                f"{format_number(leak.per_job * factor)} {HANDLES[leak.resource]} per {per} are"
                " never released"
            )
        if leak.driver == "time":
            return f"{format_size(leak.bytes_per_hour)} per hour is never freed"
        return f"{format_size(leak.bytes_per_job * factor)} per {per} is never freed"
    if memory.verdict == Verdict.INCONCLUSIVE:
        return f"this {'run' if recording.is_run else 'data'} cannot tell, so it does not pass"
    if cache := memory.cache:
        return (
            f"memory {'will level' if cache.projected else 'levels'} off"
            f" {format_size(cache.bytes)} above its baseline"
        )
    if memory.tolerated:
        rate = format_size(memory.tolerated.bytes_per_job * factor)
        return f"memory grows by {rate} per {per}, within the tolerance"
    if memory.saturation:
        return "memory follows the load, and comes back"
    return f"no leak above {format_size((memory.resolution or 0) * factor)} per {per}"


def _leak(leak: Leak, factor: float, per: str) -> str:
    rate, low, high = (format_size(each * factor) for each in (leak.bytes_per_job, *leak.interval))
    parts = [f"{rate}/{per} (95%: {low} to {high})"]
    if per == "job" and leak.bytes_per_hour:
        parts.append(f"{format_size(leak.bytes_per_hour)}/h at this load")
    if leak.resource != "memory":
        handles = f"{format_number(leak.per_job * factor)} {HANDLES[leak.resource]}/{per}"
        parts = [handles, *(parts if leak.interval[0] else [])]
    if leak.seconds_to_limit is not None:
        parts.append(f"at its limit in {format_duration(leak.seconds_to_limit)}")
    return "; ".join(parts)


def _routes(routes: dict[str, float], leak: Leak) -> str:
    spell = format_size if leak.resource == "memory" else format_number
    worst_first = sorted(routes.items(), key=lambda route: -route[1])
    return "; ".join(f"{name}: {spell(rate)}/request" for name, rate in worst_first)


def _tree(roles: pd.DataFrame) -> str:
    return "; ".join(
        f"{row['processes']} {row['role']} ({row['name']}) {format_size(row['rss'])}"
        + (f", up {format_size(row['growth'])}" if row["growth"] >= MIB else "")
        for row in roles.head(SHOWN_ROLES).to_dict("records")
    )


def _horizon(recording: Recording, memory: Memory) -> str:
    samples, (factor, per) = recording.samples, _per(recording)
    text = format_duration(samples["time"].iloc[-1] - samples["time"].iloc[0])
    if per == "job":
        text = f"{samples['jobs'].iloc[-1]:,} jobs" + f" in {text}" * (not recording.series)
    if memory.resolution and not memory.tolerated:
        text += f"; a leak above {format_size(memory.resolution * factor)}/{per} would have shown"
    return text


def _series(findings: Findings, factor: float, per: str) -> str:
    counts = Counter(each.verdict for _, each in findings.series)
    lines = [", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])]
    for name, each in findings.series[:SHOWN_SERIES]:
        rate = f", {format_size(each.leak.bytes_per_job * factor)}/{per}" if each.leak else ""
        lines.append(f"  {name}: {each.verdict}{rate}")
    return "\n".join(lines + ["  --json lists them all"] * (len(findings.series) > SHOWN_SERIES))


def short_path(file: str) -> str:
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file


def site_lines(site: Site, findings: Findings) -> str:
    leak = findings.memory.leak if findings.memory else None
    unit = HANDLES.get(leak.resource, "B") if leak else "B"
    share = f", {min(1, site.per_job / leak.per_job):.0%} of the rate" if leak else ""
    details = (
        (site.code, site.code),
        (site.chain, f"held by {' → '.join(site.chain)}"),
        (site.types[1:], f"types: {', '.join(site.types)}"),
        (site.inside, f"allocated in {site.inside.rpartition('-packages/')[2]}"),
        (site.native, f"native stack: {' ← '.join(site.native)}"),
        (site.opened, f"such as {site.opened}"),
        (site.method == "net change", "estimated; the `native` extra gives native stacks"),
    )
    head = f"{short_path(site.file)}:{site.line}: {amount(site.per_job, f'{unit}/job')}{share}"
    return "\n  ".join([head, *(text for known, text in details if known)])


def _cache(cache: Cache) -> str:
    text = (
        f"{format_size(cache.bytes)},"
        f" {'projected for ' + ', '.join(cache.containers) if cache.projected else 'measured'}"
    )
    text += f"; {cache.fds:,} open descriptors" if cache.fds else ""
    return text + (f"; documented bound {format_size(cache.bound)}" if cache.bound else "")


def _saturation(found: Saturation) -> str:
    if found.bytes_per_concurrent_job is None:
        return f"a backlog of up to {format_size(found.bytes)}, which drained in the quiet"
    each = format_size(found.bytes_per_concurrent_job)
    if found.cause == "load":
        return f"{each} per unit of load; {format_size(found.bytes)} at {found.concurrency:,}"
    return (
        f"{each} per concurrent job; {format_size(found.bytes)} at a concurrency of"
        f" {found.concurrency}"
    )


def _capacity(capacity: Capacity) -> str:
    if capacity.driver_limited:
        return (
            f"at least {format_number(capacity.throughput)} jobs/s; the driver saturated first,"
            " so the knee is unknown"
        )
    where = (
        f"knee at a concurrency of {capacity.knee}"
        if capacity.knee
        else f"no knee up to {capacity.highest_tried}"
    )
    return (
        f"{where}: {format_number(capacity.throughput)} jobs/s, P95 {format_duration(capacity.p95)}"
    )


def amount(value: float, unit: str) -> str:
    if unit.startswith("B"):
        return format_size(value) + unit[1:]
    return format_duration(value) if unit == "s" else f"{format_number(value)} {unit}".strip()


def _gate(gate: Gate) -> str:
    value = "not measured" if gate.value is None else amount(gate.value, gate.unit)
    return f"{gate.name}: {value}, against a limit of {amount(gate.limit, gate.unit)}"


def evidence(recording: Recording, findings: Findings) -> Iterator[tuple[str, str]]:
    """Labelled lines, the most telling first."""
    if findings.error:
        yield "Error", findings.error
    if memory := findings.memory:
        worst = f"{findings.series[0][0]} is the worst. " if len(recording.series) > 1 else ""
        yield "Why", worst + " ".join(memory.reasons)
        if memory.leak:
            yield "Rate", _leak(memory.leak, *_per(recording))
            if routes := recording.manifest.routes:
                yield "Routes", _routes(routes, memory.leak)
        if memory.cache:
            yield "Ceiling", _cache(memory.cache)
        for site in recording.manifest.sites[:SHOWN_SITES]:
            yield "Site", site_lines(site, findings)
        if memory.saturation:
            yield "Load", _saturation(memory.saturation)
        samples = recording.samples
        sizes = (samples["rss"].iloc[0], samples["peak_rss"].max(), samples["rss"].iloc[-1])
        yield (
            "Memory" if recording.series else "RSS",
            "{} at the start, {} at the peak, {} at the end".format(*map(format_size, sizes)),
        )
        if findings.capacity and recording.attempts is None:
            yield "Capacity", _capacity(findings.capacity)
        if (roles := by_role(recording.processes))["processes"].sum() > 1:
            yield "Tree", _tree(roles)
        yield "Horizon", _horizon(recording, memory)
        if len(findings.series) > 1:
            yield "Series", _series(findings, *_per(recording))
        if recording.series:
            yield "Read", recording.manifest.read_as
    if len(recording.manifest.exercised) > 1:
        yield "Requests", _exercised(recording.manifest.exercised) or "none"
    if findings.lifecycle and not (findings.error and recording.attempts is None):
        yield from jobs.evidence(findings.lifecycle, from_log=recording.attempts is not None)
    for gate in findings.gates:
        if not gate.passed and (gate.name != "leak" or not memory):
            yield "Failed", _gate(gate)
    for notice in findings.notices:
        yield "Note", notice.message
