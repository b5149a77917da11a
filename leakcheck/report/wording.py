"""A result in words: the verdict and its evidence, for any medium."""

from collections import Counter
from collections.abc import Iterator

from leakcheck.analysis.judge import Result
from leakcheck.analysis.roles import by_role
from leakcheck.model.findings import (
    Cache,
    Capacity,
    Findings,
    Gate,
    Leak,
    Memory,
    Rate,
    Saturation,
    Verdict,
)
from leakcheck.model.records import Exercised, Phase, Progress, Words
from leakcheck.model.text import printable
from leakcheck.model.units import MIB, format_duration, format_number, format_size
from leakcheck.recording import JobLog, MemorySeries, Run
from leakcheck.report import heap, jobs
from leakcheck.report.heap import HANDLES
from leakcheck.report.notes import notices
from leakcheck.report.reasons import paragraph
from leakcheck.report.spelling import PLAINLY, Spelling, spelling_of
from leakcheck.report.troubles import Trouble, worst_trouble

SHOWN_ROLES, SHOWN_SITES, SHOWN_SERIES = 4, 3, 8
Line = tuple[str, str]


def progress_line(now: Progress) -> str:
    suspect = f"; {printable(now.suspect)} is growing" * bool(now.suspect)
    if now.phase == Phase.WATCH:
        seen = f"RSS {format_size(now.rss)} after {now.seconds:.0f} s{suspect}"
        return f"watching: {seen}; Ctrl-C judges it"
    load = f"{now.concurrency} in flight" if now.concurrency else "settling"
    return (
        f"{now.phase}: {now.jobs:,} jobs, RSS {format_size(now.rss)},"
        f" {now.seconds:.0f} s of at most {format_duration(now.budget)}, {load}{suspect}"
    )


def own_words(words: Words, result: Result) -> str:
    if result.findings.error:
        return printable("\n".join(filter(None, (words.errors, words.output))))
    failed = {"jobs_failed", "teardown_failed"} & {notice.code for notice in notices(result)}
    return printable(words.errors.rpartition("\n")[2]) if failed else ""


def title(result: Result) -> str:
    findings, found = result.findings, _leading_trouble(result)
    if found and isinstance(result.recording, JobLog):
        return found.kind
    return findings.verdict or ("error" if findings.error or not findings.lifecycle else "jobs")


def _leak_headline(leak: Leak, spell: Spelling = PLAINLY) -> str:
    if leak.resource != "memory":
        handles = f"{format_number(leak.amount.value)} {HANDLES[leak.resource]}"
        return f"{handles} per {spell.per(leak.amount)} are never released"
    timed = Rate(None, leak.bytes.per_hour)
    rate = spell.rate(timed if leak.driver == "time" else leak.bytes, " per ")
    if leak.evidence == "held" and leak.owners:
        return f"{rate} is kept by {leak.owners[0].latest.path}"
    return f"{rate} is {'lost' if leak.evidence == 'lost' else 'never freed'}"


def culprit(result: Result) -> str:
    """A leak in one line, with its place where it has no holder."""
    recording, memory = result.recording, result.findings.memory
    sites = recording.manifest.sites if isinstance(recording, Run) else ()
    leak = memory and (memory.leak or memory.tolerated)
    assert leak
    where = f", from {sites[0].call or heap.place(sites[0])}" if sites else ""
    return printable(_leak_headline(leak) + where)


def _leading_trouble(result: Result) -> Trouble | None:
    """A leak comes before the jobs' troubles, and they before any other verdict on memory."""
    return None if result.findings.verdict == Verdict.LEAK else worst_trouble(result)


def _memory_headline(result: Result, memory: Memory) -> str:
    spell = spelling_of(result.recording)
    if memory.leak:
        return _leak_headline(memory.leak, spell)
    if not memory.resolution:
        what = "run" if isinstance(result.recording, Run) else "data"
        return f"this {what} cannot tell, so it does not pass"
    if cache := memory.cache:
        levels = "will level" if cache.projected else "levels"
        return f"memory {levels} off {spell.size(cache.bytes)} above its baseline"
    if memory.tolerated:
        return f"{_leak_headline(memory.tolerated, spell)}, which is within the tolerance"
    if memory.saturation:
        return "memory follows the load, and comes back"
    return f"no leak above {spell.rate(memory.resolution, ' per ')}"


