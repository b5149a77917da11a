"""Whether a new run is worse than an old one, by more than two runs of the same code differ."""

from collections.abc import Iterator
from dataclasses import dataclass

from leakcheck.analysis.capacity.steps import best_visits
from leakcheck.analysis.jobs import delivery
from leakcheck.analysis.judge import Result
from leakcheck.model import fingerprint
from leakcheck.model.errors import Exit
from leakcheck.model.findings import Capacity, Memory, Verdict
from leakcheck.model.reasons import Reason, Why, because
from leakcheck.model.units import MIB
from leakcheck.recording import MemorySeries, Recording, Run

# A leak's rate and a cache's ceiling move with where a table's doublings fall.
MEMORY_FACTOR, MEMORY_MARGIN = 1.3, 2 * MIB
PEAK_FACTOR, PEAK_MARGIN = 1.5, 32 * MIB  # a peak is one reading of a busy moment
KNEE_FACTOR = 0.75  # of the knee and the best throughput: on a level curve, the knee alone is noise
SPEED_FACTOR, LATENCY_MARGIN = 2.5, 0.001  # a shared machine can halve a run's speed
FAILURE_MARGIN, FAILURE_SIGMAS = 0.01, 4
LOAD_KEYS = ("mode", "concurrency", "max_concurrency", "rate")


@dataclass(frozen=True)
class Change:
    name: str
    old: float
    new: float
    unit: str
    regressed: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "regressed", bool(self.regressed))  # JSON has no NumPy


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    differences: tuple[Reason, ...]  # how the runs were not alike, and what was left out for it
    exit_code: Exit

    @property
    def passed(self) -> bool:
        return self.exit_code == Exit.PASSED


def _leak_changes(old: Memory, new: Memory, per: str) -> Iterator[Change]:
    for resource in dict.fromkeys(leak.resource for leak in (old.leak, new.leak) if leak):
        before, after = (
            m.leak if m.leak and m.leak.resource == resource else None for m in (old, new)
        )
        was, now = (leak.amount.value if leak else 0.0 for leak in (before, after))
        worse = now > was * MEMORY_FACTOR
        if before and after and resource == "memory":
            timed = "time" in (before.driver, after.driver)
            faster = (after.bytes.per_hour or 0) > (before.bytes.per_hour or 0) * MEMORY_FACTOR
            worse = (
                faster if timed else worse and after.interval[0].value > before.interval[1].value
            )
        if before and after and before.owners and after.owners:
            worse |= not any(fingerprint.same(after.fingerprint, name) for name, _ in before.parts)
        yield Change("leak", was, now, f"{'B' if resource == 'memory' else resource}/{per}", worse)
    if not (old.leak or new.leak):
        yield Change("leak", 0, 0, f"B/{per}", False)


def _peak(recording: Recording) -> float:
    if isinstance(recording, MemorySeries):
        return max(float(each.values.max()) for each in recording.series)
    table = recording.samples if isinstance(recording, Run) else recording.attempts
    return float(table.filter(regex="^peak_rss|^rss_").max().max())


def _has_jobs(recording: Recording) -> bool:
    if isinstance(recording, MemorySeries):
        return recording.series[0].jobs is not None
    return not isinstance(recording, Run) or recording.has_jobs


def _memory_changes(old: Result, new: Result, same_load: bool) -> Iterator[Change]:
    before, after = old.findings.memory, new.findings.memory
    assert before and after
    yield from _leak_changes(before, after, "job" if _has_jobs(new.recording) else "hour")
    if not same_load or {before.verdict, after.verdict} & {Verdict.LEAK, Verdict.INCONCLUSIVE}:
        return
    was, now = (float(memory.cache.bytes if memory.cache else 0) for memory in (before, after))
    yield Change("cache", was, now, "B", now > was * MEMORY_FACTOR + MEMORY_MARGIN)
    was, now = _peak(old.recording), _peak(new.recording)
    yield Change("peak_memory", was, now, "B", now > was * PEAK_FACTOR + PEAK_MARGIN)


