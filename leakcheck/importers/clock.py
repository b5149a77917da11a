"""A series' axis: seconds from however its times are spelt, or a count where it has no clock."""

import re
import warnings
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from leakcheck.importers import columns as naming
from leakcheck.importers.cells import MILLISECONDS_FROM, Cells, Floats, since_epoch
from leakcheck.importers.columns import Columns
from leakcheck.model.errors import UsageError
from leakcheck.model.units import DAY, DURATIONS, HOUR, TIME_SPELLINGS, format_duration
from leakcheck.profile.schema import SeriesOptions

TIME_OF_DAY = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AaPp][Mm])?"
DIGITS = "[+-]?[\\d.,' \u00a0\u202f]+(?:[eE][+-]?\\d+)?"
# With dots, or run together: as epoch milliseconds, those would be in 1976 or 2612.
DATE_IN_DIGITS = r"\d\d?\.\d\d?\.\d+|20\d\d[01]\d[0-3]\d[0-2]\d(?:[0-5]\d){1,2}"
DURATION = r"\d+ days? .+"
STOPWATCH = r"(?:\d+-)?\d+:\d\d(?::\d\d)?(?:[.,]\d+)?"  # as ps prints it, or without the days
SAMPLE = 200  # cells, to tell what a column holds
TURNS = 0.2  # of its steps may go against a clock's direction, where another series begins


class Kind(Enum):
    ROWS = auto()  # there is no clock, and each series counts its own rows
    ELAPSED = auto()  # since a start, and so it may begin again
    LOCAL = auto()  # dates with no zone
    ABSOLUTE = auto()


@dataclass(frozen=True)
class Axis:
    values: Floats
    clocked: bool
    described: str
    kind: Kind = Kind.ELAPSED


