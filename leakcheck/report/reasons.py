"""The analysis' reasons, in words."""

from collections.abc import Iterable
from typing import Any

from leakcheck.model.readings import Gauge
from leakcheck.model.reasons import Reason, Why
from leakcheck.model.units import format_duration, format_size
from leakcheck.report.spelling import PLAINLY, Spelling

GAUGES = {
    "fds": "open descriptors",
    "page_heap": "the pages' heaps",
    "live": "live bytes",
    "uncounted": "memory outside the counted allocators",
    "ram_files": "memory in RAM-backed files",
    "unused": "the allocator's free space",
    "virtual": "address space",
}
TERMS = {"warm-up": "a warm-up", "step": "a step", "cycle": "a cycle", "load": "the load"}
SENTENCES = {
    Why.STEADY_RISE: "The floor of {gauge} rose by {amount} over {window}, and is not slowing.",
    Why.IN_EVERY_LIFE: "Restarts divide it into {lives:,} lives, and that holds in {alike:,}.",
    Why.FOLLOWS_THE_CLOCK: "It follows the clock, not the jobs: look for a timer or a thread.",
    Why.OUTSIDE_THE_COUNTERS: "It is outside the counted heap: raw mmap, another allocator, a child"
    " process or fragmentation.",
    Why.MORE_OPEN: "Open {name} went from {first} to {last}: a close() was forgotten.",
    Why.BESIDE_THE_CACHES: "That is beside the caches, which are bounded.",
    Why.LOST: "Nothing points to it, and more is lost at each scan of the heap.",
    Why.HELD: "It is held by a container that no code trims.",
    Why.TOO_FEW_JOBS: "Only {jobs:,.0f} jobs ran, of the {needed:,} needed.",
    Why.TOO_SHORT: "It lasts only {seconds}, too short to tell warm-up from growth.",
    Why.TOO_FEW_READINGS: "Only {count} readings show the floor, too few to tell warm-up from"
    " growth.",
    Why.NEVER_RAN: "A pass has to cover the {parts}, which never ran.",
    Why.MAY_BE_RISING: "The floor of {gauge} may be rising, by {amount}: too little beside its"
    " noise to tell.",
    Why.SLOWING: "Growth in {gauge} is slowing, or ended too lately to call it a plateau.",
    Why.BEGAN_LATE: "The floor of {gauge} began to rise too late to tell where that leads.",
    Why.FEW_STAIRS: "The floor of {gauge} rose {amount}, in steps too few to call a leak and too"
    " late to call a plateau.",
    Why.STEP_AT_THE_END: "The floor of {gauge} rose {amount} at the very end.",
    Why.GAVE_BACK: "The floor of {gauge} rose steadily and fell back, too few times to show a saw.",
    Why.ROSE_WITH_THE_LOAD: "Memory rose with a load that never came down, as a leak and saturation"
    " both would.",
    Why.TOO_NOISY: "Memory is too noisy: a rise of {amount} could hide in it.",
    Why.TOO_COARSE: "It resolves only {size}/{per}, too coarse for --max-leak.",
    Why.ACROSS_THE_TOLERANCE: "Its interval lies on both sides of the accepted rate.",
    Why.UNDER_THE_BOUND: "It is still under the documented bound of {bound}.",
    Why.CUT_SHORT: "The run ended before a cache would have had time to fill.",
    Why.INTERRUPTED: "Memory was level, but the run ended too soon to rule out a slow leak.",
    Why.STILL_DRAINING: "Memory rose under load, and was still draining when the budget ended.",
    Why.STILL_GROWS: "{path} keeps growing, and nothing shows a bound on it.",
    Why.RESTARTS_OR_COLLECTIONS: "Memory rises and falls back. That is a leak if the falls are"
    " restarts, and none if they are collections or flushes: say which with --falls, or add a"
    " column of process ids or restart counts.",
    Why.SHORT_LIVES: "Memory rose in each of {count:,} lives, all too short to judge, as in a crash"
    " loop.",
    Why.LEVEL_WHEN_IDLE: "Memory rose for as long as the process was busy, and is level only once"
    " it is idle.",
    Why.LEVEL_AT_THE_LIMIT: "It is level only at its memory limit, where a leak would be too.",
    Why.YOUNG: "It is young, and rises as {like} did before it levelled off.",
    Why.LEVEL: "The floor was level over {window}{apart}.",
    Why.TOLERATED: "It grows within the rate that is accepted.",
    Why.KNOWN: "It is a known leak, within its accepted rate, and the rest of the memory is level.",
    Why.ALL_BOUNDED: "Each holder that grows is bounded, and the rest of the memory is level.",
    Why.FAULT: "{message}",
    Why.NO_READING: "The run ended before its first reading.",
    Why.MOST_JOBS_FAILED: "{rate:.0%} of the jobs failed.",
    Why.LAST_JOBS_FAILED: "{rate:.0%} of the last jobs failed.",
    Why.SUCCEED_ALONE: "Alone they succeed: try --max-concurrency 1.",
    Why.COMMONEST_ERROR: "The commonest error:\n{message}",
    Why.ALWAYS_FAILED: "The {kind} {name} failed all {completed:,} times, so the code behind it was"
    " not measured.",
    Why.ATTEMPTS_FAILED: "{failed:,} of the {finished:,} finished attempts failed.",
    Why.NO_TASK_RAN: "None of the locustfile's tasks ever ran.",
    Why.DID_NO_WORK: "The measured processes used no more CPU under the jobs than when idle, so the"
    " work did not reach them. Check the queue or the address that the job uses.",
    Why.JOBS_FAILED: "{failed:,} jobs ({rate:.1%}) failed, most often with {error}",
    Why.UNDELIVERED_LOAD: "{missed:,} of {due:,} arrivals ({rate:.0%}) never started, as every"
    " worker was busy. Lower --rate or raise --concurrency.",
    Why.DRIVER_BOTTLENECK: "leakcheck's HTTP driver used a whole core, so the service may take more"
    " than it got.",
    Why.ALLOCATOR_RETENTION: "The allocator keeps {amount} of freed memory (arenas,"
    " fragmentation).",
    Why.GARBAGE: "Up to {amount} of garbage waits for the collector.",
    Why.NO_MEMORY: "The log has no memory snapshots, so no memory verdict.",
    Why.BRIEF_SERIES: "{count:,} of the series are too short to judge, and decide nothing.",
    Why.NO_VERDICT: "The {which} run has no verdict.",
    Why.DIFFERS: "The {key} differs: {old}, then {new}.",
    Why.DIFFERENT_LOADS: "Under different loads, caches, peaks and failures are not compared.",
    Why.DIFFERENT_MACHINES: "On different machines, the knee, throughput and P95 are not compared.",
    Why.JOBS_AND_NO_JOBS: "A watch has no jobs to compare with a run's.",
    Why.PROVES_NOTHING: "The {which} run is inconclusive, so it proves nothing.",
}