def _capacity_changes(
    runs: list[Run], before: Capacity | None, after: Capacity | None
) -> Iterator[Change]:
    if not (before and after) or before.driver_limited or after.driver_limited:
        return
    was, now = (each.knee or each.highest_tried for each in (before, after))
    visits = [best_visits(run.samples) for run in runs]
    if shared := sorted(set(visits[0].index) & set(visits[1].index)):
        rate, new_rate = (float(each["throughput"].loc[shared].max()) for each in visits)
        fell = now <= was * KNEE_FACTOR and new_rate <= rate * KNEE_FACTOR
        yield Change("knee", was, now, "", bool(after.knee) and fell)
        yield Change("throughput", rate, new_rate, "jobs/s", new_rate * SPEED_FACTOR < rate)
        p95, new_p95 = (float(each["p95"].loc[shared[0]]) for each in visits)
        yield Change("p95", p95, new_p95, "s", new_p95 > p95 * SPEED_FACTOR + LATENCY_MARGIN)


def _failure_change(runs: list[Run]) -> Change:
    loads = [delivery.judged_load(run.samples) for run in runs]
    was, now = map(delivery.failure_rate, loads)
    pooled = (was + now) / 2
    variance = pooled * (1 - pooled) * sum(1 / max(1, rows["completed"].sum()) for rows in loads)
    margin = max(FAILURE_MARGIN, was / 2, FAILURE_SIGMAS * variance**0.5)
    return Change("failure_rate", was, now, "", bool(now - was > margin))


def _conditions(recording: Recording) -> dict[str, object]:
    load, is_run = recording.profile.load, isinstance(recording, Run)
    machine = recording.manifest.machine if isinstance(recording, Run) else {}
    return {
        "workload": recording.name,
        "mode": recording.manifest.mode if isinstance(recording, Run) else type(recording).__name__,
        **{key: getattr(load, key) or "default" for key in LOAD_KEYS[1:] if is_run},
        **{key: machine.get(key) for key in ("cpus", "processor", "target_python")},
    }


def compare(old: Result, new: Result) -> Comparison:
    both = (("old", old), ("new", new))
    for which, result in both:
        if not result.findings.memory:
            return Comparison((), (because(Why.NO_VERDICT, which=which),), Exit.UNMEASURED)
    if _has_jobs(old.recording) != _has_jobs(new.recording):
        return Comparison((), (because(Why.JOBS_AND_NO_JOBS),), Exit.INCONCLUSIVE)
    before, after = _conditions(old.recording), _conditions(new.recording)
    differing = sorted(key for key in before if before[key] != after.get(key))
    notes = [because(Why.DIFFERS, key=k, old=before[k], new=after.get(k)) for k in differing]
    same_load = not set(differing) & set(LOAD_KEYS)
    changes = list(_memory_changes(old, new, same_load))
    runs = [each.recording for each in (old, new) if isinstance(each.recording, Run)]
    if not same_load:
        notes.append(because(Why.DIFFERENT_LOADS))
    elif len(runs) == 2 and runs[1].has_jobs:
        changes.append(_failure_change(runs))
    if {"cpus", "processor"} & set(differing):
        notes.append(because(Why.DIFFERENT_MACHINES))
    elif len(runs) == 2:
        changes += _capacity_changes(runs, old.findings.capacity, new.findings.capacity)
    undecided = [n for n, result in both if result.findings.verdict == Verdict.INCONCLUSIVE]
    notes += [because(Why.PROVES_NOTHING, which=which) for which in undecided]
    code = Exit.INCONCLUSIVE if undecided else Exit.PASSED
    if new.findings.error:
        code = Exit.UNMEASURED
    regressed = any(change.regressed for change in changes)
    return Comparison(tuple(changes), tuple(notes), Exit.GATE_FAILED if regressed else code)
