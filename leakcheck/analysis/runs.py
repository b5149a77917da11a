"""The findings of a run or a watch, live or saved."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leakcheck.analysis import gates
from leakcheck.analysis.capacity.steps import find_capacity
from leakcheck.analysis.jobs import delivery, lifecycle
from leakcheck.analysis.memory.finding import Evidence, conclude, with_the_known
from leakcheck.analysis.memory.lives import judge_readings
from leakcheck.analysis.memory.of_run import RunReadings, baseline_of
from leakcheck.analysis.memory.owners import owners_of
from leakcheck.analysis.memory.policy import LEAST_JOBS, MATERIAL, PLATEAU, TAIL, Policy
from leakcheck.analysis.memory.saturation import allocator_notes, find_saturation
from leakcheck.analysis.memory.verdict import GaugeVerdict
from leakcheck.analysis.threads import one_thread
from leakcheck.model.evidence import Census, Nature, Owner
from leakcheck.model.findings import Capacity, Extent, Findings, Leak, Memory, Rate, Verdict
from leakcheck.model.reasons import Reason, Why, because
from leakcheck.model.records import Ending
from leakcheck.model.units import HOUR
from leakcheck.recording import Run

SHOWN_TYPES = 10


@dataclass(frozen=True)
class Look:
    """A run's memory so far."""

    memory: Memory
    gauges: list[GaugeVerdict]
    owners: tuple[Owner, ...]


def least_jobs(run: Run) -> int:
    return run.profile.load.min_jobs or LEAST_JOBS


def _doubts(run: Run, owners: tuple[Owner, ...]) -> Iterator[Reason]:
    last = run.samples.iloc[-1]
    if run.has_jobs and last["jobs"] < least_jobs(run):
        yield because(Why.TOO_FEW_JOBS, jobs=last["jobs"], needed=least_jobs(run))
    if idle := [f"{p.kind} {p.name}" for p in run.manifest.exercised if not p.completed]:
        yield because(Why.NEVER_RAN, parts=idle)
    if not run.samples["settled"].iloc[-2:].any() and not any(
        owner.nature == Nature.QUEUED for owner in owners
    ):
        yield because(Why.STILL_DRAINING)


def _before_the_exit(run: Run) -> tuple[Census, ...]:
    """A program that tidies up on its way out would seem to have kept nothing."""
    if run.manifest.ending != Ending.EXITED:
        return run.manifest.censuses
    time = run.samples["time"]
    end = max(time.iloc[int(run.samples["rss"].argmax())], (1 - PLATEAU) * time.iloc[-1])
    return tuple(each for each in run.manifest.censuses if each.time <= end)


def _only_moved(owner: Owner, run: Run) -> bool:
    """What has no entries, and gains far more than the counters do, took it over from another."""
    if owner.nature != Nature.UNEXPLAINED or owner.latest.entries is not None:
        return False
    live = np.interp([*owner.weights], run.samples["time"], run.samples["live"])
    gained = np.ptp([*owner.weights.values()])
    return bool(owner.latest.gauge == "live" and live.any() and np.ptp(live) < TAIL * gained)


def look(run: Run, ending: Ending | None) -> Look:
    """With no ending, the run goes on, and only the heap's evidence can prove a leak."""
    final, last = ending not in (None, Ending.INTERRUPTED), run.samples.iloc[-1]
    profile, pace = run.profile, delivery.jobs_per_second(run.samples)
    workers = int(run.samples["concurrency"].max()) or profile.workers
    owners = owners_of(_before_the_exit(run), pace, workers, final and ending != Ending.DECIDED)
    owners = tuple(each for each in owners if not _only_moved(each, run))
    at_limit = ending == Ending.LIMIT
    policy = Policy(profile.gates.max_leak, profile.cache_bound, final, at_limit)
    policy = replace(policy, accepted=profile.accepted, sites=run.manifest.sites)
    evidence = with_the_known(Evidence(owners, jobs_per_second=pace), policy)
    owners, readings = evidence.owners, RunReadings(run, evidence.owners)
    every = list(readings)
    moving = sum(np.ptp(each.values) > each.gauge.tolerance for each in every if len(each))
    policy = replace(policy, tests=max(1, int(moving)))
    with one_thread():
        verdicts = [judge_readings(each, policy)[0] for each in every]
    # A process that came and went says nothing, and the tree as a whole has to.
    verdicts = [
        v
        if v.readings.name and len(v.readings) < len(readings.resident)
        else replace(v, decides=True)
        for v in verdicts
    ]
    if any(owner.grows and owner.latest.timer_adds for owner in owners):
        verdicts = [replace(v, driver="time") if v.driver == "unknown" else v for v in verdicts]
    used = {**last.to_dict(), "memory": last["rss"] + last["ram_files"]}
    doubts = tuple(_doubts(run, owners))
    evidence = replace(
        evidence,
        resident=judge_readings(readings.resident, policy)[0] if final else None,
        doubts=doubts,
        headroom={name: limit - used[name] for name, limit in run.manifest.limits.items()},
    )
    memory = conclude(verdicts, evidence, policy)
    # A backlog is judged only once it has drained, and a trend only over enough jobs.
    unproved = [each for each in doubts if each.why == Why.TOO_FEW_JOBS and not at_limit]
    if memory.leak and not last["settled"]:
        gauge = run.samples.get(memory.leak.gauge, run.samples["rss"])
        if memory.leak.resource == "memory" or gauge.iloc[-1] < gauge.max():
            unproved.append(because(Why.STILL_DRAINING))
    if memory.leak and memory.leak.evidence == "trend" and unproved:
        memory = replace(memory, verdict=Verdict.INCONCLUSIVE, leak=None, reasons=tuple(unproved))
    return Look(memory, verdicts, owners)


