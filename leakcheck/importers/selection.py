"""Chooses the columns of memory, of the series' names and of the load, or asks for them."""

import numpy as np
import pandas as pd

from leakcheck.importers import columns as naming
from leakcheck.importers.cells import Cells
from leakcheck.importers.clock import Axis
from leakcheck.importers.columns import Columns
from leakcheck.importers.imported import must_be_bytes
from leakcheck.model.units import MIB
from leakcheck.profile.schema import SeriesOptions

REPEATS = 0.25  # of the rows; more that share their time with another are several series
APART = 3  # times the usual change, between points that are of different processes
LEAST_POINTS = 5  # pairs of them, in a series that only its values tell from another
SAMPLE = 200_000  # rows, to tell that from


def _unnamed_memory(cells: Cells, columns: Columns, beside_named: bool) -> list[int]:
    """A dashboard names its columns after pods or hosts, so there only the values tell."""
    found, small = [], []
    for n in columns.free:
        title = columns.titles[n]
        other = naming.says(title, naming.OTHER | naming.CLOCK)
        # `read_bytes` is another metric, and `read-replica` a pod.
        ruled_out = other and (beside_named or naming.says_only(title, naming.METRIC_WORDS))
        if ruled_out or naming.is_memory(title):
            continue
        if cells.has_units(n) or must_be_bytes(np.asarray(numbers := cells.as_numbers(n))):
            found.append(n)
        elif numbers.max() >= MIB and not naming.says_only(title, naming.NAMES):
            small.append(n)
    return found + small if found and not beside_named else found


def memory_columns(cells: Cells, columns: Columns, options: SeriesOptions) -> list[int]:
    for name in options.memory:
        naming.require_used(name)
    if options.memory:
        return columns.named(options.memory, "--memory")
    names = set(naming.resident_first(columns.titles[n] for n in columns.free))
    named = [n for n in columns.free if columns.titles[n] in names]
    unnamed = _unnamed_memory(cells, columns, bool(named))
    if "heapUsed" in names and "rss" in names:  # Node's process.memoryUsage(): the rest are parts
        unnamed = []
    if 0 < len(unnamed) <= len(named) and not all(map(cells.has_units, unnamed)):
        raise columns.unclear("the memory", "--memory", named + unnamed)
    if found := sorted(named + unnamed) or columns.saying(naming.VALUE, but=naming.OTHER):
        return columns.take(found)
    known = naming.METRIC_WORDS | naming.LOAD
    rest = [n for n in columns.free if not naming.says_only(columns.titles[n], known)]
    rest = [n for n in rest if cells.as_numbers(n).notna().any()]
    if len(rest) != 1 and not (rest and options.unit):
        raise columns.unclear("the memory in use", "--memory, and its unit with --unit", rest)
    return columns.take(rest)


def _times_repeat(axis: Axis, labels: list["pd.Series[str]"]) -> bool:
    if not labels and (np.diff(axis.values) > 0).all():
        return False
    keys = pd.DataFrame(dict(enumerate([axis.values, *labels]))).head(SAMPLE)
    return bool(keys.duplicated().mean() > REPEATS)


def _interleaved(cells: Cells, axis: Axis, memory: int, labels: list[int]) -> list[int]:
    """Those under which memory moves far less than it does from one row to the next."""
    if not labels:
        return []
    values = cells.sizes(memory) if cells.has_units(memory) else cells.as_numbers(memory)
    values = values[axis.values.sort_values().index[:SAMPLE]]
    within = {n: values.groupby(cells.words(n), observed=True).diff().abs() for n in labels}
    between = values.diff().abs().quantile(REPEATS)
    return [n for n in labels if APART * within[n].mean() < between]


def name_columns(
    cells: Cells, columns: Columns, axis: Axis, memory: int, options: SeriesOptions
) -> list[int]:
    if options.by:
        return columns.named(options.by, "--by")
    # A value that is new on most rows names the row, and not a series.
    most = max(1, min(len(cells.frame), SAMPLE) / 2)
    usable = [n for n in columns.free if cells.raw(n).head(SAMPLE).nunique() <= most]
    named = columns.saying(naming.NAMES, but=naming.OTHER | naming.MEMORY)
    found = [n for n in named if n in usable]
    if _times_repeat(axis, labels := [cells.words(n) for n in found]):
        others = (n for n in usable if n not in found)
        splitting = [n for n in others if not _times_repeat(axis, [*labels, cells.words(n)])]
        worded = [n for n in splitting if not cells.text(n).head(SAMPLE).str.match(r"\d").all()]
        if splitting and len(worded) != 1:
            raise columns.unclear("the series' names", "--by", splitting)
        found += worded
    elif not found:  # each series may have times of its own
        few = [n for n in usable if cells.raw(n).head(SAMPLE).nunique() <= most / LEAST_POINTS]
        other = columns.saying(naming.LOAD | naming.OTHER)
        if len(found := _interleaved(cells, axis, memory, sorted({*few} - {*other}))) > 1:
            raise columns.unclear("the series' names", "--by", found)
    return columns.take(found)


def load_column(columns: Columns, options: SeriesOptions) -> list[int]:
    if options.load_column:
        return columns.named([options.load_column], "--load-column")
    return columns.take(columns.saying(naming.LOAD, but={"cpu", "avg", "average", "time"})[:1])


def limit_column(cells: Cells, columns: Columns) -> list[int]:
    limits = columns.saying({"limit"}, but={"cpu"})
    sized = [n for n in limits if cells.has_units(n) or naming.size_unit_in(columns.titles[n])]
    return columns.take(sized[:1])
