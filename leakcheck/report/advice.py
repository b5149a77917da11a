"""The next step after each verdict."""

import json
import math

import numpy as np

from leakcheck.model.findings import Cache, Findings, Saturation, Verdict
from leakcheck.model.records import Ending
from leakcheck.model.units import GIB, MIB, format_duration
from leakcheck.recording import Recording
from leakcheck.report.wording import HANDLES, short_path

BOUND_MARGIN = 1.25  # a documented bound leaves room for the ceiling to vary between runs
EXPERIMENT = "leakcheck run --url URL -- COMMAND"
LONGER_RUN = 4  # times this one: a plateau has to outlast the growth before it


def profile_lines(cache: Cache) -> str:
    size = cache.bytes * BOUND_MARGIN
    bound = f"{math.ceil(size / GIB)}GiB" if size > 10 * GIB else f"{math.ceil(size / MIB)}MiB"
    name = json.dumps(", ".join(cache.containers) or "name the cache")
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


def _after_doubt(recording: Recording) -> str:
    if recording.series:
        span = LONGER_RUN * float(np.ptp(recording.series[0].time))
        longer = format_duration(span) if recording.manifest.watched else f"{span:,.0f} jobs"
        return (
            f"An experiment decides it in minutes: `{EXPERIMENT}` steps the load and reads memory"
            " after"
            f" GC and quiet. Or record {longer} of one process at a steady load."
        )
    if recording.attempts is not None:
        return "Record for longer, or reproduce it with `leakcheck run`, which can force a GC."
    if recording.manifest.ending == Ending.LIMIT:
        return "Run again with a higher limit (--max-memory, or ulimit), or a lower concurrency."
    if recording.manifest.ending == Ending.INTERRUPTED:
        return "Run again, and let it finish."
    seconds = math.ceil(LONGER_RUN * recording.samples["time"].iloc[-1] / 60) * 60
    return f"Run again with --budget {seconds}s."


def next_step(recording: Recording, findings: Findings) -> str | None:
    memory = findings.memory
    if not memory:
        return None
    if memory.leak:
        what = (
            "keeps this memory"
            if memory.leak.resource == "memory"
            else f"leaves {HANDLES[memory.leak.resource]} open"
        )
        sites = recording.manifest.sites
        lead = (
            f"Start at {short_path(sites[0].file)}:{sites[0].line}"
            if sites
            else f"Find what {what}"
        )
        where = f" `{EXPERIMENT}` can name the line." if recording.series else ""
        return f"Lower concurrency will not help. {lead}.{where}"
    if memory.verdict == Verdict.INCONCLUSIVE:
        return _after_doubt(recording)
    if memory.cache:
        return _after_cache(memory.cache, findings)
    return _after_saturation(memory.saturation) if memory.saturation else None
