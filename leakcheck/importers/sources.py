"""Tells a job log from a memory series, and one tool's file from another's."""

from collections import Counter
from pathlib import Path

import pandas as pd

from leakcheck.importers import joblog, profilers, prometheus
from leakcheck.importers.load import with_load
from leakcheck.importers.series import Imported, read_series
from leakcheck.importers.tables import Table, from_frame, key, parse_table, read_bytes, read_table
from leakcheck.model.errors import UsageError
from leakcheck.model.records import Ending, Manifest, Notice
from leakcheck.profile import Profile
from leakcheck.recording import Recording, empty_table

Source = Path | pd.DataFrame


def _manifest(name: str, mode: str, profile: Profile, counts: Counter[str]) -> Manifest:
    manifest = Manifest(profile.to_record() | {"name": name}, mode, "", {}, ending=Ending.BUDGET)
    manifest.irregular = {what: count for what, count in counts.items() if count}
    if manifest.irregular:
        listed = "; ".join(f"{what}: {count:,}" for what, count in manifest.irregular.items())
        manifest.notices.append(Notice("irregular_rows", f"In the input, {listed}."))
    return manifest


def _of_series(found: Imported, name: str, profile: Profile, load: Source | None) -> Recording:
    limit = profile.gates.max_leak
    if limit and (limit.per == "hour") != found.clocked:
        has, per = ("times", "hour") if found.clocked else ("no times", "job")
        raise UsageError(f"{name} has {has} and so a rate per {per}: give --max-leak per {per}.")
    found = found if load is None else with_load(found, load, profile.series)
    manifest = _manifest(name, "series" if found.clocked else "counted", profile, found.counts)
    manifest.read_as = found.read_as
    manifest.falls = profile.series.falls or ("collections" if found.one_process else None)
    tables = empty_table("samples"), empty_table("processes")
    return Recording(Path(), manifest, *tables, series=tuple(found.series))


def _read(source: Source, profile: Profile, load: Source | None) -> Imported | list[Table]:
    """A memory series, or the tables of a job log."""
    # The load's own file is the one that has its column.
    options = (
        profile.series if load is None else profile.series.model_copy(update={"load_column": None})
    )
    if isinstance(source, pd.DataFrame):
        tables = [from_frame(source)]
    else:
        data, older = read_bytes(source), source.with_name(f"{source.name}.1")
        if prometheus.is_reply(data):
            return prometheus.read_reply(data, str(source), options)
        if profilers.MPROF_START.match(data):
            return profilers.read_mprof(data, source)
        # That is where the recorder moves a full file.
        tables = [read_table(older)] if older.is_file() and older.stat().st_size else []
        if data or not tables:
            tables.append(parse_table(profilers.with_plain_header(data), source))
    names = set(map(key, tables[-1].frame.columns))
    if names & joblog.MARKS and not options.memory:
        return tables
    return (profilers.read_psrecord if "memreal" in names else read_series)(tables[-1], options)


def read_source(source: Source, profile: Profile, load: Source | None) -> Recording:
    found, path = _read(source, profile, load), source if isinstance(source, Path) else Path()
    name = path.name or "DataFrame"
    if isinstance(found, Imported):
        return _of_series(found, name, profile, load)
    if load is not None:
        raise UsageError("--load is for a memory series. A job log shows its own load.")
    attempts, counts = joblog.read_attempts(found)
    manifest = _manifest(name, "log", profile, counts)
    return Recording(path, manifest, empty_table("samples"), empty_table("processes"), attempts)


def read_prometheus(profile: Profile, load: Source | None) -> Recording:
    url, query = profile.target.prometheus, profile.target.query
    assert url and query
    return _of_series(prometheus.fetch(url, query, profile.series), query, profile, load)
