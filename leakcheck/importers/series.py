"""A table of memory, wide or long, as named series of bytes."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakcheck.importers import columns as naming
from leakcheck.importers import selection
from leakcheck.importers.cells import Cells
from leakcheck.importers.clock import read_axis
from leakcheck.importers.columns import Columns
from leakcheck.importers.imported import (
    NO_VALUE,
    Imported,
    in_order,
    must_be_bytes,
    require_few_enough,
    unit_of,
)
from leakcheck.importers.tables import Table
from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Floats, Readings
from leakcheck.model.units import MIB, SIZES
from leakcheck.profile.schema import SeriesOptions

LARGEST = 1e16

Rows = NDArray[np.intp] | slice
Groups = dict[str, Rows]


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


class _Reader:
    def __init__(self, table: Table, options: SeriesOptions) -> None:
        self.cells = cells = Cells(table, options.decimal)
        if cells.frame.empty:
            raise UsageError(f"{table.source} holds no whole row.")
        self.columns = columns = Columns(cells)
        columns.named(options.by, "--by")  # so that they are taken for nothing else
        self.axis = read_axis(cells, columns, options)
        self.memory = selection.memory_columns(cells, columns, options)
        self.by = selection.name_columns(cells, columns, self.axis, self.memory[0], options)
        self.load = selection.load_column(columns, options)
        self.restarts = columns.take(columns.saying(naming.RESTARTS)[:1])
        self.cpu = columns.take(columns.saying({"cpu"}, but={"time", "seconds", "total"})[:1])
        self.limit = selection.limit_column(cells, columns)
        self.units: Counter[str] = Counter()
        self._given_unit = options.unit

    def _inferred_unit(self, values: Floats, title: str) -> str:
        """A dashboard's columns share their unit, so a large pod settles a small one's."""
        others = () if naming.is_memory(title) else self.memory
        settled = any(must_be_bytes(np.asarray(self.cells.as_numbers(n))) for n in others)
        return unit_of(values, title, "B" if settled else None, self.cells.source)

    def _bytes(self, column: int, groups: Groups) -> Iterator[tuple[str, Rows, Floats]]:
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
        if ((taken < 0) | (taken > LARGEST)).any():
            cells.require(
                (read < 0) | (read > LARGEST), column, "is negative, or too large for a size"
            )
        inferred = functools.cache(lambda: self._inferred_unit(taken, title))
        for name, rows in groups.items():
            stated = (
                self._given_unit
                or naming.size_unit_in(title)
                or naming.size_unit_in(name * (name in metrics))
            )
            unit = "B" if with_units else stated or inferred()
            self.units["the cells' units" if with_units else unit] += 1
            yield name, rows, values[rows] * SIZES[unit]

    def _limits(self) -> Floats:
        """In bytes; 0 where there is none."""
        if not self.limit:
            return np.zeros(len(self.cells.frame))
        if self.cells.has_units(column := self.limit[0]):
            return np.asarray(self.cells.sizes(column).fillna(0))
        unit = naming.size_unit_in(self.columns.titles[column]) or "B"
        return np.asarray(self.cells.as_numbers(column).fillna(0) * SIZES[unit])

    def series(self) -> Iterator[Readings]:
        time, groups = np.asarray(self.axis.values), _groups(self.cells, self.by)
        require_few_enough(len(groups) * len(self.memory), self.cells.source)
        beside = {"load": self.cells.numbers(self.load[0])} if self.load else {}
        beside |= {"cpu": self.cells.as_numbers(self.cpu[0])} if self.cpu else {}
        beside |= {"life": self.cells.as_numbers(self.restarts[0])} if self.restarts else {}
        filled = {name: np.asarray(each.ffill().fillna(0)) for name, each in beside.items()}
        limits = self._limits()
        for column in self.memory:
            for name, rows, values in self._bytes(column, groups):
                metric = self.columns.titles[column]
                title = metric * (len(self.memory) > 1 or not name)
                others = {what: each[rows] for what, each in filled.items()}
                if not np.isfinite(values).any():
                    self.cells.counts[NO_VALUE] += 1
                    continue
                raw = in_order(f"{name} {title}".strip(), time[rows], values, metric, **others)
                yield replace(raw, limit=float(limits[rows].max()) or None)

    def described(self) -> str:
        def titles(positions: list[int]) -> str:
            return naming.listed(self.columns.titles[n] for n in positions)

        parts = [f"{titles(self.memory)} in {' and '.join(self.units)}", self.axis.described]
        for words, positions in (
            ("a series for each {}", self.by),
            ("{} as the load", self.load),
            ("{} to tell idle from busy", self.cpu),
            ("{} as the limit", self.limit),
            ("{} to tell restarts", self.restarts),
            ("not {}", self.columns.free),
        ):
            parts += [words.format(titles(positions))] * bool(positions)
        return "; ".join(parts)


def _is_several(raw: Readings) -> bool:
    """Whether points at one time differ far more than one time does from the next."""
    starts = np.flatnonzero(np.diff(raw.clock, prepend=-np.inf))
    if len(starts) > (1 - selection.REPEATS) * len(raw.clock) or len(starts) < 2:
        return False
    low, high = (each.reduceat(raw.values, starts) for each in (np.minimum, np.maximum))
    return bool(np.median(high - low) > MIB + selection.APART * np.median(np.abs(np.diff(low))))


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
    # With each process or each restart known, no other fall is a restart.
    known = reader.restarts or any(
        naming.is_process_id(reader.columns.titles[n]) for n in reader.by
    )
    return Imported(series, reader.axis.clocked, reader.described(), counts, bool(known))