def _beside_a_cache(owners: tuple[Owner, ...]) -> bool:
    return any((owner.ceiling or 0) > MATERIAL for owner in owners)


def _with_types(run: Run, leak: Leak, owners: tuple[Owner, ...]) -> Leak:
    """Those that grew from the first census to the last, unless a cache's are among them."""
    filling = tuple(owner for owner in owners if owner.grows)
    if len(censuses := run.manifest.censuses) < 2 or _beside_a_cache(filling):
        return leak
    counts, sizes = Counter[str](), Counter[str]()
    for each in (each for census in censuses[1:] for each in census.types):
        counts.update({each.name: each.count})
        sizes.update({each.name: each.bytes})
    jobs, seconds = censuses[-1].jobs - censuses[0].jobs, censuses[-1].time - censuses[0].time
    unit = Rate(1 / jobs if jobs else None, HOUR / seconds)
    largest = (+sizes).most_common(SHOWN_TYPES)
    types = ((name, unit.times(counts[name]), unit.times(size)) for name, size in largest)
    return replace(
        leak, types=tuple(each for each in types if each[2].value >= leak.bytes.value / 100)
    )


def _details(run: Run, leak: Leak, owners: tuple[Owner, ...]) -> Iterator[Reason]:
    first, last = run.samples.iloc[0], run.samples.iloc[-1]
    if last["live"] and leak.gauge in ("uncounted", "unused", "virtual"):
        yield because(Why.OUTSIDE_THE_COUNTERS)
    for name in ("browsers", "contexts", "pages"):
        if last[name] > first[name]:
            yield because(Why.MORE_OPEN, name=name, first=first[name], last=last[name])
    if _beside_a_cache(owners):
        yield because(Why.BESIDE_THE_CACHES)


def _memory(run: Run, capacity: Capacity | None) -> Memory:
    seen = look(run, run.manifest.ending)
    if seen.memory.verdict == Verdict.INCONCLUSIVE and any(o.ceiling for o in seen.owners):
        # Too few censuses leave no remainder to judge, and yet the whole may have levelled off.
        unasked = replace(run, manifest=replace(run.manifest, censuses=()))
        whole = look(unasked, run.manifest.ending)
        seen = whole if whole.memory.resolution and not seen.memory.rising else seen
    memory, samples = seen.memory, run.samples
    if memory.leak:
        reasons = (*memory.reasons, *_details(run, memory.leak, seen.owners))
        memory = replace(memory, reasons=reasons, leak=_with_types(run, memory.leak, seen.owners))
    elif run.manifest.ending == Ending.INTERRUPTED and memory.verdict != Verdict.INCONCLUSIVE:
        return Memory(Verdict.INCONCLUSIVE, (because(Why.INTERRUPTED),), curves=memory.curves)
    if not run.has_jobs:  # with the load unknown, a swing cannot be put down to it
        return memory
    saturation = find_saturation(run, capacity)
    saturated = saturation and memory.verdict == Verdict.STABLE
    if saturation and saturation.cause == "backlog" and (cache := memory.cache):
        saturated = not (cache.owners or cache.bound) and cache.bytes < saturation.bytes
    late = samples.iloc[len(samples) // 4 :]
    slope = np.polyfit(late["jobs"], late["rss"], 1)[0] if late["jobs"].nunique() > 2 else None
    verdict = Verdict.SATURATION if saturated else memory.verdict
    return replace(memory, verdict=verdict, saturation=saturation, rss_per_job=slope)


def _extent(run: Run) -> Extent:
    first, last = run.samples.iloc[baseline_of(run)], run.samples.iloc[-1]
    sizes = int(first["rss"]), int(run.samples["peak_rss"].max()), int(last["rss"])
    return Extent(*sizes, int(last["jobs"]) if run.has_jobs else None, last["time"] - first["time"])


def judge_run(run: Run) -> Findings:
    samples, manifest = run.samples, run.manifest
    if samples.empty:
        return Findings(error=delivery.fault_of(manifest) or (because(Why.NO_READING),))
    capacity = find_capacity(samples)
    memory, rows = _memory(run, capacity), delivery.judged_load(samples)
    # Jobs that fail because a leak took what they need are part of the leak.
    exhausted = memory.verdict == Verdict.LEAK and manifest.ending == Ending.LIMIT
    error = () if exhausted else delivery.why_unmeasured(samples, manifest)
    measures = gates.Measures(
        memory,
        capacity,
        _extent(run).baseline,
        manifest.limits,
        peak_memory=int((samples["peak_rss"] + samples["ram_files"]).max()),
        wait=float(rows["longest_wait"].max()) if len(rows) else None,
        failure_rate=delivery.failure_rate(rows) if len(rows) else None,
        p95=lambda: delivery.p95(delivery.jobs_of(run, rows)),
    )
    notes = () if error else tuple(delivery.notes(samples, manifest))
    findings = Findings(
        memory,
        capacity,
        tuple(gates.check(run.profile, measures)),
        error,
        (*(allocator_notes(samples) if memory.resolution else ()), *notes),
        lifecycle.of_run(samples, run.name, capacity) if run.has_jobs else None,
        extent=_extent(run),
    )
    if error and memory.verdict != Verdict.LEAK:
        # Level memory under jobs that did not work is no evidence of health.
        broken = (gate for gate in findings.gates if not gate.passed and gate.value is not None)
        return replace(findings, memory=None, gates=tuple(broken))
    return findings