def headline(result: Result) -> str:
    memory, found = result.findings.memory, result.findings.lifecycle
    if trouble := _leading_trouble(result):
        doubt = "memory is inconclusive"
        rest = memory and (_memory_headline(result, memory) if memory.resolution else doubt)
        return f"{trouble.words}; {rest}" if rest else trouble.words
    if memory:
        return _memory_headline(result, memory)
    if found and not result.findings.error:
        return f"{found.total:,} attempts, {found.failed:,} failed"
    return "the workload could not be measured"


def _leak(leak: Leak, spell: Spelling) -> str:
    low, high = (spell.size(each.value) for each in leak.interval)
    parts = [f"{spell.rate(leak.bytes)} (95%: {low} to {high})"]
    if leak.bytes.per_job and leak.bytes.per_hour:
        parts.append(f"{spell.size(leak.bytes.per_hour)}/h at this load")
    if leak.resource != "memory":
        handles = f"{format_number(leak.amount.value)} {HANDLES[leak.resource]}"
        parts = [f"{handles}/{spell.per(leak.amount)}", *(parts if leak.interval[0].value else [])]
    if leak.seconds_to_limit is not None:
        parts.append(f"at its limit in {format_duration(leak.seconds_to_limit)}")
    return "; ".join(parts)


def _routes(routes: dict[str, float], leak: Leak) -> str:
    spell = format_size if leak.resource == "memory" else format_number
    worst_first = sorted(routes.items(), key=lambda route: -route[1])
    return "; ".join(f"{name}: {spell(rate)}/request" for name, rate in worst_first)


def _requests(parts: tuple[Exercised, ...]) -> str:
    routes = sorted((each for each in parts if each.kind == "route"), key=lambda r: -r.completed)
    return "; ".join(
        f"{each.name} {each.completed:,}" + (f" ({each.failed:,} failed)" if each.failed else "")
        for each in routes[:SHOWN_SERIES]
    )


def _tree(run: Run) -> str:
    roles = by_role(run.processes)
    return "; ".join(
        f"{row['processes']} {row['role']} ({row['name']}) {format_size(row['rss'])}"
        + (f", up {format_size(row['growth'])}" if row["growth"] >= MIB else "")
        for row in roles.head(SHOWN_ROLES).to_dict("records")
        if roles["processes"].sum() > 1
    )


def _horizon(findings: Findings, memory: Memory, spell: Spelling) -> str:
    assert findings.extent
    count, seconds = findings.extent.jobs, findings.extent.seconds
    parts = [f"{count:,} {spell.job}s"] if count is not None else []
    text = " in ".join(parts + ([] if seconds is None else [format_duration(seconds)]))
    if memory.resolution and not memory.tolerated:
        text += f"; a leak above {spell.rate(memory.resolution)} would have shown"
    return text


