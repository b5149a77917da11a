"""A series' axis: seconds from however its times are spelt, or a count where it has no clock."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from leakcheck.importers import columns as naming
from leakcheck.importers.cells import MILLISECONDS_FROM, Cells, Floats, since_epoch
from leakcheck.importers.columns import Columns
from leakcheck.model.errors import UsageError
from leakcheck.model.units import DAY, DURATIONS, TIME_SPELLINGS
from leakcheck.profile.schema import SeriesOptions

TIME_OF_DAY = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AaPp][Mm])?"
DIGITS = "[+-]?[\\d.,' \u00a0\u202f]+(?:[eE][+-]?\\d+)?"
# With dots, or run together: as epoch milliseconds, those would be in 1976 or 2612.
DATE_IN_DIGITS = r"\d\d?\.\d\d?\.\d+|20\d\d[01]\d[0-3]\d[0-2]\d(?:[0-5]\d){1,2}"
DURATION = r"\d+ days? .+"
SAMPLE = 200  # cells, to tell what a column holds


@dataclass(frozen=True)
class Axis:
    values: Floats
    clocked: bool
    described: str


def _formats(text: "pd.Series[str]") -> list[str]:
    """Month first and day first, where the spelling leaves that open."""
    examples = text.iloc[:: max(1, len(text) // 8)].str.replace(r"(?i)pm$", "AM", regex=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the order asked for does not fit
        guesses = {guess_datetime_format(e, dayfirst=d) for e in examples for d in (False, True)}
    found = {
        g.replace("%H", "%I") if "%p" in g else g for g in guesses if g and not g.startswith("%Y")
    }
    return sorted(found)


def _dates(cells: Cells, column: int, text: "pd.Series[str]", given: str | None) -> Floats:
    codes, spellings = pd.factorize(text)
    distinct = pd.Series(spellings).str.replace("[\\s\u202f]+", " ", regex=True)
    if not given and distinct.str.fullmatch(TIME_OF_DAY).all():
        distinct = "2000-01-01 " + distinct.str.replace(",", ".")

    def parse(spelling: str, dayfirst: bool = False) -> Floats:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that it goes cell by cell
                moments = pd.to_datetime(
                    distinct, format=spelling, dayfirst=dayfirst, utc=True, errors="coerce"
                )
        except (ValueError, OverflowError, re.error) as error:
            raise UsageError(f"--date-format: cannot read the dates so: {error}") from None
        return pd.Series(np.append(since_epoch(moments), np.nan)[codes], text.index)

    readings = [parse(each) for each in ([given] if given else ["ISO8601", *_formats(distinct)])]
    whole = [each for each in readings if each.count() == text.count()]
    if not (whole or given):  # spellings that vary from cell to cell
        year_first = distinct.str.match(r"\d{4}").all()
        readings = [parse("mixed", dayfirst) for dayfirst in {False, not year_first}]
        whole = [each for each in readings if each.count() == text.count()]
    hint = "give --date-format, such as '%d/%m/%Y %H:%M:%S'"
    if not whole:
        best = max(readings, key=lambda each: each.count())
        cells.require(best.isna() & text.notna(), column, f"is not a time: {hint}")
    for other in whole[1:]:
        # Within one day, the order of day and month changes no interval.
        if np.ptp((other - whole[0]).dropna()):
            cells.require(
                (other != whole[0]) & text.notna(),
                column,
                f"may be day first or month first: {hint}",
            )
    return whole[0]


def _past_midnight(seconds: Floats) -> Floats:
    return seconds + DAY * (seconds.ffill().diff() < -DAY / 2).cumsum()


def _seconds(cells: Cells, column: int, title: str, options: SeriesOptions) -> tuple[Floats, str]:
    raw = cells.raw(column)
    if pd.api.types.is_timedelta64_dtype(raw):
        return raw.dt.total_seconds(), "durations"
    if not options.date_format:
        if (seconds := cells.iso_times(column)) is not None:
            return seconds, "dates"
        if _head(cells, column).str.fullmatch(DURATION).all():
            return pd.to_timedelta(
                cells.text(column), errors="coerce"
            ).dt.total_seconds(), "durations"
        if _is_numeric(cells, column):
            numbers, unit = cells.numbers(column), options.time_unit or naming.time_unit_in(title)
            if unit:
                return numbers * DURATIONS[unit], unit
            hint = ": give --time-unit"
            kind = "epoch time" if numbers.min() >= MILLISECONDS_FROM / 1000 else "s"
            return cells.epochs(numbers, column, hint), kind
    text = cells.text(column)
    seconds = _dates(cells, column, text, options.date_format)
    return _past_midnight(seconds) if _is_time_of_day(cells, column) else seconds, "dates"


def _head(cells: Cells, column: int) -> "pd.Series[str]":
    return cells.raw(column).dropna().head(SAMPLE).astype(str).str.strip()


def _is_numeric(cells: Cells, column: int) -> bool:
    head = _head(cells, column)
    return bool((head.str.fullmatch(DIGITS) & ~head.str.fullmatch(DATE_IN_DIGITS)).mean() > 0.5)


def _is_time_of_day(cells: Cells, column: int) -> bool:
    return bool(_head(cells, column).str.fullmatch(TIME_OF_DAY).all())


def _clock_columns(cells: Cells, columns: Columns) -> list[int]:
    titles = columns.titles
    if titles == ["column 1", "column 2"]:  # with no header
        return [0]
    found = columns.saying(naming.CLOCK, but=naming.DURATION | naming.MEMORY)
    exact = [n for n in found if naming.says_only(titles[n], {*naming.CLOCK, *TIME_SPELLINGS})]
    only_a_unit = [n for n in columns.free if titles[n].lower() in TIME_SPELLINGS]
    dated = [n for n in columns.free[:3] if _head(cells, n).str.contains(r"\d:\d\d").all()]
    counters = [n for n in columns.free if naming.says_only(titles[n], naming.COUNTER)]
    return exact or only_a_unit or dated[:1] or found or counters[:1]


def _one_clock(cells: Cells, columns: Columns, found: list[int], options: SeriesOptions) -> Axis:
    """Of several that agree, as an elapsed time and a timestamp do, the one with a date."""
    read = {n: _seconds(cells, n, columns.titles[n], options) for n in found}
    best = max(found, key=lambda n: read[n][0].max())
    seconds, unit = read[best]
    rounding = max(1, seconds.std() / 100)
    if any((other - seconds).std() > rounding for other, _ in read.values()):
        raise columns.unclear("the time", "--time", found)
    return Axis(seconds, True, f"{columns.titles[best]!r} as {'seconds' if unit == 's' else unit}")


def read_axis(cells: Cells, columns: Columns, options: SeriesOptions) -> Axis:
    given = columns.named([options.time], "--time") if options.time else []
    if not (found := given or columns.take(_clock_columns(cells, columns))):
        if len(columns.titles) > 1:
            raise columns.unclear("the time", "--time")
        rows = pd.Series(np.arange(len(cells.frame)), cells.frame.index, float)
        return Axis(rows, False, "each row as a job")
    titles = [columns.titles[n] for n in found]
    if naming.says_only(titles[0], naming.COUNTER) and not options.time_unit:
        return Axis(cells.numbers(found[0]), False, f"{titles[0]!r} as a count of jobs")
    date, hour = sorted((found[0], found[-1]), key=lambda n: _is_time_of_day(cells, n))
    if _is_time_of_day(cells, hour) and not (
        _is_time_of_day(cells, date) or _is_numeric(cells, date)
    ):
        seconds = _dates(
            cells, date, cells.text(date) + " " + cells.text(hour), options.date_format
        )
        return Axis(seconds, True, f"{naming.listed(titles)} as dates")
    return _one_clock(cells, columns, found, options)
