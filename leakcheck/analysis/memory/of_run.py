"""A run's or a watch's tables as readings: the tree's own gauges, and each kind of process's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from leakcheck.analysis.columns import column
from leakcheck.analysis.memory.policy import (
    LEAST_READINGS,
    MATERIAL,
    MOSTLY,
    OF_A_RUNTIME,
    OF_A_TREE,
    RESIDENT,
    SPILL,
    TAIL,
)
from leakcheck.model.evidence import Owner
from leakcheck.model.readings import Falls, Floats, Gauge, Indices, Readings
from leakcheck.model.records import Phase
from leakcheck.recording import Run

COUNTS = (
    "rss",
    "live",
    "uncounted",
    "page_heap",
    "playwright_objects",
    "threads",
    "contexts",
    "pages",
    "goroutines",
)
# Leaked handles hold memory too, and address space is only a symptom.
CAUSES_FIRST = (
    "contexts",
    "pages",
    "goroutines",
    "processes",
    "threads",
    "fds",
    "ram_files",
    "page_heap",
    "live",
    "uncounted",
    "unused",
    "virtual",
)


def _after_start_up(samples: pd.DataFrame) -> int:
    """A program has started once its memory rises at a small part of its pace so far."""
    rss, time = column(samples, "rss"), column(samples, "time")
    calm = np.flatnonzero(np.diff(rss) / np.diff(time) < TAIL * rss[:-1] / time[:-1])
    return int(calm[0]) if len(calm) and time[calm[0]] < MOSTLY * time[-1] else 0


def baseline_of(run: Run) -> int:
    return _after_start_up(run.samples) if run.manifest.launched and not run.has_jobs else 0


def _judged_rows(run: Run) -> Indices:
    """The baseline, then each reading that is drained and past any warm-up."""
    samples, first = run.samples, baseline_of(run)
    usable = samples["settled"].to_numpy() & (samples["phase"].to_numpy() != Phase.WARMUP)
    if run.has_jobs:
        usable &= np.diff(column(samples, "jobs"), append=np.inf) > 0
    return np.append(first, np.flatnonzero(usable[first + 1 :]) + first + 1)


class RunReadings:
    def __init__(self, run: Run, owners: Sequence[Owner]) -> None:
        self._run, self._explained = run, [o for o in owners if o.nature.is_explained]
        self._rows = _judged_rows(run)
        self._threads = np.maximum.accumulate(column(run.samples, "threads"))
        samples, time = run.samples, column(run.samples, "time")
        self._whole = Readings(
            "",
            RESIDENT,
            column(samples, "rss") + column(samples, "ram_files"),
            time,
            column(samples, "jobs") if run.has_jobs else None,
            load=column(samples, "concurrency") if run.has_jobs else None,
            cpu=None if run.has_jobs else column(samples, "cpu"),
            falls=Falls.COLLECTIONS,  # each process is known by its id
            settled=run.has_jobs,
        )
        weighed = np.isin(time, [census.time for census in run.manifest.censuses])
        # While bounded owners are weighed, what is judged is the remainder at those readings.
        if self._explained:
            self._rows = np.union1d(self._rows[:1], self._rows[weighed[self._rows]])

    def _weight(self, role: str | None = None, gauge: str | None = None) -> Floats:
        total = np.zeros(len(self._whole))
        for owner in self._explained:
            if role is None or (owner.latest.role in (role, "") and owner.latest.gauge == gauge):
                weights = [*owner.weights.values()]
                total += np.interp(self._whole.clock, [*owner.weights], weights, left=min(weights))
        return total

    @property
    def resident(self) -> Readings:
        return replace(self._whole, values=self._whole.values - self._weight()).take(self._rows)

    def _for_the_workers(self, gauge: Gauge) -> Gauge:
        workers = float(self._run.samples["concurrency"].max())
        return replace(gauge, leeway=gauge.leeway + gauge.per_worker * workers)

    def _of_the_tree(self) -> Iterator[Readings]:
        for gauge in OF_A_TREE:
            values, excused = column(self._run.samples, gauge.column), None
            gauge = self._for_the_workers(gauge)
            if gauge.column == "virtual":
                excused = self._weight() / MOSTLY + gauge.per_thread * self._threads
            elif gauge.column == "fds" and self._explained:
                share = sum(o.latest.fds for o in self._explained) / max(1, self._weight()[-1])
                excused = self._weight() * share * (1 + TAIL)
            yield replace(self._whole, gauge=gauge, values=values, excused=excused, settled=True)

    def _probes_own(self, role: str, what: str) -> Floats:
        censuses = self._run.manifest.censuses
        added: Floats = np.cumsum(
            [0, *(getattr(each, what).get(role, 0) for each in censuses)], dtype=float
        )
        return added[np.searchsorted([census.time for census in censuses], self._whole.clock)]

    def _gauge(self, gauge: Gauge, counts: dict[str, Floats], weight: Floats) -> Readings:
        whole, work = self._whole, self._whole.exposure + counts["playwright_objects"]
        values, excused = counts.get(gauge.column), gauge.drift * work
        excused = excused + gauge.per_thread * np.maximum.accumulate(counts["threads"])
        if values is None:  # freed memory stays resident up to the most that was ever live
            values = (
                counts["rss"] - np.maximum.accumulate(counts["live"]) - counts["uncounted"]
            ).clip(0)
        if gauge.resource == "memory" and not gauge.may_be_cache:
            excused = excused + counts["room"]
        if gauge.column == "page_heap":
            values = values - counts["in_pages"]
        elif gauge.column == "live":
            values = values - weight - counts["own"]
        elif not counts["live"].any():
            values, excused = values - weight, excused + TAIL * np.maximum.accumulate(weight)
        elif gauge.resource == "memory":
            # Pages that were allocated earlier turn resident as they are touched.
            touched = values.clip(max=max(0.0, float(values[self._rows[0]])))
            grown = np.maximum.accumulate(weight - weight[self._rows[0]]).clip(0)
            excused = excused + touched + SPILL * grown + grown.clip(max=MATERIAL)
        return replace(whole, gauge=self._for_the_workers(gauge), values=values, excused=excused)

    def _after_the_pool_filled(self, rows: Indices, threads: Floats) -> Indices:
        """A pool that adds threads in the soak is still warming up, and each excuses a rise."""
        if not len(rows):
            return rows
        full, work = int(threads[rows].argmax()), self._whole.exposure[rows]
        soaking = (self._run.samples["phase"].to_numpy()[rows[:full]] == Phase.SOAK).any()
        stepped = self._run.samples["concurrency"].to_numpy()[rows]
        grew_alone = soaking and stepped[:full].max() >= stepped[full]
        enough = len(rows) - full > 2 * LEAST_READINGS and work[full] < MOSTLY * work[-1]
        return np.append(rows[0], rows[full:]) if grew_alone and enough else rows

    def _of_processes(self) -> Iterator[Readings]:
        table = self._run.processes
        at = np.searchsorted(self._whole.clock, column(table, "time")).clip(
            max=len(self._whole) - 1
        )
        pids, counts = table["pid"].to_numpy(), {name: column(table, name) for name in COUNTS}
        runtimes, roles = table["runtime"].to_numpy(), table["role"].to_numpy()
        kinds: dict[tuple[str, str], list[Indices]] = {}
        order = np.argsort(pids, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(pids[order])) + 1) if len(order) else ():
            kinds.setdefault((runtimes[rows[-1]], roles[rows[-1]]), []).append(rows)
        for (runtime, role), members in kinds.items():
            gauges, weight = OF_A_RUNTIME[runtime], self._weight(role, "live")
            ended = [rows for rows in members if at[rows[-1]] < len(self._whole) - 1]
            # Workers that are replaced are judged by their lives, as their sum would stay level.
            replaced = ended and not any(gauge.drift for gauge in gauges)
            parts = []
            for rows in members if replaced else [np.concatenate(members)]:
                sums = {
                    n: np.bincount(at[rows], v[rows], len(self._whole)).astype(float)
                    for n, v in counts.items()
                }
                seen = np.intersect1d(
                    at[rows[:-1] if any(rows is e for e in ended) else rows], self._rows
                )
                shared, sums["own"] = np.array([weight, self._probes_own(role, "own")]) * (
                    not replaced
                )
                sums["room"] = self._probes_own(role, "room")
                sums["in_pages"] = self._weight(role, "page_heap")
                late = self._after_the_pool_filled(seen, sums["threads"])
                parts.append(
                    [
                        self._gauge(g, sums, shared).take(late if g.per_thread else seen)
                        for g in gauges
                    ]
                )
            alike = float(np.median(np.bincount(at[np.concatenate(members)]))) if replaced else 1
            for lives in zip(*parts, strict=True):
                if sum(map(len, lives)):
                    yield replace(_end_to_end(lives), name=role, copies=max(1, alike))

    def __iter__(self) -> Iterator[Readings]:
        every = [*(each.take(self._rows) for each in self._of_the_tree()), *self._of_processes()]
        return iter(sorted(every, key=lambda each: CAUSES_FIRST.index(each.gauge.column)))


def _end_to_end(lives: Sequence[Readings]) -> Readings:
    if len(lives) == 1:
        return lives[0]
    arrays = {
        name: np.concatenate([getattr(life, name) for life in lives])
        for name, value in vars(lives[0]).items()
        if isinstance(value, np.ndarray)
    }
    numbers = np.repeat(np.arange(len(lives), dtype=float), [len(life) for life in lives])
    return replace(lives[0], life=numbers, **arrays)  # type: ignore[arg-type]
