"""The worst that the jobs themselves show, for a headline and a next step."""

from collections.abc import Iterator
from typing import NamedTuple

from leakcheck.analysis.judge import Result
from leakcheck.model.lifecycle import Lifecycle, Workload
from leakcheck.model.units import format_duration
from leakcheck.recording import JobLog
from leakcheck.report.jobs import describe_queue

NOTABLE_FAILURES = 0.05  # of the attempts; fewer are listed, and do not lead


class Trouble(NamedTuple):
    kind: str
    words: str
    next_step: str


def _keep_below(workload: Workload, concurrency: int) -> str:
    where = " across all workloads" * workload.shared_pool
    return f"More workers would not help. Keep concurrency{where} at {concurrency:,} or below."


def _failures(found: Lifecycle, from_log: bool) -> Iterator[Trouble]:
    for workload in found.workloads:
        if start := workload.failures_from:
            safe = min(workload.knee or start.concurrency, start.concurrency - 1)
            whose = f" of {workload.name}" * from_log
            words = f"{start.rate:.0%}{whose} fail from a concurrency of {start.concurrency:,}"
            yield Trouble("failures", words, _keep_below(workload, max(1, safe)))
    for workload in found.workloads:
        if outage := workload.outage:
            yield Trouble(
                "outage",
                f"{outage.jobs:,} jobs of {workload.name} failed or hung at an ordinary load",
                f"Look at what they depend on, {format_duration(outage.start_s)} into the log."
                " Concurrency was not the cause.",
            )
    if found.failed > NOTABLE_FAILURES * found.total:
        commonest = max(found.errors, key=found.errors.__getitem__, default="unknown")
        words = f"{found.failed / found.total:.0%} of the attempts failed"
        yield Trouble("failures", words, f"Start with the {commonest} failures.")


def _of_a_log(found: Lifecycle) -> Iterator[Trouble]:
    for queue in (each for each in found.queues if each.starved):
        advice = "Raise a job's priority as it waits, or keep a worker for the starved ones."
        yield Trouble("starvation", describe_queue(queue), advice)
    for each in found.workloads:
        if each.slows and each.knee and each.knee < each.levels[-1].concurrency:
            words = f"{each.name} only slows down beyond a concurrency of {each.knee:,}"
            yield Trouble("saturation", words, _keep_below(each, each.knee))
    for each in found.workloads:
        if each.bottleneck == "workers":
            words = f"{each.name} waits {format_duration(each.mean_wait)} for too few workers"
            yield Trouble("queueing", words, "Add workers, and watch that run times stay level.")


def worst_trouble(result: Result) -> Trouble | None:
    """A run passes its knee on purpose, so there only failures are a trouble."""
    found, from_log = result.findings.lifecycle, isinstance(result.recording, JobLog)
    if not found or (result.findings.error and not from_log):
        return None
    return next(iter([*_failures(found, from_log), *(_of_a_log(found) if from_log else ())]), None)
