"""A table's columns as numbers, times and words. A bad cell's error names its line and field."""

import contextlib
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from leakcheck.importers.tables import Table, key
from leakcheck.model.errors import UsageError, suggest

ABSENT = ("", "null", "none", "nan", "n/a", "na", "-")
ISO_8601 = r"\d{4}-\d\d-\d\d[T ]\d\d?:\d\d"
ZONE = r"(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
SERIAL_DATES, A_MONTH = (40_000, 60_000), 31  # in days since 1900: the years 2009 to 2064
MILLISECONDS_FROM, TOO_LATE = 1e11, 1e14  # as seconds, 1e11 would be in the year 5138


class Cells:
    def __init__(self, table: Table) -> None:
        self._table, self.frame = table, table.frame.dropna(how="all")
        self.counts: Counter[str] = Counter()
        self.names: dict[str, list[int]] = {}
        for position, name in enumerate(self.frame.columns):
            self.names.setdefault(key(name), []).append(position)

    def require(
        self, wrong: "pd.Series[bool]", name: str, problem: str, valid: Collection[str] = ()
    ) -> None:
        if wrong.any():
            row = wrong.index[int(wrong.to_numpy().argmax())]
            value = self.raw(name).loc[row]
            field = self.frame.columns[self.names[name][0]] if name in self.names else name
            shown = "" if pd.isna(value) is True else f"{str(value)[:80]!r} "
            raise UsageError(
                f"{self._table.place(row)}, field {field}:"
                f" {shown}{problem}.{suggest(str(value), valid)}"
            )

    def raw(self, name: str) -> "pd.Series[Any]":
        """Columns that spell one name differently are merged."""
        columns = [self.frame.iloc[:, position] for position in self.names.get(name, ())]
        merged = columns[0] if columns else pd.Series(np.nan, self.frame.index)
        for other in columns[1:]:
            merged = merged.astype(object).where(merged.notna(), other)
        return merged

    def _text(self, name: str) -> "pd.Series[str]":
        text = self.raw(name).astype("string[pyarrow]").str.strip()
        return text.mask(text.str.lower().isin(ABSENT))

    def _as_numbers(self, name: str) -> "pd.Series[float]":
        raw = self.raw(name)
        with contextlib.suppress(
            pa.ArrowException, OverflowError
        ):  # the usual case, and far quicker
            return pd.Series(
                pa.array(raw).cast(pa.float64()).to_numpy(zero_copy_only=False), raw.index
            )
        text = self._text(name)
        text = text.str.replace(",", ".") if self._table.decimal_comma else text
        return (
            text.where(text.str.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"))
            .astype("Float64")
            .astype(float)
        )

    def numbers(self, name: str) -> "pd.Series[float]":
        values = self._as_numbers(name)
        if (unread := self.raw(name).notna() & ~np.isfinite(values)).any():
            self.require(unread & self._text(name).notna(), name, "is not a number")
        return values

    def times(self, name: str) -> "pd.Series[float]":
        """Epoch seconds."""
        raw = self.raw(name)
        if not pd.api.types.is_datetime64_any_dtype(raw) and pd.api.types.is_string_dtype(
            raw.dtype
        ):
            with contextlib.suppress(
                pa.ArrowException, OverflowError
            ):  # ISO 8601 with zones, quickly
                moments = pa.array(raw, pa.large_string()).cast(pa.timestamp("ns", "UTC"))
                self._count_zones(self._text(name))
                return pd.Series(
                    moments.cast(pa.int64())
                    .cast(pa.float64(), safe=False)
                    .to_numpy(zero_copy_only=False)
                    / 1e9,
                    raw.index,
                )
        dated = pd.api.types.is_datetime64_any_dtype(raw)
        seconds = pd.Series(np.nan, raw.index) if dated else self._as_numbers(name)
        self.require(seconds.abs() >= TOO_LATE, name, "is not in epoch seconds")
        if (
            seconds.min() > SERIAL_DATES[0]
            and seconds.max() < SERIAL_DATES[1]
            and np.ptp(seconds.dropna()) < A_MONTH
        ):
            self.require(
                seconds.notna(), name, "looks like a spreadsheet's date, not epoch seconds"
            )
        seconds = seconds.where(seconds < MILLISECONDS_FROM, seconds / 1000)
        if (seconds.isna() & raw.notna()).any():
            text = self._text(name)[seconds.isna()].dropna()
            parsed = pd.to_datetime(
                text.str.replace(r"\s*UTC$", "Z", regex=True),
                format="ISO8601",
                utc=True,
                errors="coerce",
            )
            self.require(
                parsed.isna() | ~text.str.match(ISO_8601),
                name,
                "is neither epoch seconds nor ISO 8601",
            )
            self._count_zones(text)
            seconds = seconds.fillna((parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
        return seconds

    def _count_zones(self, text: "pd.Series[str]") -> None:
        zoned = text.str.contains(ZONE).fillna(False)
        self.counts["times with no zone, taken as UTC"] += int((text.notna() & ~zoned).sum())
        offset = zoned & ~text.str.contains(r"(?:Z|UTC|[+-]00:?(?:00)?)$").fillna(False)
        self.counts["times in another zone, moved to UTC"] += int(offset.sum())

    def words(self, name: str, valid: Collection[str] = ()) -> "pd.Series[str]":
        """As categories, so that only each distinct value is cleaned."""
        raw = self.raw(name)
        codes, distinct = pd.factorize(raw.astype("string") if raw.dtype == object else raw)
        cleaned = pd.Series(
            [f"{v:.15g}" if isinstance(v, float) else str(v).strip() for v in distinct],
            dtype=object,
        )
        cleaned = cleaned.str.lower() if valid else cleaned
        merged, categories = pd.factorize(
            cleaned.mask(cleaned.str.lower().isin(ABSENT if valid else [""]))
        )
        words = pd.Series(
            pd.Categorical.from_codes(np.append(merged, -1)[codes], categories), raw.index
        )
        if valid:
            self.require(
                words.notna() & ~words.isin(valid), name, f"is none of {', '.join(valid)}", valid
            )
        return words
