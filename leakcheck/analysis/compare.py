"""Whether a new run is worse than an old one, by more than two runs of the same code differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from leakcheck.analysis import work
from leakcheck.analysis.capacity import best_visits
from leakcheck.model.errors import Exit
from leakcheck.model.findings import Findings, Memory, Verdict
from leakcheck.model.units import MIB
from leakcheck.recording import Recording

# A leak's rate and a cache's ceiling move with where a table's doublings fall.
MEMORY_FACTOR, MEMORY_MARGIN = 1.3, 2 * MIB
PEAK_FACTOR, PEAK_MARGIN = 1.5, 32 * MIB  # a peak is one reading of a busy moment
KNEE_FACTOR = 0.75  # of the knee and the best throughput: on a level curve, the knee alone is noise
SPEED_FACTOR, LATENCY_MARGIN = 2.5, 0.001  # a shared machine can halve a run's speed
FAILURE_MARGIN, FAILURE_SIGMAS = 0.01, 4


class Run(NamedTuple):
    recording: Recording
    findings: Findings


@dataclass(frozen=True)
class Change:
    name: str
    old: float
    new: float
    unit: str
    regressed: bool


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    differences: tuple[str, ...]  # how the runs were not alike, and what was left out for it
    exit_code: Exit

    @property
    def passed(self) -> bool:
        return self.exit_code == Exit.PASSED


def _leak_changes(old: Memory, new: Memory, unit: str) -> Iterator[Change]:
    for resource in dict.fromkeys(leak.resource for leak in (old.leak, new.leak) if leak):
        before, after = (
            m.leak if m.leak and m.leak.resource == resource else None for m in (old, new)
        )
        was, now = (leak.per_job if leak else 0.0 for leak in (before, after))
        worse = now > was * MEMORY_FACTOR
        if before and after and resource == "memory":
            timed = "time" in (before.driver, after.driver)
            faster = after.bytes_per_hour > before.bytes_per_hour * MEMORY_FACTOR
            worse = faster if timed else worse and after.interval[0] > before.interval[1]
        yield Change("leak", was, now, f"{'B' if resource == 'memory' else resource}/{unit}", worse)
    if not (old.leak or new.leak):
        yield Change("leak", 0, 0, f"B/{unit}", False)


def _memory_changes(old: Run, new: Run, same_load: bool) -> Iterator[Change]:
    before, after = old.findings.memory, new.findings.memory
    assert before and after
    yield from _leak_changes(before, after, "s" if new.recording.manifest.watched else "job")
    if not same_load or {before.verdict, after.verdict} & {Verdict.LEAK, Verdict.INCONCLUSIVE}:
        return
    was, now = (memory.cache.bytes if memory.cache else 0 for memory in (before, after))
    yield Change("cache", was, now, "B", now > was * MEMORY_FACTOR + MEMORY_MARGIN)
    was, now = (int(run.recording.samples["peak_rss"].max()) for run in (old, new))
    yield Change("peak_memory", was, now, "B", now > was * PEAK_FACTOR + PEAK_MARGIN)


def _capacity_changes(old: Run, new: Run) -> Iterator[Change]:
    before, after = old.findings.capacity, new.findings.capacity
    if not (before and after) or before.driver_limited or after.driver_limited:
        return
    was, now = (each.knee or each.highest_tried for each in (before, after))
    visits = [best_visits(run.recording.samples) for run in (old, new)]
    if shared := sorted(set(visits[0].index) & set(visits[1].index)):
        rate, new_rate = (float(each["throughput"].loc[shared].max()) for each in visits)
        fell = now <= was * KNEE_FACTOR and new_rate <= rate * KNEE_FACTOR
        yield Change("knee", was, now, "", bool(after.knee) and fell)
        yield Change("throughput", rate, new_rate, "jobs/s", new_rate * SPEED_FACTOR < rate)
        p95, new_p95 = (float(each["p95"].loc[shared[0]]) for each in visits)
        yield Change("p95", p95, new_p95, "s", new_p95 > p95 * SPEED_FACTOR + LATENCY_MARGIN)


def _failure_change(old: Run, new: Run) -> Change:
    loads = [work.judged_load(run.recording.samples) for run in (old, new)]
    was, now = map(work.failure_rate, loads)
    pooled = (was + now) / 2
    variance = pooled * (1 - pooled) * sum(1 / max(1, rows["completed"].sum()) for rows in loads)
    margin = max(FAILURE_MARGIN, was / 2, FAILURE_SIGMAS * variance**0.5)
    return Change("failure_rate", was, now, "", bool(now - was > margin))


def _conditions(run: Run) -> dict[str, object]:
    manifest = run.recording.manifest
    load = manifest.profile.get("load")
    load = load if isinstance(load, dict) else {}
    return {
        "workload": manifest.profile.get("name"),
        "mode": manifest.mode,
        **{key: load.get(key, "default") for key in ("concurrency", "max_concurrency", "rate")},
        **{key: manifest.machine.get(key) for key in ("cpus", "processor", "target_python")},
    }


def compare(old: Run, new: Run) -> Comparison:
    for name, run in (("old", old), ("new", new)):
        if not run.findings.memory:
            return Comparison((), (f"The {name} run has no verdict.",), Exit.UNMEASURED)
    if old.recording.manifest.watched != new.recording.manifest.watched:
        return Comparison((), ("A watch has no jobs to compare with a run's.",), Exit.INCONCLUSIVE)
    before, after = _conditions(old), _conditions(new)
    differing = {key for key in before if before[key] != after[key]}
    notes = [f"The {key} differs: {before[key]}, then {after[key]}." for key in sorted(differing)]
    same_load = not differing & {"mode", "concurrency", "max_concurrency", "rate"}
    changes = list(_memory_changes(old, new, same_load))
    if not same_load:
        notes.append("Under different loads, caches, peaks and failures are not compared.")
    elif not new.recording.manifest.watched:
        changes.append(_failure_change(old, new))
    if differing & {"cpus", "processor"}:
        notes.append("On different machines, the knee, throughput and P95 are not compared.")
    else:
        changes += _capacity_changes(old, new)
    undecided = [
        n for n, run in (("old", old), ("new", new)) if run.findings.verdict == Verdict.INCONCLUSIVE
    ]
    notes += [f"The {name} run is inconclusive, so it proves nothing." for name in undecided]
    code = Exit.INCONCLUSIVE if undecided else Exit.PASSED
    if new.findings.error:
        code = Exit.UNMEASURED
    regressed = any(change.regressed for change in changes)
    return Comparison(tuple(changes), tuple(notes), Exit.GATE_FAILED if regressed else code)
