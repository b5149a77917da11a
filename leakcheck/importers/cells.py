"""A table's columns as numbers, times and words. A bad cell's error names its line and field."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from leakcheck.importers.table import Table, key
from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.units import SIZE_SPELLINGS, SIZES

ABSENT = ("", "null", "none", "nan", "n/a", "na", "-", "#n/a", "undefined")
ISO_8601 = r"\d{4}-\d\d-\d\d[T ]\d\d?:\d\d"
ZONE = r"(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
SERIAL_DATES, A_MONTH = (40_000, 60_000), 31  # in days since 1900: the years 2009 to 2064
MILLISECONDS_FROM = 1e11  # as seconds, that would be in the year 5138; finer units likewise
SPACING = "[\\s'\u2019\u00a0\u202f]"  # between groups of digits
GROUPED = r"[1-9][0-9]{{0,2}}(?:\{0}[0-9]{{3}})+"
NUMBER = r"[+-]?(?:(?:[0-9]+|" + GROUPED + r")(?:\{1}[0-9]*)?|\{1}[0-9]+)(?:[eE][+-]?[0-9]+)?"
WITH_UNIT = re.compile(r"[\d\s.,]+([A-Za-z]+)\s*(?:/.*)?")
OTHER_MARK = {".": ",", ",": "."}

type Column = str | int  # a name, however it is spelt, or a position
type Floats = pd.Series[float]


class Cells:
    def __init__(self, table: Table, decimal: str | None = None) -> None:
        self._table, self.frame, self.source = table, table.frame.dropna(how="all"), table.source
        self._decimal, self._numbers = decimal, dict[Column, Floats]()
        self.counts: Counter[str] = Counter()
        self.names: dict[str, list[int]] = {}
        for position, name in enumerate(self.frame.columns):
            self.names.setdefault(key(name), []).append(position)

    def _positions(self, name: Column) -> list[int]:
        return [name] if isinstance(name, int) else self.names.get(name, [])

    def require(
        self, wrong: pd.Series[bool], name: Column, problem: str, valid: Collection[str] = ()
    ) -> None:
        if wrong.any():
            row = wrong.index[int(wrong.to_numpy().argmax())]
            value = self.raw(name).loc[row]
            field = next((self.frame.columns[n] for n in self._positions(name)), name)
            shown = "" if pd.isna(value) is True else f"{str(value)[:80]!r} "
            raise UsageError(
                f"{self._table.place(row)}, field {field}:"
                f" {shown}{problem}.{suggest(str(value), valid)}"
            )

    def raw(self, name: Column) -> pd.Series[Any]:
        """Columns that spell one name differently are merged."""
        columns = [self.frame.iloc[:, position] for position in self._positions(name)]
        merged = columns[0] if columns else pd.Series(np.nan, self.frame.index)
        for other in columns[1:]:
            merged = merged.astype(object).where(merged.notna(), other)
        return merged

    def text(self, name: Column) -> pd.Series[str]:
        text = self.raw(name).astype("string[pyarrow]").str.strip()
        return text.mask(text.str.lower().isin(ABSENT))

    def _read_digits(self, text: pd.Series[str], name: Column) -> Floats:
        """The decimal mark is the one that more of the column's cells agree with."""
        text, delimiter = text.str.replace(SPACING, "", regex=True), self._table.delimiter
        fits = {
            mark: text.str.fullmatch(NUMBER.format(group, mark)).fillna(False)
            for mark, group in OTHER_MARK.items()
        }
        usual = "," if delimiter == ";" else "."
        mark = self._decimal or max((usual, OTHER_MARK[usual]), key=lambda m: fits[m].sum())
        if not self._decimal and fits["."].equals(fits[","]):
            either = fits["."] & text.str.contains(OTHER_MARK[usual], regex=False).fillna(False)
            self.require(either, name, "may have a decimal mark or thousands: give --decimal")
        plain = text.where(fits[mark]).str.replace(OTHER_MARK[mark], "").str.replace(mark, ".")
        return plain.astype("Float64").astype(float)

    def as_numbers(self, name: Column) -> Floats:
        """NaN where a cell is no number."""
        if name not in self._numbers:
            self._numbers[name] = self._parse_numbers(name)
        return self._numbers[name].copy(deep=False)

    def _parse_numbers(self, name: Column) -> Floats:
        raw = self.raw(name)
        if pd.api.types.is_numeric_dtype(raw):
            return raw.astype(float)
        if self._decimal != "," and self._table.delimiter != ";":
            with contextlib.suppress(pa.ArrowException, OverflowError):  # usual, and far quicker
                values = pa.array(raw, pa.large_string()).cast(pa.float64())
                return pd.Series(values.to_numpy(zero_copy_only=False), raw.index)
        return self._read_digits(self.text(name), name)

    def all_read(self, values: Floats, name: Column, problem: str) -> Floats:
        if (unread := self.raw(name).notna() & ~np.isfinite(values)).any():
            self.require(unread & self.text(name).notna(), name, problem)
        return values

    def numbers(self, name: Column) -> Floats:
        return self.all_read(self.as_numbers(name), name, "is not a number")

    def distinct_up_to_two(self, name: Column) -> int:
        """Counting all of a long column's values is slow."""
        values = self.raw(name).dropna()
        return 1 + bool((values != values.iloc[0]).any()) if len(values) else 0

    def has_units(self, name: Column) -> bool:
        found = (WITH_UNIT.fullmatch(str(cell)) for cell in self.raw(name).dropna().head(20))
        return any(match and match[1].lower() in SIZE_SPELLINGS for match in found)

    def has_percents(self, name: Column) -> bool:
        return any(str(cell).rstrip().endswith("%") for cell in self.raw(name).dropna().head(20))

    def percents(self, name: Column) -> Floats:
        """With or without their sign. NaN where a cell is no number."""
        if not self.has_percents(name):
            return self.as_numbers(name)
        return self._read_digits(self.text(name).str.rstrip("% "), name)

    def sizes(self, name: Column) -> Floats:
        """Bytes, from cells that each have a unit."""
        text = self.text(name).str.replace(r"\s*/\s*\d.*", "", regex=True)  # docker's used / limit
        units = text.str.replace(r"^.*?([A-Za-z]*)$", r"\1", regex=True).str.lower()
        scales = units.map({word: SIZES[unit] for word, unit in SIZE_SPELLINGS.items()})
        values = self._read_digits(text.str.replace(r"[A-Za-z]+$", "", regex=True), name)
        sizes = (values * scales.astype(float)).mask(values == 0, 0.0)
        return self.all_read(sizes, name, "is not a size with a unit, as the other cells are")

    def iso_times(self, name: Column) -> pd.Series[float] | None:
        """Quickly, where the whole column is ISO 8601 of one kind, or is typed as times."""
        raw = self.raw(name)
        if pd.api.types.is_datetime64_any_dtype(raw):
            return since_epoch(pd.to_datetime(raw, utc=True))
        for zone in ("UTC", None):
            with contextlib.suppress(pa.ArrowException, OverflowError):
                kind = pa.timestamp("ns", zone)
                pa.array(raw[:100], pa.large_string()).cast(kind)  # a failure is slow at length
                moments = pa.array(raw, pa.large_string()).cast(kind).cast(pa.int64())
                seconds = moments.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
                return pd.Series(seconds / 1e9, raw.index)
        return None

    def epochs(self, numbers: Floats, name: Column, hint: str = "") -> Floats:
        """Seconds, from epoch seconds, milliseconds, microseconds or nanoseconds."""
        first, last = numbers.min(), numbers.max()
        if SERIAL_DATES[0] < first and last < min(SERIAL_DATES[1], first + A_MONTH):
            self.require(
                numbers.notna(), name, f"looks like a spreadsheet's date, not epoch seconds{hint}"
            )
        for _ in range(3):
            numbers = numbers.where(numbers < MILLISECONDS_FROM, numbers / 1000)
        self.require(numbers.abs() >= MILLISECONDS_FROM, name, "is not in epoch seconds")
        return numbers

    def times(self, name: Column) -> Floats:
        """Epoch seconds, from those or ISO 8601."""
        if (seconds := self.iso_times(name)) is not None:
            self._count_zones(self.text(name))
            return seconds
        seconds = self.epochs(self.as_numbers(name), name)
        if (seconds.isna() & self.raw(name).notna()).any():
            text = self.text(name)[seconds.isna()].dropna()
            zoned = text.str.replace(r"\s*UTC$", "Z", regex=True).str.replace(",", ".")
            parsed = pd.to_datetime(zoned, format="ISO8601", utc=True, errors="coerce")
            wrong = since_epoch(parsed).isna() | ~text.str.match(ISO_8601)
            self.require(wrong, name, "is neither epoch seconds nor ISO 8601")
            self._count_zones(text)
            seconds = seconds.fillna(since_epoch(parsed))
        return seconds

    def has_zones(self, name: Column) -> bool:
        return bool(
            re.search(rf":\d\d[\d.,]*\s*(?:[AP]M )?{ZONE}", str(self.raw(name).dropna().iloc[0]))
        )

    def _count_zones(self, text: pd.Series[str]) -> None:
        zoned = text.str.contains(ZONE).fillna(False)
        self.counts["times with no zone, taken as UTC"] += int((text.notna() & ~zoned).sum())
        offset = zoned & ~text.str.contains(r"(?:Z|UTC|[+-]00:?(?:00)?)$").fillna(False)
        self.counts["times in another zone, moved to UTC"] += int(offset.sum())

    def words(self, name: Column) -> pd.Series[str]:
        """As categories, so that only each distinct value is cleaned."""
        raw = self.raw(name)
        codes, distinct = pd.factorize(raw.astype("string") if raw.dtype == object else raw)
        cleaned = pd.Series(
            [f"{v:.15g}" if isinstance(v, float) else str(v).strip() for v in distinct],
            dtype=object,
        )
        merged, categories = pd.factorize(cleaned.mask(cleaned == ""))
        return pd.Series(
            pd.Categorical.from_codes(np.append(merged, -1)[codes], categories), raw.index
        )


def since_epoch(moments: pd.Series[Any]) -> Floats:
    """NaN for a year that no recording is from, such as 26."""
    likely = moments.where(moments.dt.year.between(1900, 2200))
    seconds: Floats = (likely - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return seconds
