"""Tells a job log from a memory series, and one tool's file from another's."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from leakcheck.importers import profilers, prometheus
from leakcheck.importers.captures import read_capture
from leakcheck.importers.files import parse_table, read_bytes, read_table
from leakcheck.importers.imported import Imported
from leakcheck.importers.jobs.attempts import read_attempts
from leakcheck.importers.jobs.dialects import is_job_log
from leakcheck.importers.json_rows import unnested
from leakcheck.importers.load import with_load
from leakcheck.importers.presets import with_presets
from leakcheck.importers.series import read_series
from leakcheck.importers.table import Table, from_frame
from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Falls
from leakcheck.profile import Profile
from leakcheck.profile.schema import SeriesOptions
from leakcheck.recording import JobLog, MemorySeries

Source = Path | pd.DataFrame


def _odd(counts: Counter[str]) -> dict[str, int]:
    return {what: int(count) for what, count in counts.items() if count}


def _require_comparable(recording: MemorySeries) -> None:
    gates, name = recording.profile.gates, recording.name
    if recording.in_percent and (
        gates.max_leak or gates.max_peak_memory or recording.profile.cache
    ):
        raise UsageError(f"{name} is in percent, and the gates are in bytes: give --total.")
    if not (limit := gates.max_leak):
        return
    if limit.per == "hour" and any(each.time is None for each in recording.series):
        raise UsageError(f"{name} has no times: give --max-leak per job, or --interval.")
    if limit.per == "job" and any(each.jobs is None for each in recording.series):
        raise UsageError(f"{name} has times and so a rate per hour: give --max-leak per hour.")


def _of_series(found: Imported, name: str, profile: Profile, load: Source | None) -> MemorySeries:
    if load is not None and not found.clocked:
        raise UsageError(f"--load: {name} has no times to line it up with. Give --interval.")
    found = found if load is None else with_load(found, load, profile.series)
    falls = profile.series.falls or (Falls.COLLECTIONS if found.one_process else None)
    series = [replace(each, falls=Falls(falls)) if falls else each for each in found.series]
    if not found.clocked:
        series = [replace(each, time=None, jobs=each.time) for each in series]
    recording = MemorySeries(
        name=name,
        profile=profile,
        irregular=_odd(found.counts),
        series=tuple(series),
        read_as=found.read_as,
        in_percent=found.in_percent,
    )
    _require_comparable(recording)
    return recording


def _earlier_rows(log: Path) -> list[Table]:
    older = log.with_name(f"{log.name}.1")  # where the recorder moves a full file
    return [read_table(older)] if older.is_file() and older.stat().st_size else []


def _read(source: Source, options: SeriesOptions) -> Imported | list[Table]:
    """A memory series, or the tables of a job log."""
    if isinstance(source, pd.DataFrame):
        table = from_frame(source)
    elif not (data := read_bytes(source, options.sheet)) and (earlier := _earlier_rows(source)):
        return earlier
    elif prometheus.is_reply(data):
        return prometheus.read_reply(data, str(source), options)
    elif profilers.MPROF_START.match(data):
        return profilers.read_mprof(data, source)
    elif not (options.memory or options.time) and (capture := read_capture(data, str(source))):
        found = read_series(capture[0], options)
        return replace(found, read_as=f"the output of {capture[1]}: {found.read_as}")
    else:
        table = parse_table(profilers.with_plain_header(data), source, options.sheet)
    table = table if is_job_log(table, options) else unnested(table)
    if is_job_log(table, options):
        return [*_earlier_rows(source), table] if isinstance(source, Path) else [table]
    known = with_presets(table, options)
    found = read_series(table, known)
    return replace(found, one_process=found.one_process or known.falls == "collections")


def read_source(source: Source, profile: Profile, load: Source | None) -> JobLog | MemorySeries:
    # With a file of the load, --load-column is that file's.
    options = profile.series.model_copy(update={} if load is None else {"load_column": None})
    found, path = _read(source, options), source if isinstance(source, Path) else Path()
    name = path.name or "DataFrame"
    if isinstance(found, Imported):
        return _of_series(found, name, profile, load)
    if load is not None:
        raise UsageError("--load is for a memory series. A job log shows its own load.")
    attempts, counts = read_attempts(found, profile)
    return JobLog(name=name, profile=profile, irregular=_odd(counts), attempts=attempts, path=path)


def read_prometheus(profile: Profile, load: Source | None) -> MemorySeries:
    assert profile.target.query
    return _of_series(prometheus.fetch(profile), profile.target.query, profile, load)
