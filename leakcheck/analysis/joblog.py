"""The findings of a job log."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from leakcheck.analysis import gates, lifecycle, snapshots, work
from leakcheck.analysis.case import LEAST_JOBS
from leakcheck.analysis.memory import judge_memory
from leakcheck.model.findings import Capacity, Findings, Gate, Memory
from leakcheck.model.lifecycle import Lifecycle, Workload
from leakcheck.model.records import Notice
from leakcheck.profile import Profile
from leakcheck.recording import Recording


def _capacity(workload: Workload) -> Capacity:
    highest = workload.levels[-1].concurrency
    at = min(workload.levels, key=lambda level: abs(level.concurrency - (workload.knee or highest)))
    return Capacity(
        workload.knee, max(level.throughput for level in workload.levels), at.p95, highest
    )


def _gates(
    attempts: pd.DataFrame, found: Lifecycle, capacity: Capacity | None, profile: Profile
) -> Iterator[Gate]:
    limits, latency = profile.gates, (attempts["finished"] - attempts["enqueued"]).dropna()
    if limits.max_wait:
        yield gates.at_most("wait", limits.max_wait, max(q.oldest_age_s for q in found.queues), "s")
    if limits.no_starvation:
        yield gates.at_most("starvation", 0, sum(queue.starved for queue in found.queues), "")
    if limits.min_knee:
        yield gates.knee_gate(limits.min_knee, capacity)
    if limits.max_p95:
        yield gates.at_most(
            "p95", limits.max_p95, float(np.quantile(latency, 0.95)) if len(latency) else None, "s"
        )
    if limits.max_failure_rate is not None:
        yield gates.at_most(
            "failure_rate", limits.max_failure_rate, found.failed / max(1, len(latency)), ""
        )
    if limits.max_peak_memory:
        peak = attempts.filter(like="rss_").max().max()
        yield gates.at_most(
            "peak_memory", limits.max_peak_memory, None if pd.isna(peak) else float(peak), "B"
        )


def judge_log(recording: Recording, profile: Profile) -> tuple[Recording, Findings]:
    """Also gives the recording with the readings of the process that the verdict is about."""
    attempts, manifest = recording.attempts, recording.manifest
    assert attempts is not None
    found = lifecycle.of_log(attempts)
    capacity = min(
        map(_capacity, found.workloads), key=lambda each: each.knee or np.inf, default=None
    )
    readings = snapshots.by_process(attempts)
    # Processes that ran a handful of jobs say nothing, unless they are all that there is.
    readings = {
        name: rows for name, rows in readings.items() if rows["jobs"].iloc[-1] >= LEAST_JOBS
    } or readings
    verdicts: dict[str, Memory] = {
        name: judge_memory(rows, recording.processes, manifest, profile, capacity)
        for name, rows in readings.items()
    }
    ranked = sorted(verdicts, key=lambda name: verdicts[name].verdict.rank)
    checks, notices, memory = (
        list(_gates(attempts, found, capacity, profile)),
        list(manifest.notices),
        None,
    )
    if ranked:
        memory, recording = (
            verdicts[ranked[0]],
            dataclasses.replace(recording, samples=readings[ranked[0]]),
        )
        memory = dataclasses.replace(memory, reasons=(*memory.reasons, f"That is {ranked[0]}."))
        checks += gates.on_memory(memory, recording.samples, profile, manifest.limits)
    else:
        notices.append(
            Notice("no_memory", "The log has no memory snapshots, so no memory verdict.")
        )
        checks += [Gate("leak", 0, None, False)] if profile.gates.max_leak or profile.cache else []
    finished, error = int(attempts["finished"].notna().sum()), None
    if not finished or found.failed > work.MOSTLY * finished:
        error = f"{found.failed:,} of the {finished:,} finished attempts failed."
    series = tuple((name, verdicts[name]) for name in ranked)
    return recording, Findings(
        memory, capacity, tuple(checks), error, tuple(notices), found, series
    )