def _series(findings: Findings, spell: Spelling) -> str:
    counts = Counter(each.verdict for _, each in findings.series)
    lines = [", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])]
    for name, each in findings.series[:SHOWN_SERIES]:
        lines.append(
            f"  {name}: {each.verdict}" + (f", {spell.rate(each.leak.bytes)}" if each.leak else "")
        )
    return "\n".join(lines + ["  --json lists them all"] * (len(findings.series) > SHOWN_SERIES))


def _cache(cache: Cache, spell: Spelling) -> str:
    text = f"{spell.size(cache.bytes)}, {'projected' if cache.projected else 'measured'}"
    text += f"; {cache.fds:,} open descriptors" if cache.fds else ""
    return text + (f"; documented bound {format_size(cache.bound)}" if cache.bound else "")


def _saturation(found: Saturation, spell: Spelling) -> str:
    if found.bytes_per_concurrent_job is None:
        return f"a backlog of up to {format_size(found.bytes)}, which drained in the quiet"
    each, most = spell.size(found.bytes_per_concurrent_job), spell.size(found.bytes)
    if found.cause == "load":
        return f"{each} per unit of load; {most} at {found.concurrency:,}"
    return f"{each} per concurrent job; {most} at a concurrency of {found.concurrency}"


def _capacity(capacity: Capacity) -> str:
    pace = f"{format_number(capacity.throughput)} jobs/s"
    if capacity.driver_limited:
        return f"at least {pace}; the driver saturated first, so the knee is unknown"
    where = (
        f"knee at a concurrency of {capacity.knee}"
        if capacity.knee
        else f"no knee up to {capacity.highest_tried}"
    )
    return f"{where}: {pace}, P95 {format_duration(capacity.p95)}"


def amount(value: float, unit: str) -> str:
    if unit.startswith("B"):
        return format_size(value) + unit[1:]
    return format_duration(value) if unit == "s" else f"{format_number(value)} {unit}".strip()


def _gate(gate: Gate) -> str:
    value = "not measured" if gate.value is None else amount(gate.value, gate.unit)
    return f"{gate.name}: {value}, against a limit of {amount(gate.limit, gate.unit)}"


def _growth(result: Result, memory: Memory) -> Iterator[Line]:
    leak, cache, spell = memory.leak, memory.cache, spelling_of(result.recording)
    run = result.recording if isinstance(result.recording, Run) else None
    for owner in (leak.owners if leak else cache.owners if cache else ())[:SHOWN_SITES]:
        yield "Holder", heap.holder_line(owner)
    for site in run.manifest.sites[:SHOWN_SITES] if run else ():
        yield "Site", heap.site_lines(site, leak, not (run and run.has_jobs))
    if leak:
        yield "Rate", _leak(leak, spell)
        yield "Types", heap.types_line(leak)
        yield "Routes", _routes(run.manifest.routes, leak) if run else ""
    if cache:
        yield "Ceiling", _cache(cache, spell)


def _of_memory(result: Result, memory: Memory) -> Iterator[Line]:
    recording, findings = result
    worst = f"{findings.series[0][0]} is the worst. " if len(findings.series) > 1 else ""
    spell = spelling_of(recording)
    yield "Why", worst + paragraph(memory.reasons, spell)
    yield from _growth(result, memory)
    if memory.saturation:
        yield "Load", _saturation(memory.saturation, spell)
    if extent := findings.extent:
        sizes = map(spell.size, (extent.baseline, extent.peak, extent.last))
        label = "Memory" if isinstance(recording, MemorySeries) else "RSS"
        yield label, "{} at the start, {} at the peak, {} at the end".format(*sizes)
    if isinstance(recording, Run):
        yield "Capacity", _capacity(findings.capacity) if findings.capacity else ""
        yield "Tree", _tree(recording)
    yield "Horizon", _horizon(findings, memory, spell)
    if len(findings.series) > 1:
        yield "Series", _series(findings, spell)
    if isinstance(recording, MemorySeries):
        yield "Read", recording.read_as


def _evidence(result: Result) -> Iterator[Line]:
    recording, findings = result
    yield "Error", paragraph(findings.error)
    if findings.memory:
        yield from _of_memory(result, findings.memory)
    if isinstance(recording, Run) and len(recording.manifest.exercised) > 1:
        yield "Requests", _requests(recording.manifest.exercised) or "none"
    from_log = isinstance(recording, JobLog)
    if findings.lifecycle and (from_log or not findings.error):
        yield from jobs.evidence(findings.lifecycle, from_log)
    for gate in findings.gates:
        if not gate.passed and (gate.name != "leak" or not findings.memory):
            yield "Failed", _gate(gate)
    for notice in notices(result):
        yield "Note", notice.message


def evidence(result: Result) -> list[Line]:
    """Labelled lines, the most telling first."""
    return [line for line in _evidence(result) if line[1]]
