"""Tells a job log from a memory series, and one tool's file from another's."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from leakcheck.importers import joblog, profilers, prometheus
from leakcheck.importers.imported import Imported
from leakcheck.importers.load import with_load
from leakcheck.importers.series import read_series
from leakcheck.importers.tables import Table, from_frame, key, parse_table, read_bytes, read_table
from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Falls
from leakcheck.profile import Profile
from leakcheck.profile.schema import SeriesOptions
from leakcheck.recording import JobLog, MemorySeries

Source = Path | pd.DataFrame


def _odd(counts: Counter[str]) -> dict[str, int]:
    return {what: int(count) for what, count in counts.items() if count}


def _of_series(found: Imported, name: str, profile: Profile, load: Source | None) -> MemorySeries:
    limit = profile.gates.max_leak
    if limit and (limit.per == "hour") != found.clocked:
        has, per = ("times", "hour") if found.clocked else ("no times", "job")
        raise UsageError(f"{name} has {has} and so a rate per {per}: give --max-leak per {per}.")
    found = found if load is None else with_load(found, load, profile.series)
    falls = profile.series.falls or (Falls.COLLECTIONS if found.one_process else None)
    series = [replace(each, falls=Falls(falls)) if falls else each for each in found.series]
    if not found.clocked:
        series = [replace(each, time=None, jobs=each.time) for each in series]
    return MemorySeries(
        name=name,
        profile=profile,
        irregular=_odd(found.counts),
        series=tuple(series),
        read_as=found.read_as,
    )


def _earlier_rows(log: Path) -> list[Table]:
    older = log.with_name(f"{log.name}.1")  # where the recorder moves a full file
    return [read_table(older)] if older.is_file() and older.stat().st_size else []


def _read(source: Source, options: SeriesOptions) -> Imported | list[Table]:
    """A memory series, or the tables of a job log."""
    if isinstance(source, pd.DataFrame):
        table = from_frame(source)
    elif not (data := read_bytes(source)) and (earlier := _earlier_rows(source)):
        return earlier
    elif prometheus.is_reply(data):
        return prometheus.read_reply(data, str(source), options)
    elif profilers.MPROF_START.match(data):
        return profilers.read_mprof(data, source)
    else:
        table = parse_table(profilers.with_plain_header(data), source)
    names = set(map(key, table.frame.columns))
    if names & joblog.MARKS and not options.memory:
        return [*_earlier_rows(source), table] if isinstance(source, Path) else [table]
    return (profilers.read_psrecord if "memreal" in names else read_series)(table, options)


def read_source(source: Source, profile: Profile, load: Source | None) -> JobLog | MemorySeries:
    # With a file of the load, --load-column is that file's.
    options = profile.series.model_copy(update={} if load is None else {"load_column": None})
    found, path = _read(source, options), source if isinstance(source, Path) else Path()
    name = path.name or "DataFrame"
    if isinstance(found, Imported):
        return _of_series(found, name, profile, load)
    if load is not None:
        raise UsageError("--load is for a memory series. A job log shows its own load.")
    attempts, counts = joblog.read_attempts(found)
    return JobLog(name=name, profile=profile, irregular=_odd(counts), attempts=attempts, path=path)


def read_prometheus(profile: Profile, load: Source | None) -> MemorySeries:
    url, query = profile.target.prometheus, profile.target.query
    assert url and query
    return _of_series(prometheus.fetch(url, query, profile.series), query, profile, load)
