"""The next step after each verdict."""

import json
import math
import re

from leakcheck.analysis.judge import Result
from leakcheck.analysis.memory.policy import MOSTLY
from leakcheck.experiment.policy import budget_needed
from leakcheck.model.findings import Cache, Findings, Leak, Memory, Saturation, Verdict
from leakcheck.model.records import Ending
from leakcheck.model.units import GIB, MIB, format_duration
from leakcheck.recording import JobLog, MemorySeries, Recording, Run
from leakcheck.report.heap import HANDLES, explained, place
from leakcheck.report.troubles import worst_trouble

BOUND_MARGIN = 1.25  # a documented bound leaves room for the ceiling to vary between runs
EXPERIMENT = "leakcheck run --url URL -- COMMAND"
NEXT_COMMAND = {
    "jvm": "For what holds those classes: `jcmd PID GC.heap_dump heap.hprof`.",
    "jvm from outside": "For its classes, run with `jvm = true` under [target], or compare two of"
    " `jcmd PID GC.class_histogram`.",
    "go from outside": "For its stacks, import net/http/pprof and run with --pprof /debug/pprof.",
    "node from outside": f"For its holder and line, let leakcheck start it: `{EXPERIMENT}`.",
}
LONGER_RUN = 4  # times this one: a plateau has to outlast the growth before it


def profile_lines(cache: Cache) -> str:
    size = cache.bytes * BOUND_MARGIN
    bound = f"{math.ceil(size / GIB)}GiB" if size > 10 * GIB else f"{math.ceil(size / MIB)}MiB"
    name = json.dumps(", ".join(owner.latest.path for owner in cache.owners) or "name the cache")
    return f'[[cache]]\nname = {name}\nbound = "{bound}"\nreason = "say what limits it"'


def _after_cache(cache: Cache, findings: Findings) -> str:
    failed = {gate.name for gate in findings.gates if not gate.passed}
    if failed & {"memory_limit", "descriptor_limit"}:
        return "Make the cache smaller: it will reach the machine's limit before it fills."
    if "cache_bound" in failed:
        return f"Make the cache smaller, or document a larger bound:\n{profile_lines(cache)}"
    if cache.bound:
        return "Nothing to fix: the cache is within its documented bound."
    return (
        "This is no leak. Document the bound in the profile, so that it is"
        f" checked:\n{profile_lines(cache)}"
    )


def _after_saturation(found: Saturation) -> str:
    if found.cause == "backlog":
        return (
            "Do not hunt a leak. Work arrives faster than it is consumed: bound the queue, or"
            " add consumers."
        )
    safe = (
        f" Keep concurrency at {found.safe_concurrency:,} or below."
        if found.safe_concurrency
        else ""
    )
    return f"Do not hunt a leak.{safe}"


def _after_doubt(result: Result) -> str:
    recording, extent = result.recording, result.findings.extent
    assert extent
    if isinstance(recording, MemorySeries):
        jobs = f"{LONGER_RUN * (extent.jobs or 0):,} jobs"
        longer = jobs if extent.seconds is None else format_duration(LONGER_RUN * extent.seconds)
        return (
            f"An experiment decides it in minutes: `{EXPERIMENT}` steps the load and reads memory"
            f" after GC and quiet. Or record {longer} of one process at a steady load."
        )
    if isinstance(recording, JobLog):
        return "Record for longer, or reproduce it with `leakcheck run`, which can force a GC."
    if recording.manifest.ending == Ending.LIMIT:
        return "Run again with a higher limit (--max-memory, or ulimit), or a lower concurrency."
    if recording.manifest.ending == Ending.INTERRUPTED:
        return "Run again, and let it finish."
    needed = recording.manifest.ending == Ending.TOO_SLOW and budget_needed(recording)
    seconds = needed / MOSTLY if needed else LONGER_RUN * recording.samples["time"].iloc[-1]
    return f"Run again with --budget {math.ceil(seconds / 60) * 60}s."


def _after_leak(recording: Recording, leak: Leak) -> str:
    sites = recording.manifest.sites if isinstance(recording, Run) else ()
    what = (
        "keeps this memory"
        if leak.resource == "memory"
        else f"leaves {HANDLES[leak.resource]} open"
    )
    share, holders = explained(sites, leak), [o for o in leak.owners if not o.latest.lost]
    if share >= MOSTLY:
        lead = f"Start at {place(sites[0])}."
    elif sum(owner.pace for owner in holders) >= MOSTLY * leak.pace > 0:
        lead = f"Start at {holders[0].latest.path}."
    else:
        lead = f"Find what {what}" + (f": {1 - share:.0%} of it is unexplained." if sites else ".")
    if isinstance(recording, Run) and not (sites or holders):
        runtimes = recording.processes["runtime"].unique()
        lead += "".join(f" {NEXT_COMMAND[each]}" for each in runtimes if each in NEXT_COMMAND)
    if isinstance(recording, MemorySeries):
        lead += f" `{EXPERIMENT}` can name the line."
    elif leak.evidence == "trend" and leak.resource == "memory" and isinstance(recording, Run):
        lead += (
            " Only the trend shows it. A cache whose bound cannot be seen, as a native library's,"
            " may yet fill: if it is one, document its bound and give it a longer --budget."
        )
    return f"Lower concurrency will not help. {lead}"


def next_step(result: Result) -> str | None:
    memory, trouble = result.findings.memory, worst_trouble(result)
    if memory and memory.leak:
        return _after_leak(result.recording, memory.leak)
    steps = (trouble and trouble.next_step, _after_no_leak(result, memory) if memory else None)
    # Memory and capacity often advise the same concurrency.
    sentences = (each for step in steps if step for each in re.split(r"(?<=\.) ", step))
    return " ".join(dict.fromkeys(sentences)) or None


def _after_no_leak(result: Result, memory: Memory) -> str | None:
    if memory.cache and isinstance(result.recording, MemorySeries) and result.recording.in_percent:
        return "This is no leak. With --total, it gives a bound to document."
    if memory.verdict == Verdict.INCONCLUSIVE:
        return _after_doubt(result)
    if memory.cache:
        return _after_cache(memory.cache, result.findings)
    if memory.saturation:
        return _after_saturation(memory.saturation)
    runtimes = result.recording.processes["runtime"] if isinstance(result.recording, Run) else ()
    unread = [NEXT_COMMAND[each] for each in sorted(set(runtimes)) if each.endswith("from outside")]
    return (
        " ".join(["Only RSS was read, and a leak can hide in a heap's room.", *unread])
        if unread
        else None
    )
