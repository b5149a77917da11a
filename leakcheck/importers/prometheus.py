"""Memory series from Prometheus: a saved reply, or a range query in pages."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from leakcheck.importers.imported import NO_VALUE, Imported, in_order, require_few_enough, unit_of
from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.readings import Falls, Floats, Readings
from leakcheck.model.units import SIZES, format_duration
from leakcheck.profile import Profile
from leakcheck.profile.schema import SeriesOptions
from leakcheck.sampling.prometheus import Labels, Prometheus, label_of, result_of

PAGE_POINTS = 2_000  # for each series. Its limit is 11,000, and a fleet's replies get large
USUAL_POINTS, MAX_POINTS = 10_080, 1_000_000  # a week of minutes
MAX_TOTAL_POINTS = 200_000_000
LOOKBACK = 300
ZOOM = 4  # data that fills less than a quarter of the range is asked for again, more finely
IDENTITY = ("job", "instance", "namespace", "pod", "container")

Spans = list[tuple[float, float, float]]  # each page's start, end and step


def _points(pages: Iterable[list[Any]], source: str) -> dict[Labels, Floats]:
    parts: dict[Labels, list[np.ndarray]] = defaultdict(list)
    total = 0
    for result in (result for page in pages for result in page):
        try:
            points = np.array(result["values"], dtype=float).reshape(-1, 2)
            parts[tuple(sorted(result["metric"].items()))].append(points)
        except KeyError, TypeError, ValueError, AttributeError:
            raise UsageError(f"{source}: a series is not labels and pairs of numbers.") from None
        require_few_enough(len(parts), source)
        if (total := total + len(points)) > MAX_TOTAL_POINTS:
            raise UsageError(f"{source} has over {MAX_TOTAL_POINTS:,} points: raise --step.")
    return {labels: np.concatenate(pieces) for labels, pieces in parts.items()}


def _with_values(parts: dict[Labels, Floats]) -> dict[Labels, Floats]:
    return {labels: points for labels, points in parts.items() if np.isfinite(points[:, 1]).any()}


def _series(parts: dict[Labels, Floats], title: str, unit: str | None, source: str) -> Imported:
    shared = set.intersection(*map(set, parts)) if parts else set()
    whole = _with_values(parts)
    if not whole:
        raise UsageError(f"{source}: the query matched no series with a value in that time.")
    tops = np.array([np.nanmax(points[:, 1]) for points in whole.values()])
    title = dict(shared).get("__name__", title)
    unit = unit_of(tops, title, unit, source)
    series = [
        in_order(label_of(labels, shared) or title, points[:, 0], points[:, 1] * SIZES[unit], title)
        for labels, points in whole.items()
    ]
    counts = Counter({NO_VALUE: len(parts) - len(whole)})
    return Imported(series, True, f"{title!r} in {unit}", counts)


def is_reply(data: bytes) -> bool:
    start = data[:200].lstrip()
    return start.startswith(b"{") and (
        b'"resultType"' in start or b'"errorType"' in start or b'"result"' in start
    )


def read_reply(data: bytes, source: str, options: SeriesOptions) -> Imported:
    parts = _points([result_of(data, "matrix", source)], source)
    return _series(parts, "the reply", options.unit, source)


def _without_echo(raw: Readings, ended_before: float) -> Readings:
    """Prometheus repeats a last sample for five minutes, which would pass for a plateau."""
    changes = np.flatnonzero(np.diff(raw.values)) + 1
    if not len(changes) or raw.clock[-1] >= ended_before:
        return raw
    echo = raw.clock[-1] - raw.clock[changes[-1]]
    return raw.take(np.arange(changes[-1] + 1)) if LOOKBACK - 60 <= echo <= LOOKBACK else raw


def _with_restarts(
    found: Imported, labels: list[Labels], server: Prometheus, spans: Spans
) -> Imported:
    """A start time that changes tells a restart from a collection."""
    names = [name for name in IDENTITY if all(name in dict(each) for each in labels)]
    if not (server.start_metric and names):
        return found
    try:
        starts = _points((server.start_times(names, *span) for span in spans), server.name)
    except UsageError, WorkloadError:  # falls are then asked about, where they matter
        return found
    known = defaultdict(list)
    for each, points in starts.items():
        known[tuple(dict(each).get(name) for name in names)].append(points)
    series = []
    for readings, each in zip(found.series, labels, strict=True):
        if pieces := known.get(tuple(dict(each)[name] for name in names)):
            points = np.concatenate(pieces)
            times, started = points[np.argsort(points[:, 0])].T
            at = (np.searchsorted(times, readings.clock, "right") - 1).clip(0)
            # A container's workers can restart within it.
            falls = Falls.COLLECTIONS if "process" in server.start_metric else readings.falls
            readings = replace(readings, life=np.fmax.accumulate(started)[at], falls=falls)
        series.append(readings)
    told = f"; {server.start_metric!r} to tell restarts" * bool(known)
    return replace(found, series=series, read_as=found.read_as + told)


def _query(server: Prometheus, start: float, end: float, step: float, unit: str | None) -> Imported:
    points = int((end - start) // step) + 1
    if points > MAX_POINTS:
        raise UsageError(f"That is {points:,} points a series, over {MAX_POINTS:,}: raise --step.")
    firsts = end - step * np.arange(points - 1, -1, -PAGE_POINTS)
    spans = [(at, min(end, at + step * (PAGE_POINTS - 1)), step) for at in firsts.tolist()]
    parts = _points((server.range(*span) for span in spans), server.name)
    found = _series(parts, "the query", unit or server.unit, server.name)
    found = replace(found, read_as=f"{found.read_as}, every {format_duration(step)}")
    return _with_restarts(found, list(_with_values(parts)), server, spans)


def fetch(profile: Profile) -> Imported:
    server, options = Prometheus(profile), profile.series
    until = end = math.floor(options.until.timestamp() if options.until else time.time())
    start = end - options.since
    while True:
        step = options.step or math.ceil((end - start) / USUAL_POINTS)
        found = _query(server, start, end, step, options.unit)
        first = min(each.clock[0] for each in found.series) - step
        last = min(end, max(each.clock[-1] for each in found.series) + step)
        if options.step or step == 1 or ZOOM * (last - first) > end - start:
            series = [_without_echo(each, until - step) for each in found.series]
            return replace(found, series=series)
        start, end = first, last
