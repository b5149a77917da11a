"""The jobs' lifecycle in words."""

from collections.abc import Iterator

from leakcheck.model.lifecycle import Lifecycle, Queue, Workload
from leakcheck.model.units import format_duration

SHOWN = 5
NOTABLE_SLOWDOWN = 1.5
MOST_FAILURES = 0.9


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in list(counts.items())[:SHOWN])


def _workload(workload: Workload) -> str:
    wait, run = format_duration(workload.mean_wait), format_duration(workload.mean_run)
    cause = (
        "too few workers" if workload.bottleneck == "workers" else "slow jobs, not too few workers"
    )
    knee = f"knee at {workload.knee}" if workload.knee else "no knee"
    text = (
        f"{workload.name}: {knee}; {wait} waiting and {run} running on average, so any delay is"
        f" {cause}."
    )
    if workload.slowdown >= NOTABLE_SLOWDOWN:
        top = workload.levels[-1].concurrency
        text += f" Successes take {workload.slowdown:.1f} times as long at a concurrency of {top}."
    return text


def _where_failures_start(workload: Workload) -> str | None:
    """The concurrency from which nearly all failures come, where that singles any out."""
    failed, jobs = (
        sum(getattr(level, n) for level in workload.levels) for n in ("failed", "completed")
    )
    failed_above = jobs_above = 0
    for level in reversed(workload.levels[1:]):
        failed_above, jobs_above = failed_above + level.failed, jobs_above + level.completed
        if failed and failed_above >= MOST_FAILURES * failed:
            below = (failed - failed_above) / max(1, jobs - jobs_above)
            if failed_above / jobs_above > 2 * below:
                return (
                    f"{workload.name}: {failed_above / jobs_above:.0%} fail from a concurrency of"
                    f" {level.concurrency} up, and {below:.0%} below it."
                )
            break
    return None


def _queue(queue: Queue) -> str:
    who = [f"priority {queue.priority}"] * (queue.priority is not None) + [queue.profile or ""]
    never = f", and {queue.never_started:,} never started" if queue.never_started else ""
    return (
        f"{', '.join(filter(None, who)) or 'all jobs'}: the oldest waited"
        f" {format_duration(queue.oldest_age_s)}{never}"
    )


def evidence(found: Lifecycle, from_log: bool) -> Iterator[tuple[str, str]]:
    starved = [queue for queue in found.queues if queue.starved]
    yield from (("Starved", _queue(queue)) for queue in starved[:SHOWN])
    for workload in found.workloads[:SHOWN]:
        if from_log or workload.bottleneck == "workers":
            yield "Jobs", _workload(workload)
    if found.failed:
        steps = f"; in steps {_listed(found.failed_steps)}" if found.failed_steps else ""
        lines = filter(None, map(_where_failures_start, found.workloads[:SHOWN]))
        yield (
            "Failures",
            "\n".join(
                [f"{found.failed:,} of {found.total:,}: {_listed(found.errors)}{steps}", *lines]
            ),
        )
    if found.retries:
        yield "Retries", f"after {_listed(found.retries)}"
    if found.queues and not starved:
        yield "Waiting", _queue(found.queues[0])