def _formats(text: pd.Series[str]) -> list[str]:
    """Month first and day first, where the spelling leaves that open."""
    examples = text.iloc[:: max(1, len(text) // 8)].str.replace(r"(?i)pm$", "AM", regex=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the order asked for does not fit
        guesses = {guess_datetime_format(e, dayfirst=d) for e in examples for d in (False, True)}
    found = {
        g.replace("%H", "%I") if "%p" in g else g for g in guesses if g and not g.startswith("%Y")
    }
    return sorted(found)


def _dates(cells: Cells, column: int, text: pd.Series[str], given: str | None) -> Floats:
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


def _past_midnight(seconds: Floats, turn: float = DAY) -> Floats:
    return seconds + turn * (seconds.ffill().diff() < -turn / 2).cumsum()


def _stopwatch(cells: Cells, column: int, title: str, unit: str | None) -> Floats | None:
    """None for a time of day. With two parts, `unit` is that of the second."""
    if not (head := _head(cells, column)).str.fullmatch(STOPWATCH).all():
        return None
    text = cells.text(column)
    cells.require(~text.str.fullmatch(STOPWATCH).fillna(True), column, "is not a time")
    parts = text.str.replace(",", ".").str.extract(r"^(?:(\d+)-)?(?:(\d+):)?(\d+):([\d.]+)$")
    days, hours, minutes, last = (parts[n].astype(float) for n in parts)
    two_parts, since_a_start = hours.isna().all(), naming.says(title, {"elapsed", "uptime"})
    first = (minutes if two_parts else hours).dropna()
    if not two_parts and not (since_a_start or first.max() >= 24 or len(first) < text.count()):
        return None
    if two_parts and not (unit or head.str.contains("[.,]").any()):
        if first.iloc[0] > 0 and first.max() < 24 and not since_a_start:
            return None
        question = "may be minutes and seconds, or hours and minutes: give --time-unit s, or min"
        cells.require(text.notna(), column, question)
    seconds = days.fillna(0) * DAY + hours.fillna(0) * HOUR + minutes * 60 + last
    seconds *= 60 if two_parts and unit in ("min", "h") else 1
    turn = DAY if two_parts and unit in ("min", "h") else HOUR
    return _past_midnight(seconds, turn) if 0.9 * turn < seconds.max() < turn else seconds


def _seconds(
    cells: Cells, column: int, title: str, options: SeriesOptions
) -> tuple[Floats, str, Kind]:
    raw, durations = cells.raw(column), ("durations", Kind.ELAPSED)
    dates = "dates", Kind.ABSOLUTE if cells.has_zones(column) else Kind.LOCAL
    if pd.api.types.is_timedelta64_dtype(raw):
        return raw.dt.total_seconds(), *durations
    if not options.date_format:
        if (seconds := cells.iso_times(column)) is not None:
            return seconds, *dates
        if _head(cells, column).str.fullmatch(DURATION).all():
            spans = pd.to_timedelta(cells.text(column), errors="coerce")
            return spans.dt.total_seconds(), *durations
        if (seconds := _stopwatch(cells, column, title, options.time_unit)) is not None:
            return seconds, *durations
        if _is_numeric(cells, column):
            numbers, unit = cells.numbers(column), options.time_unit or naming.time_unit_in(title)
            hint = ": give --time-unit"
            seconds = numbers * DURATIONS[unit] if unit else cells.epochs(numbers, column, hint)
            if seconds.min() >= MILLISECONDS_FROM / 1000:
                return seconds, unit or "epoch time", Kind.ABSOLUTE
            return seconds, unit or "s", Kind.ELAPSED
    seconds = _dates(cells, column, cells.text(column), options.date_format)
    return _past_midnight(seconds) if _is_time_of_day(cells, column) else seconds, *dates


def _head(cells: Cells, column: int) -> pd.Series[str]:
    return cells.raw(column).dropna().head(SAMPLE).astype(str).str.strip()


def _is_numeric(cells: Cells, column: int) -> bool:
    head = _head(cells, column)
    return bool((head.str.fullmatch(DIGITS) & ~head.str.fullmatch(DATE_IN_DIGITS)).mean() > 0.5)


def _is_time_of_day(cells: Cells, column: int) -> bool:
    return bool(_head(cells, column).str.fullmatch(TIME_OF_DAY).all())


def _runs_one_way(cells: Cells, column: int) -> bool:
    """A clock or a counter does, and a duration does not. Dates may come in any order."""
    if not _is_numeric(cells, column):
        return True
    numbers = cells.as_numbers(column).dropna().to_numpy()
    steps = np.diff(numbers)
    turns = min((steps < 0).sum(), (steps > 0).sum())
    is_epoch = numbers.min(initial=np.inf) >= MILLISECONDS_FROM / 1000
    return bool(is_epoch or turns <= TURNS * np.count_nonzero(steps))


def _clock_columns(cells: Cells, columns: Columns) -> list[int]:
    titles = columns.titles
    found = columns.saying(naming.CLOCK, but=naming.DURATION | naming.MEMORY)
    exact = [n for n in found if naming.says_only(titles[n], {*naming.CLOCK, *TIME_SPELLINGS})]
    only_a_unit = [n for n in columns.free if titles[n].lower() in TIME_SPELLINGS]
    dated = [n for n in columns.free[:3] if _head(cells, n).str.contains(r"\d:\d\d").all()]
    counters = [n for n in columns.free if naming.says_only(titles[n], naming.COUNTER)]
    unnamed = [0] * (titles == ["column 1", "column 2"] and 0 in columns.free)
    for tier in (unnamed, exact, only_a_unit, dated[:1], found, counters[:1]):
        if clocks := [n for n in tier if _runs_one_way(cells, n)]:
            return clocks
    if exact:
        raise UsageError(
            f"{cells.source}: {titles[exact[0]]!r} does not run in order, as a clock would. If it"
            " is one, name it with --time; if the rows are in order, give --interval."
        )
    return []


def _one_clock(cells: Cells, columns: Columns, found: list[int], options: SeriesOptions) -> Axis:
    """Of several that agree, as an elapsed time and a timestamp do, the one with a date."""
    read = {n: _seconds(cells, n, columns.titles[n], options) for n in found}
    best = max(found, key=lambda n: read[n][0].max())
    seconds, unit, kind = read[best]
    others = [n for n in found if not naming.says(columns.titles[n], {"uptime"})]
    if any((read[n][0] - seconds).std() > max(1, seconds.std() / 100) for n in others):
        raise columns.unclear("the time", "--time", found)
    described = f"{columns.titles[best]!r} as {'seconds' if unit == 's' else unit}"
    return Axis(seconds, True, described, kind)


def read_axis(cells: Cells, columns: Columns, options: SeriesOptions) -> Axis:
    found = columns.named([options.time], "--time") if options.time else []
    if not found and not options.interval:
        found = columns.take(_clock_columns(cells, columns))
    if not found:
        step = options.interval
        rows = pd.Series(np.arange(len(cells.frame)) * (step or 1), cells.frame.index, float)
        described = f"a row every {format_duration(step)}" if step else "each row as a job"
        return Axis(rows, bool(step), described, Kind.ROWS)
    if cells.raw(found[0]).isna().all():
        raise UsageError(f"--time: {cells.source} has nothing in {columns.titles[found[0]]!r}.")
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
        return Axis(seconds, True, f"{naming.listed(titles)} as dates", Kind.LOCAL)
    return _one_clock(cells, columns, found, options)


def require_no_other_clock(cells: Cells, columns: Columns) -> None:
    """Before rows are counted: a column that was not understood, and only rises, may be one."""
    unknown = [n for n in columns.free if not naming.says(columns.titles[n], naming.METRIC_WORDS)]
    steps = {n: cells.as_numbers(n).diff().dropna() for n in unknown}
    if rising := [n for n, each in steps.items() if len(each) and (each > 0).mean() > 1 - TURNS]:
        raise columns.unclear("the time", "--time, or give --interval", rising)
