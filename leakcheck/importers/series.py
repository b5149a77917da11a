"""A table of memory, wide or long, as named series of bytes."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakcheck.importers import columns as naming
from leakcheck.importers import selection, timeline
from leakcheck.importers.cells import ABSENT, Cells
from leakcheck.importers.clock import Kind, read_axis, require_no_other_clock
from leakcheck.importers.columns import Columns
from leakcheck.importers.imported import NO_VALUE, Imported, in_order, require_few_enough
from leakcheck.importers.layout import NUMERIC
from leakcheck.importers.sizes import LARGEST, Sizes
from leakcheck.importers.table import Table, are_few
from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Floats, Readings
from leakcheck.model.units import MIB, SIZES
from leakcheck.profile.schema import SeriesOptions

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
        self.sizes, self._options = Sizes(cells, self.memory, options), options
        if self.axis.kind == Kind.ROWS and not options.interval:
            require_no_other_clock(cells, columns)

    def _metrics_among(self, groups: Groups, title: str) -> Groups:
        """Beside a column of bare values, the rows' labels may name several metrics."""
        if naming.is_memory(title) or not any(map(naming.is_other, groups)):
            return {}
        metrics = naming.in_use_first(groups)
        kept = {n: rows for n, rows in groups.items() if n in metrics or naming.is_pod(n)}
        self.cells.counts["series that are not memory, left out"] += bool(metrics) * (
            len(groups) - len(kept)
        )
        return kept if metrics else {}

    def _bytes(self, column: int, groups: Groups) -> Iterator[tuple[str, Rows, Floats, float]]:
        cells, values = self.cells, self.sizes.numbers(column)
        cells.require(self.axis.values.isna() & ~np.isnan(values), column, "has no time beside it")
        groups = self._metrics_among(groups, self.columns.titles[column]) or groups
        taken = np.concatenate([values[rows] for rows in groups.values()])
        if ((taken < 0) | (taken > LARGEST)).any():
            wrong = pd.Series((values < 0) | (values > LARGEST), cells.frame.index)
            cells.require(wrong, column, "is negative, or too large for a size")
        unit_for = functools.cache(lambda metric: self.sizes.unit(column, taken, metric))
        for name, rows in groups.items():
            if np.isfinite(values[rows]).any():
                unit = unit_for(name * naming.is_memory(name))
                yield name, rows, *self.sizes.in_bytes(values[rows], unit)
            else:
                cells.counts[NO_VALUE] += 1

    def _times(self, rows: Rows) -> tuple[Floats, Floats | None]:
        """Also gives each reading's life, where the clock shows restarts."""
        time, kind = np.asarray(self.axis.values), self.axis.kind
        if kind == Kind.ROWS:
            return time[: len(time[rows])], None
        if kind == Kind.LOCAL:
            return timeline.from_local(time[rows], self._options.zone, self.cells.source), None
        return timeline.from_elapsed(time[rows]) if kind == Kind.ELAPSED else (time[rows], None)

    def _limits(self) -> Floats:
        """In bytes; 0 where there is none."""
        if not self.limit:
            return np.zeros(len(self.cells.frame))
        if self.cells.has_units(column := self.limit[0]):
            return np.asarray(self.cells.sizes(column).fillna(0))
        unit = naming.size_unit_in(self.columns.titles[column]) or "B"
        return np.asarray(self.cells.as_numbers(column).fillna(0) * SIZES[unit])

    def series(self) -> Iterator[Readings]:
        groups = _groups(self.cells, self.by)
        require_few_enough(len(groups) * len(self.memory), self.cells.source)
        beside = {"load": self.cells.numbers(self.load[0])} if self.load else {}
        beside |= {"cpu": self.cells.percents(self.cpu[0])} if self.cpu else {}
        beside |= {"life": self.cells.as_numbers(self.restarts[0])} if self.restarts else {}
        filled = {name: np.asarray(each.ffill().fillna(0)) for name, each in beside.items()}
        limits, times = self._limits(), {name: self._times(rows) for name, rows in groups.items()}
        for column in self.memory:
            metric = self.columns.titles[column]
            for name, rows, values, step in self._bytes(column, groups):
                title, (time, life) = metric * (len(self.memory) > 1 or not name), times[name]
                others = {} if life is None else {"life": life}
                others |= {what: each[rows] for what, each in filled.items()}
                raw = in_order(f"{name} {title}".strip(), time, values, metric, step, **others)
                yield replace(raw, limit=float(limits[rows].max()) or None)

    def described(self) -> str:
        def titles(positions: list[int]) -> str:
            return naming.listed(self.columns.titles[n] for n in positions)

        parts = [f"{titles(self.memory)} in {' and '.join(self.sizes.units)}", self.axis.described]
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


def _without_strays(table: Table) -> Table | None:
    """Rows that have words where the others have numbers, as an average or an error has."""
    frame, stray = table.frame, np.zeros(len(table.frame), bool)
    for position in range(frame.shape[1]):
        if pd.api.types.is_numeric_dtype(column := frame.iloc[:, position]):
            continue
        text = column.astype("string[pyarrow]").str.strip()
        filled = ~(text.isna() | text.str.lower().isin(ABSENT))
        wordy = (filled & ~text.str.match(NUMERIC.pattern).fillna(True)).to_numpy(bool)
        stray |= wordy & are_few(int(wordy.sum()), filled.sum())
    if not stray.any() or not are_few(int(stray.sum()), len(frame)):
        return None
    return replace(table, frame=frame[~stray], strays=table.strays + int(stray.sum()))


def read_series(table: Table, options: SeriesOptions) -> Imported:
    try:
        return _read(table, options)
    except UsageError:  # only then, as looking for strays takes longer than reading
        if not (cleaned := _without_strays(table)):
            raise
    return _read(cleaned, options)


def _read(table: Table, options: SeriesOptions) -> Imported:
    reader = _Reader(table, options)
    if not (series := list(reader.series())):
        raise UsageError(f"{table.source} holds no reading of memory.")
    if any(map(_is_several, series)):
        raise UsageError(
            f"{table.source} has several readings far apart at each time. If they are of several"
            " processes, name the column that tells them apart with --by; if not, give finer times."
        )
    counts = reader.cells.counts + Counter(table.skipped)
    # With each process or each restart known, no other fall is a restart.
    known = reader.restarts or any(
        naming.is_process_id(reader.columns.titles[n]) for n in reader.by
    )
    described, in_percent = reader.described(), reader.sizes.in_percent
    return Imported(series, reader.axis.clocked, described, counts, bool(known), in_percent)
