"""A job log, from any program, as one tidy row for each attempt."""

from collections import Counter

import numpy as np
import pandas as pd

from leakcheck.importers import timeline
from leakcheck.importers.cells import Cells
from leakcheck.importers.jobs import outcomes
from leakcheck.importers.jobs.dialects import in_own_terms
from leakcheck.importers.jobs.snapshots import snapshots
from leakcheck.importers.table import Table
from leakcheck.model.errors import UsageError, suggest
from leakcheck.profile import Profile

TIMES = ("enqueued", "started", "finished")


def _times(cells: Cells, name: str, zone: str | None) -> pd.Series[float]:
    seconds = cells.times(name)
    if zone and seconds.notna().any() and cells.as_numbers(name).isna().all():
        local = timeline.from_local(np.asarray(seconds), zone, cells.source)
        return seconds if cells.has_zones(name) else pd.Series(local, seconds.index)
    return seconds


def _rows(cells: Cells, profile: Profile, from_spreadsheet: bool) -> pd.DataFrame:
    for name in ("id", *(f"{time}At" for time in TIMES)):
        # A field that no row has yet may be absent from JSON, but not misspelt.
        near = suggest(
            name, (str(c) for c in cells.frame.columns if not str(c).lower().startswith(TIMES))
        )
        begun = (
            name != "id" and not near and "enqueuedat" in cells.names and "attempt" in cells.names
        )
        if name.lower() not in cells.names and name != "enqueuedAt" and not begun:
            raise UsageError(
                f"{cells.source} has no {name!r} field, as a job log does.{near} Name its column"
                f" with --field {name}=COLUMN, or that of a memory series with --memory."
            )
    ids = cells.raw("id")
    cells.require(ids.isna(), "id", "is missing")
    if from_spreadsheet:
        cells.require(ids[-1:].astype(str).str.lower() == "total", "id", "is a row of totals")
    times = {time: _times(cells, f"{time}at", profile.series.zone) for time in TIMES}
    enqueued, started, finished = times.values()
    closed = cells.times("closedat")
    status = outcomes.statuses(cells, profile.series.status)
    left_out = status.isin(["cancelled", "scheduled"])
    unseen = enqueued.isna() & started.isna() & closed.isna() & ~left_out
    cells.require(unseen, "enqueuedat", "is missing")
    finished = finished.mask(left_out)
    cells.require(finished.notna() & started.isna(), "startedat", "is missing, though it finished")
    cells.require(finished < started, "finishedat", "is before the start")
    cells.counts["starts before their enqueueing, taken as no wait"] += int(
        (started < enqueued).sum()
    )
    error, code = outcomes.errors(cells, profile)
    if not {"status", "error"} & cells.names.keys():
        cells.counts["attempts with no status field, taken as successes"] += finished.count()
    failed = (status == "failed") | (
        status.isna() & error.notna() & (finished.notna() | closed.notna())
    )
    classes = error.fillna("unknown").where(failed)
    if "dropped" in cells.names:
        cells.counts["rows that the recorder could not write"] += int(
            cells.numbers("dropped").sum()
        )
    return pd.DataFrame(
        {
            "id": ids.astype("string") if ids.dtype == object else ids,
            "attempt": cells.numbers("attempt").fillna(1).astype("int32"),
            **times,
            "enqueued": enqueued.where(enqueued <= started, started).fillna(enqueued),
            **{name: cells.words(name) for name in ("worker", "process", "profile", "priority")},
            "failed": failed,
            "closed": closed,
            "cancelled": status == "cancelled",
            "scheduled": status == "scheduled",
            "error": classes,
            "code": code,
            **{name: cells.words(name) for name in ("step", "trace")},
            **snapshots(cells, profile.series),
        },
        copy=False,
    )


