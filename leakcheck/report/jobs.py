"""The jobs' lifecycle in words."""

from collections.abc import Iterator

from leakcheck.model.lifecycle import Lifecycle, Queue, Workload
from leakcheck.model.units import format_duration

SHOWN = 5
NOTABLE_SLOWDOWN = 1.5


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in list(counts.items())[:SHOWN])


def _cause(workload: Workload) -> str:
    if workload.bottleneck == "workers":
        return "so the delay is too few workers"
    if workload.cpu_full:
        return f"and CPU use stays at {workload.cpu_full:g} cores, so more workers would not help"
    if workload.slows:
        return "and jobs slow down with concurrency, so more workers would not help"
    return "so any delay is in the jobs"


def _workload(workload: Workload) -> str:
    wait, run = format_duration(workload.mean_wait), format_duration(workload.mean_run)
    knee = f"knee at {workload.knee}" if workload.knee else "no knee"
    knee += ", counting all workloads' jobs" * bool(workload.knee and workload.shared_pool)
    text = f"{workload.name}: {knee}; {wait} waiting and {run} running on average,"
    text += f" {_cause(workload)}."
    if workload.slows and workload.slowdown >= NOTABLE_SLOWDOWN:
        text += f" Successes take {workload.slowdown:.1f} times as long when it is busiest."
    if outage := workload.outage:
        text += (
            f" An outage of {format_duration(outage.seconds)},"
            f" {format_duration(outage.start_s)} into the log, is left out."
        )
    return text


def _where_failures_start(workload: Workload) -> str | None:
    if not (start := workload.failures_from):
        return None
    return (
        f"{workload.name}: {start.rate:.0%} fail from a concurrency of {start.concurrency} up,"
        f" and {start.rate_below:.0%} below it."
    )


def describe_queue(queue: Queue) -> str:
    who = [f"priority {queue.priority}"] * (queue.priority is not None) + [queue.profile or ""]
    never = f", and {queue.never_started:,} never started" if queue.never_started else ""
    return (
        f"{', '.join(filter(None, who)) or 'all jobs'}: the oldest waited"
        f" {format_duration(queue.oldest_age_s)}{never}"
    )


def evidence(found: Lifecycle, from_log: bool) -> Iterator[tuple[str, str]]:
    starved = [queue for queue in found.queues if queue.starved]
    yield from (("Starved", describe_queue(queue)) for queue in starved[:SHOWN])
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
        yield "Waiting", describe_queue(found.queues[0])
