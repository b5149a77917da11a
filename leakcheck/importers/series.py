"""A table of memory, wide or long, as named series of bytes."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakcheck.analysis.fit import Series
from leakcheck.importers import columns as naming
from leakcheck.importers.cells import Cells
from leakcheck.importers.clock import Axis, read_axis
from leakcheck.importers.columns import Columns
from leakcheck.importers.tables import Table
from leakcheck.model.errors import UsageError
from leakcheck.model.units import KIB, MIB, SIZES
from leakcheck.profile.schema import SeriesOptions
from leakcheck.recording import RawSeries

MAX_SERIES = 20_000
PAGE = 4 * KIB
SURELY_BYTES = 10**7  # as KiB, the next likeliest unit, that would be 10 GB
REPEATS = 0.25  # of the rows; more that share their time with another are several series
APART = 3

Rows = NDArray[np.intp] | slice
Groups = dict[str, Rows]


@dataclass(frozen=True)
class Imported:
    series: list[RawSeries]
    clocked: bool
    read_as: str
    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    one_process: bool = False  # so that no fall is a restart


def must_be_bytes(values: Series) -> bool:
    values = values[np.isfinite(values)]
    top = values.max(initial=0)
    pages_in_kib = not (values % 4).any() and (values % 8).any()
    return bool(
        (top >= MIB and not (values % PAGE).any()) or (top >= SURELY_BYTES and not pages_in_kib)
    )


def unit_of(values: Series, title: str, given: str | None, source: str) -> str:
    if unit := given or naming.size_unit_in(title) or ("B" if must_be_bytes(values) else None):
        return unit
    raise UsageError(
        f"{source}: {title!r} names no unit, and its values, up to"
        f" {np.nanmax(values, initial=0):,.6g},"
        " do not settle it. Give --unit B, KiB, MiB or GiB."
    )


def require_few_enough(count: int, source: str) -> None:
    if count > MAX_SERIES:
        raise UsageError(f"{source} holds {count:,} series, over the limit of {MAX_SERIES:,}.")


def _memory_columns(cells: Cells, columns: Columns, options: SeriesOptions) -> list[int]:
    if options.memory:
        return columns.named(options.memory, "--memory")
    titles = columns.titles
    names = set(naming.resident_first(titles[n] for n in columns.free))
    named = [n for n in columns.free if titles[n] in names]
    # A dashboard names its columns after pods or hosts, so there only the values tell.
    unnamed = [
        n
        for n in columns.free
        if not naming.is_memory(titles[n])
        and (
            cells.has_units(n)
            or (
                not naming.says(titles[n], naming.OTHER | naming.CLOCK)
                and must_be_bytes(np.asarray(cells.as_numbers(n)))
            )
        )
    ]
    if named and unnamed and not all(map(cells.has_units, unnamed)) and len(unnamed) <= len(named):
        raise columns.unclear("the memory", "--memory", named + unnamed)
    if found := sorted(named + unnamed) or columns.saying(naming.VALUE, but=naming.OTHER):
        return columns.take(found)
    rest = [
        n
        for n in columns.free
        if not naming.says(titles[n], naming.OTHER | naming.LOAD)
        and cells.as_numbers(n).notna().any()
    ]
    if len(rest) != 1 and not (rest and options.unit):
        raise columns.unclear("the memory", "--memory, and its unit with --unit", rest)
    return columns.take(rest)


def _repeats(axis: Axis, labels: list["pd.Series[str]"]) -> bool:
    if not labels and (np.diff(axis.values) > 0).all():
        return False
    keys = pd.DataFrame(dict(enumerate([axis.values, *labels]))).head(200_000)
    return bool(keys.duplicated().mean() > REPEATS)


def _name_columns(cells: Cells, columns: Columns, axis: Axis, options: SeriesOptions) -> list[int]:
    if options.by:
        return columns.named(options.by, "--by")
    rows = len(cells.frame)
    # A value that is new on most rows names the row, and not a series.
    usable = [
        n
        for n in columns.free
        if cells.raw(n).head(200_000).nunique() <= max(1, min(rows, 200_000) / 2)
    ]
    found = [
        n for n in columns.saying(naming.NAMES, but=naming.OTHER | naming.MEMORY) if n in usable
    ]
    if _repeats(axis, labels := [cells.words(n) for n in found]):
        splitting = [
            n for n in usable if n not in found and not _repeats(axis, [*labels, cells.words(n)])
        ]
        worded = [n for n in splitting if cells.as_numbers(n).isna().all()]
        if splitting and len(worded) != 1:
            raise columns.unclear("the series' names", "--by", splitting)
        found += worded
    return columns.take(found)


def _groups(cells: Cells, by: list[int]) -> Groups:
    labels = [words for n in by if (words := cells.words(n)).nunique() > 1] or [
        cells.words(n) for n in by
    ]
    if not labels:
        return {"": slice(None)}
    # Names before numbers, as in "worker 4009".
    labels.sort(key=lambda words: all(map(str.isdecimal, words.cat.categories)))
    codes = pd.DataFrame({n: words.cat.codes.to_numpy() for n, words in enumerate(labels)})
    groups = codes.groupby(list(codes)).indices.values()
    require_few_enough(len(groups), cells.source)
    return {" ".join(str(words.iloc[at[0]]) for words in labels): np.asarray(at) for at in groups}


def in_order(name: str, time: Series, values: Series, load: Series | None = None) -> RawSeries:
    kept = np.flatnonzero(np.isfinite(values))
    return RawSeries(name, time, values, load).take(kept[np.argsort(time[kept], kind="stable")])


class _Reader:
    def __init__(self, table: Table, options: SeriesOptions) -> None:
        self.cells = cells = Cells(table, options.decimal)
        if cells.frame.empty:
            raise UsageError(f"{table.source} holds no whole row.")
        self.columns = columns = Columns(cells)
        columns.named(options.by, "--by")  # so that they are taken for nothing else
        self.axis = read_axis(cells, columns, options)
        self.memory = _memory_columns(cells, columns, options)
        self.by = _name_columns(cells, columns, self.axis, options)
        loads = [
            n
            for n in columns.free
            if set(naming.words_of(columns.titles[n])) & naming.LOAD
            and not naming.says(columns.titles[n], {"cpu", "avg", "time"})
        ]
        self.load = (
            columns.named([options.load_column], "--load-column")
            if options.load_column
            else columns.take(loads[:1])
        )
        self.units: Counter[str] = Counter()
        self._given_unit = options.unit

    def _bytes(self, column: int, groups: Groups) -> Iterator[tuple[str, Rows, Series]]:
        cells, title = self.cells, self.columns.titles[column]
        with_units = cells.has_units(column)
        read = cells.sizes(column) if with_units else cells.numbers(column)
        cells.require(read.notna() & self.axis.values.isna(), column, "has no time beside it")
        values = np.asarray(read)
        # Beside a column of bare values, the rows' labels may name several metrics.
        metrics = [] if naming.is_memory(title) else naming.resident_first(groups)
        if metrics and any(naming.says(name, naming.OTHER) for name in groups.keys() - metrics):
            cells.counts["series that are not memory, left out"] += len(groups) - len(metrics)
            groups = {name: groups[name] for name in metrics}
        taken = np.concatenate([values[rows] for rows in groups.values()])
        if (taken < 0).any():
            cells.require(read < 0, column, "is a negative size")
        inferred = functools.cache(lambda: unit_of(taken, title, None, cells.source))
        for name, rows in groups.items():
            stated = self._given_unit or naming.size_unit_in(title) or naming.size_unit_in(name)
            unit = "B" if with_units else stated or inferred()
            self.units["the cells' units" if with_units else unit] += 1
            yield name, rows, values[rows] * SIZES[unit]

    def series(self) -> Iterator[RawSeries]:
        time, groups = np.asarray(self.axis.values), _groups(self.cells, self.by)
        require_few_enough(len(groups) * len(self.memory), self.cells.source)
        loads = [np.asarray(self.cells.numbers(n).ffill().fillna(0)) for n in self.load]
        for column in self.memory:
            for name, rows, values in self._bytes(column, groups):
                title = self.columns.titles[column] * (len(self.memory) > 1 or not name)
                load = loads[0][rows] if loads else None
                if np.isfinite(values).any():
                    yield in_order(f"{name} {title}".strip(), time[rows], values, load)

    def described(self) -> str:
        def titles(positions: list[int]) -> str:
            return naming.listed(self.columns.titles[n] for n in positions)

        parts = [f"{titles(self.memory)} in {' and '.join(self.units)}", self.axis.described]
        for words, positions in (
            ("a series for each {}", self.by),
            ("{} as the load", self.load),
            ("not {}", self.columns.free),
        ):
            parts += [words.format(titles(positions))] * bool(positions)
        return "; ".join(parts)


def _is_several(raw: RawSeries) -> bool:
    """Whether points at one time differ far more than one time does from the next."""
    starts = np.flatnonzero(np.diff(raw.time, prepend=-np.inf))
    if len(starts) > (1 - REPEATS) * len(raw.time) or len(starts) < 2:
        return False
    low, high = (each.reduceat(raw.bytes, starts) for each in (np.minimum, np.maximum))
    return bool(np.median(high - low) > MIB + APART * np.median(np.abs(np.diff(low))))


def read_series(table: Table, options: SeriesOptions) -> Imported:
    reader = _Reader(table, options)
    if not (series := list(reader.series())):
        raise UsageError(f"{table.source} holds no reading of memory.")
    if any(map(_is_several, series)):
        raise UsageError(
            f"{table.source} has several readings far apart at each time. If they are of several"
            " processes, name the column that tells them apart with --by; if not, give finer times."
        )
    counts = reader.cells.counts + Counter({"torn last lines, left out": table.torn})
    return Imported(series, reader.axis.clocked, reader.described(), counts)