def _one_row_each(rows: pd.DataFrame, counts: Counter[str]) -> pd.DataFrame:
    """A waiting or running row gives way to a later one of the same attempt."""
    latest = rows["finished"].fillna(rows["started"]).fillna(rows["enqueued"])
    counts["rows out of order"] = min(
        int((order.dropna().diff() < 0).sum())
        for order in (latest, rows["started"], rows["enqueued"])
    )
    keys = pd.DataFrame(
        {
            "id": pd.factorize(rows["id"])[0],
            **{name: rows[name] for name in ("attempt", *TIMES, "failed", "profile")},
        }
    )
    keys = keys[keys.duplicated("id", keep=False)]
    named = keys[keys["profile"].notna() & (keys["profile"] != "default")]
    if named.drop_duplicates(["id", "attempt", "profile"]).duplicated(["id", "attempt"]).any():
        # Each profile counts its own ids.
        keys = keys.assign(id=keys.groupby(["id", "profile"], observed=True, dropna=False).ngroup())
    # In a log without attempt numbers, a row that waits after a failure is its retry.
    failed_at = keys["finished"].where(keys["failed"]).groupby([keys["id"], keys["attempt"]])
    keys = keys[~(keys["started"].isna() & (keys["enqueued"] >= failed_at.transform("max")))]
    twice = keys.duplicated(["id", "attempt", "started", "finished"])
    keys = keys[~twice].sort_values(["finished", "started"])
    superseded = keys.duplicated(["id", "attempt", "started"]) | (
        keys["started"].isna() & keys.duplicated(["id", "attempt"])
    )
    counts["duplicate rows, counted once"] = int(twice.sum())
    counts["repeats of an id and attempt at another time, kept"] = int(
        keys[~superseded].duplicated(["id", "attempt"]).sum()
    )
    rows = rows.drop(index=twice.index[twice].append(superseded.index[superseded])).reset_index(
        drop=True
    )
    return rows


def _closed_from_outside(rows: pd.DataFrame, closings: pd.DataFrame) -> pd.DataFrame:
    """A row with `closedAt` ends the attempt of that id which was open at the time."""
    still_open = rows[rows["finished"].isna()].reset_index(names="row")
    pairs = still_open[["row", "id", "enqueued", "started"]].merge(
        closings[["id", "closed", "failed", "error", "code"]], on="id"
    )
    # A failure ends only what had started, so a task's next delivery is left waiting.
    since = pairs["started"].where(pairs["failed"], pairs["started"].fillna(pairs["enqueued"]))
    ends = pairs[since <= pairs["closed"]].sort_values("closed").drop_duplicates("row")
    ends = ends.set_index("row").reindex(rows.index)
    killed, ended = ends["failed"].eq(True), ends["closed"].notna()
    return rows.assign(
        finished=rows["finished"].mask(killed, ends["closed"]),
        failed=rows["failed"] | killed,
        cancelled=rows["cancelled"] | (ended & ~killed),
        **{
            name: rows[name].astype(object).mask(killed, ends[name]).astype("category")
            for name in ("error", "code")
        },
    )


def read_attempts(tables: list[Table], profile: Profile) -> tuple[pd.DataFrame, Counter[str]]:
    """Also gives the count of each kind of odd row."""
    counts: Counter[str] = Counter()
    parts = []
    for table in tables:
        if table.frame.dropna(how="all").empty:
            raise UsageError(f"{table.source} holds no whole row.")
        cells = Cells(in_own_terms(table, profile.series))
        parts.append(_rows(cells, profile, bool(table.delimiter)))
        counts += cells.counts + Counter(table.skipped)
    rows = pd.concat(parts, ignore_index=True)
    if scheduled := int((later := rows.pop("scheduled")).sum()):
        counts["attempts that are not yet due, left out"] = scheduled
        rows = rows[~later]
    closings = rows[rows["closed"].notna()]
    rows = _one_row_each(rows.drop(index=closings.index) if len(closings) else rows, counts)
    rows = _closed_from_outside(rows, closings) if len(closings) else rows
    if cancelled := int(rows["cancelled"].sum()):
        counts["cancelled attempts, left out"] = cancelled
        rows = rows[~rows["cancelled"]].reset_index(drop=True)
    if rows.empty:
        raise UsageError(f"{tables[-1].source} holds no attempt that was not cancelled.")
    counts["attempts still running"] = int(
        (rows["started"].notna() & rows["finished"].isna()).sum()
    )
    counts["attempts that never started"] = int(rows["started"].isna().sum())
    return rows.drop(columns=["closed", "cancelled"]), counts
