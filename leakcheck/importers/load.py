"""The load beside a memory series: k6's or Locust's results, or any series of it."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from leakcheck.importers import columns as naming
from leakcheck.importers import prometheus
from leakcheck.importers.cells import Cells
from leakcheck.importers.clock import read_axis
from leakcheck.importers.columns import Columns
from leakcheck.importers.imported import Imported, in_order
from leakcheck.importers.tables import Table, from_frame, parse_table, read_bytes
from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Readings
from leakcheck.model.units import DAY, format_duration
from leakcheck.profile.schema import SeriesOptions

YEARS = 3000 * DAY
PER_SECOND = r"\s+(?:\w+/s|rps|ops)$"  # as Grafana formats a rate
LEVELS = naming.LOAD | {"user"}  # a count of these is the load itself
RESETS = 0.02  # of a counter's readings, at most
# By the columns that mark each: the rows to keep, the time, the load, and what that is.
TOOLS = {
    ("metricname", "metricvalue"): (
        "metricname",
        "vus",
        "timestamp",
        "metricvalue",
        "k6's virtual users",
    ),
    ("metric", "datavalue"): ("metric", "vus", "datatime", "datavalue", "k6's virtual users"),
    ("usercount", "name"): ("name", "Aggregated", "timestamp", "usercount", "Locust's users"),
}


def _load_of(table: Table, options: SeriesOptions) -> tuple[np.ndarray, np.ndarray, str, bool]:
    """Times, loads, what they are, and whether a load tool wrote them."""
    cells = Cells(table, options.decimal)
    for marks, (label, wanted, time, load, what) in TOOLS.items():
        if cells.names.keys() >= {*marks, time} and not options.load_column:
            rows = dataclasses.replace(table, frame=cells.frame[cells.words(label) == wanted])
            if (cells := Cells(rows, options.decimal)).frame.empty:
                raise UsageError(f"--load: {table.source} has no {wanted!r} rows.")
            return cells.times(time).to_numpy(), cells.numbers(load).to_numpy(), what, True
    if cells.frame.empty:
        raise UsageError(f"--load: {table.source} holds no whole row.")
    if "requestcount" in cells.names and "timestamp" not in cells.names:
        raise UsageError(f"--load: {table.source} has Locust's totals. Give its stats_history.csv.")
    columns = Columns(cells)
    own_time = options.time if options.time in columns.titles else None
    axis = read_axis(cells, columns, options.model_copy(update={"time": own_time}))
    found = (
        columns.named([options.load_column], "--load-column")
        if options.load_column
        else columns.saying(naming.LOAD) or columns.free
    )
    if len(found) != 1:
        raise columns.unclear("the load", "--load-column", found)
    what = repr(columns.titles[column := found[0]])
    if not pd.api.types.is_numeric_dtype(cells.raw(column)):
        bare = cells.text(column).str.replace(PER_SECOND, "", regex=True)
        cells = Cells(dataclasses.replace(table, frame=bare.to_frame(what)), options.decimal)
        column = 0
    return axis.values.to_numpy(), cells.numbers(column).to_numpy(), what, False


def _read(source: Path | pd.DataFrame, options: SeriesOptions) -> tuple[Readings, str, bool]:
    """The load, its source's name, and whether a load tool wrote it."""
    if isinstance(source, pd.DataFrame):
        table = from_frame(source)
    elif prometheus.is_reply(data := read_bytes(source)):
        as_they_are = options.model_copy(update={"unit": "B"})
        first, *others = prometheus.read_reply(data, str(source), as_they_are).series
        if others:
            raise UsageError(f"--load: {source} has several series. Add them up with sum().")
        return first, str(source), False
    else:
        table = parse_table(data, source)
    times, values, what, from_a_tool = _load_of(table, options)
    load = in_order(what, times, np.where(np.isfinite(times), values, np.nan))
    return load, table.source, from_a_tool


def _as_a_rate(load: Readings) -> Readings:
    """A counter such as `http_requests_total` only rises, until its process restarts."""
    gains, seconds = np.diff(load.values), np.diff(load.clock)
    counts = naming.says(load.name, {"total", "count"}) and not naming.says(load.name, LEVELS)
    if not (counts and seconds.all() and gains.any() and np.mean(gains < 0) < RESETS):
        return load
    return in_order(f"the rate of {load.name}", load.clock[1:], gains.clip(0) / seconds)


def with_load(memory: Imported, source: Path | pd.DataFrame, options: SeriesOptions) -> Imported:
    load, name, from_a_tool = _read(source, options)
    load = _as_a_rate(load)
    if not len(load.clock) or load.values.min() < 0:
        raise UsageError(f"--load: {name} has no load, or a negative one.")
    first, last = (f(each.clock[n] for each in memory.series) for f, n in ((min, 0), (max, -1)))
    offset = options.load_offset
    times = load.clock if offset is None else load.clock - load.clock[0] + first + offset
    if times[0] >= last or times[-1] <= first:
        apart = abs(times[0] - first)
        why = (
            "only one has dates" if apart > YEARS else f"they start {format_duration(apart)} apart"
        )
        raise UsageError(
            f"--load: {name} does not overlap the memory: {why}. Give --load-offset, the"
            " time from the first reading of memory to the first of load, such as 0s."
        )
    outside = 0 if from_a_tool else None  # a tool that is not running sends nothing
    series = [
        dataclasses.replace(each, load=np.interp(each.clock, times, load.values, outside, outside))
        for each in memory.series
    ]
    read_as = f"{memory.read_as}; {load.name} in {name} as the load"
    return dataclasses.replace(memory, series=series, read_as=read_as)