def gauge_title(gauge: Gauge | None) -> str:
    if not gauge or (gauge.column == "uncounted" and gauge.tolerance >= gauge.leeway):
        return "memory"  # with no counter beside it, that is all of it
    return GAUGES.get(gauge.column, gauge.column)


def _window(jobs: float | None, seconds: float | None, job: str) -> str:
    if not jobs:
        return f"the last {format_duration(seconds or 0)}"
    return f"the last {jobs:,.0f} {job}s" + (f" ({format_duration(seconds)})" if seconds else "")


def sentence(reason: Reason, spell: Spelling = PLAINLY) -> str:
    given: dict[str, Any] = reason.values
    gauge, apart = given.get("gauge"), [TERMS[name] for name in given.get("apart", ())]
    counted = gauge and gauge.resource != "memory"
    spelt = {
        "gauge": gauge_title(gauge),
        "amount": f"{given.get('amount', 0):,.0f}"
        if counted
        else spell.size(given.get("amount", 0)),
        "window": _window(given.get("jobs"), given.get("seconds"), spell.job),
        "seconds": format_duration(given.get("seconds") or 0),
        "size": format_size(given.get("rate", 0)),
        "bound": format_size(given.get("bound", 0)),
        "parts": ", the ".join(given.get("parts", ())),
        "apart": ", apart from " * bool(apart) + " and ".join(apart),
    }
    return SENTENCES[reason.why].format_map(given | spelt)


def paragraph(reasons: Iterable[Reason], spell: Spelling = PLAINLY) -> str:
    return " ".join(sentence(each, spell) for each in reasons)
