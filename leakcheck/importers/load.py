"""The load beside a memory series: k6's or Locust's results, or any series of it."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from leakcheck.importers import columns as naming
from leakcheck.importers import prometheus, timeline
from leakcheck.importers.cells import Cells
from leakcheck.importers.clock import Kind, read_axis
from leakcheck.importers.columns import Columns
from leakcheck.importers.files import parse_table, read_bytes
from leakcheck.importers.imported import Imported, in_order
from leakcheck.importers.table import Table, from_frame
from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Floats, Readings
from leakcheck.model.units import DAY, HOUR, format_duration
from leakcheck.profile.schema import SeriesOptions

YEARS = 3000 * DAY
PER_SECOND = r"\s+(?:\w+/s|rps|ops)$"  # as Grafana formats a rate
LEVELS = naming.LOAD | {"user"}  # a count of these is the load itself
RESETS = 0.02  # of a counter's readings, at most
ZONES = HOUR / 2 * np.arange(-28, 29)  # by which a local clock may be off
FAR_BETTER = 3  # times less of the memory's changes is left unexplained
POINTS = 500  # enough to compare alignments


class Tool(NamedTuple):
    """Its columns, and the labels of its rows."""

    what: str
    label: str
    time: str
    users: tuple[str, str]
    requests: tuple[str, str]


TOOLS = (
    Tool(
        "k6's virtual users",
        "metricname",
        "timestamp",
        ("vus", "metricvalue"),
        ("http_reqs", "metricvalue"),
    ),
    Tool(
        "k6's virtual users", "metric", "datatime", ("vus", "datavalue"), ("http_reqs", "datavalue")
    ),
    Tool(
        "Locust's users",
        "name",
        "timestamp",
        ("Aggregated", "usercount"),
        ("Aggregated", "totalrequestcount"),
    ),
)


@dataclasses.dataclass(frozen=True)
class Load:
    level: Readings
    source: str
    requests: Readings | None = None  # so far
    from_a_tool: bool = False


def _of_a_tool(table: Table, tool: Tool, options: SeriesOptions) -> Load:
    whole = Cells(table, options.decimal)
    labels = whole.words(tool.label)

    def rows(label: str, column: str) -> Readings:
        frame = whole.frame[labels == label]
        cells = Cells(dataclasses.replace(table, frame=frame), options.decimal)
        return in_order(
            tool.what, np.asarray(cells.times(tool.time)), np.asarray(cells.numbers(column))
        )

    if not (labels == tool.users[0]).any():
        raise UsageError(f"--load: {table.source} has no {tool.users[0]!r} rows.")
    sent = rows(*tool.requests) if (labels == tool.requests[0]).any() else None
    if sent and tool.requests[0] != tool.users[0]:  # k6 has a row for each
        sent = dataclasses.replace(sent, values=sent.values.cumsum())
    return Load(rows(*tool.users), table.source, sent or None, from_a_tool=True)


def _of_a_series(load: Readings, source: str, per_second: bool = False) -> Load:
    """A counter such as `http_requests_total` only rises, until its process restarts."""
    gains, seconds = np.diff(load.values), np.diff(load.clock)
    counts = naming.says(load.name, {"total", "count"}) and not naming.says(load.name, LEVELS)
    if counts and seconds.all() and gains.any() and np.mean(gains < 0) < RESETS:
        rate = in_order(f"the rate of {load.name}", load.clock[1:], gains.clip(0) / seconds)
        return Load(rate, source, in_order("", load.clock, np.append(0, gains.clip(0).cumsum())))
    if len(load) and (per_second or naming.says(load.name, {"rps", "qps"})):
        sent = np.append(0, (load.values[1:] * seconds).cumsum())
        return Load(load, source, in_order("", load.clock, sent))
    return Load(load, source)


def _of_a_table(table: Table, options: SeriesOptions) -> Load:
    cells = Cells(table, options.decimal)
    for tool in TOOLS:
        if cells.names.keys() >= {tool.label, tool.time, tool.users[1]} and not options.load_column:
            return _of_a_tool(table, tool, options)
    if cells.frame.empty:
        raise UsageError(f"--load: {table.source} holds no whole row.")
    if "requestcount" in cells.names and "timestamp" not in cells.names:
        raise UsageError(f"--load: {table.source} has Locust's totals. Give its stats_history.csv.")
    columns = Columns(cells)
    own_time = options.time if options.time in columns.titles else None
    axis = read_axis(
        cells, columns, options.model_copy(update={"time": own_time, "interval": None})
    )
    if not axis.clocked:
        raise UsageError(f"--load: {table.source} has no times to line it up by.")
    found = (
        columns.named([options.load_column], "--load-column")
        if options.load_column
        else columns.saying(naming.LOAD) or columns.free
    )
    if len(found) != 1:
        raise columns.unclear("the load", "--load-column", found)
    what, per_second = repr(columns.titles[column := found[0]]), False
    if not pd.api.types.is_numeric_dtype(cells.raw(column)):
        per_second = bool(cells.text(column).str.contains(PER_SECOND).any())
        bare = cells.text(column).str.replace(PER_SECOND, "", regex=True)
        cells = Cells(dataclasses.replace(table, frame=bare.to_frame(what)), options.decimal)
        column = 0
    times = np.asarray(axis.values)
    if axis.kind == Kind.LOCAL:
        times = timeline.from_local(times, options.zone, table.source)
    values = np.where(np.isfinite(times), cells.numbers(column), np.nan)
    return _of_a_series(in_order(what, times, values), table.source, per_second)


def _read(source: Path | pd.DataFrame, options: SeriesOptions) -> Load:
    if isinstance(source, pd.DataFrame):
        return _of_a_table(from_frame(source), options)
    if not prometheus.is_reply(data := read_bytes(source)):
        return _of_a_table(parse_table(data, source), options)
    as_they_are = options.model_copy(update={"unit": "B"})
    first, *others = prometheus.read_reply(data, str(source), as_they_are).series
    if others:
        raise UsageError(f"--load: {source} has several series. Add them up with sum().")
    return _of_a_series(first, str(source))


def _level_at(load: Load, times: Floats) -> Floats:
    outside = 0 if load.from_a_tool else None  # a tool that is not running sends nothing
    return np.interp(times, load.level.clock, load.level.values, outside, outside)


def _unexplained(memory: Readings, load: Load, shift: float) -> float:
    """Of memory's changes, by those of the load and by the work that it brought."""
    points = memory.take(slice(None, None, 1 + len(memory) // POINTS))
    level, changes = _level_at(load, points.clock - shift), np.diff(points.values)
    causes = np.column_stack([np.ones(len(changes)), np.diff(level), level[1:]])
    return float(np.var(changes - causes @ np.linalg.lstsq(causes, changes, rcond=None)[0]))


def _require_lined_up(memory: Imported, load: Load, start: float, end: float) -> None:
    first, last = load.level.clock[[0, -1]]
    apart, longest = abs(first - start), max(memory.series, key=len)
    if min(end, last) - max(start, first) <= min(end - start, last - first) / 2:
        why = (
            "only one has dates" if apart > YEARS else f"they start {format_duration(apart)} apart"
        )
        problem = f"barely overlaps the memory, or not at all: {why}"
    else:
        misfits = [_unexplained(longest, load, shift) for shift in ZONES if len(longest) > 20]
        if not misfits or FAR_BETTER * min(misfits) >= misfits[len(ZONES) // 2] - 1:
            return
        hours = ZONES[np.argmin(misfits)] / HOUR
        problem = f"fits the memory far better if its clock is moved by {hours:+g} h"
    raise UsageError(
        f"--load: {load.source} {problem}. Give --zone for dates in local time, or --load-offset,"
        " the time from the first reading of memory to the first of load, such as 0s."
    )


def with_load(memory: Imported, source: Path | pd.DataFrame, options: SeriesOptions) -> Imported:
    load = _read(source, options)
    if not len(load.level) or load.level.values.min() < 0:
        raise UsageError(f"--load: {load.source} has no load, or a negative one.")
    start, end = (f(each.clock[n] for each in memory.series) for f, n in ((min, 0), (max, -1)))
    if options.load_offset is None:
        _require_lined_up(memory, load, start, end)
    elif not -np.ptp(load.level.clock) < options.load_offset < end - start:
        raise UsageError(f"--load-offset: with it, {load.source} does not overlap the memory.")
    offset = options.load_offset
    shift = 0 if offset is None else start + offset - load.level.clock[0]

    def loaded(readings: Readings) -> Readings:
        times, sent = readings.clock - shift, load.requests
        jobs = np.interp(times, sent.clock, sent.values) if sent else None
        jobs = jobs - jobs[0] if jobs is not None and np.ptp(jobs) else None
        return dataclasses.replace(readings, load=_level_at(load, times), jobs=jobs)

    read_as = f"{memory.read_as}; {load.level.name} in {load.source} as the load"
    return dataclasses.replace(memory, series=[*map(loaded, memory.series)], read_as=read_as)
