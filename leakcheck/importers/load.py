"""The load beside a memory series: k6's or Locust's results, or any series of it."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from leakcheck.importers import columns as naming
from leakcheck.importers.cells import Cells
from leakcheck.importers.clock import read_axis
from leakcheck.importers.columns import Columns
from leakcheck.importers.imported import Imported, in_order
from leakcheck.importers.tables import Table, from_frame, read_table
from leakcheck.model.errors import UsageError
from leakcheck.model.units import DAY, format_duration
from leakcheck.profile.schema import SeriesOptions

YEARS = 3000 * DAY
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
    what = repr(columns.titles[found[0]])
    return axis.values.to_numpy(), cells.numbers(found[0]).to_numpy(), what, False


def with_load(memory: Imported, source: Path | pd.DataFrame, options: SeriesOptions) -> Imported:
    table = from_frame(source) if isinstance(source, pd.DataFrame) else read_table(source)
    times, values, what, from_a_tool = _load_of(table, options)
    load = in_order(what, times, np.where(np.isfinite(times), values, np.nan))
    if not len(load.time) or load.bytes.min() < 0:
        raise UsageError(f"--load: {table.source} has no load, or a negative one.")
    first, last = (f(each.time[n] for each in memory.series) for f, n in ((min, 0), (max, -1)))
    offset = options.load_offset
    times = load.time if offset is None else load.time - load.time[0] + first + offset
    if times[0] >= last or times[-1] <= first:
        apart = abs(times[0] - first)
        why = (
            "only one has dates" if apart > YEARS else f"they start {format_duration(apart)} apart"
        )
        raise UsageError(
            f"--load: {table.source} does not overlap the memory: {why}. Give --load-offset, the"
            " time from the first reading of memory to the first of load, such as 0s."
        )
    outside = 0 if from_a_tool else None  # a tool that is not running sends nothing
    series = [
        dataclasses.replace(each, load=np.interp(each.time, times, load.bytes, outside, outside))
        for each in memory.series
    ]
    read_as = f"{memory.read_as}; {what} in {table.source} as the load"
    return dataclasses.replace(memory, series=series, read_as=read_as)
