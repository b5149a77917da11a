"""The queues' own fields, and the user's, under the job log's names."""

import json
from collections.abc import Sized
from dataclasses import replace

import pandas as pd

from leakcheck.importers.cells import Cells
from leakcheck.importers.columns import Columns
from leakcheck.importers.table import Table, key
from leakcheck.model.errors import UsageError, suggest
from leakcheck.profile.schema import SeriesOptions

# Each field, and what RQ, Celery's result table and others call it.
FIELDS = {
    "id": "jobid taskid uuid key",
    "enqueuedAt": "queuedat datecreated",
    "startedAt": "datestarted",
    "finishedAt": "endedat completedat datedone",
    "worker": "workername",
    "profile": "funcname taskname origin queue",
    "status": "state",
    "error": "exception excinfo failedreason errormessage traceback",
    **dict.fromkeys(("process", "priority", "attempt", "code", "step"), ""),
    **{f"{what}{when}": "" for what in ("rss", "cpu") for when in ("Start", "End")},
}
MARKS = {"enqueuedat", "startedat", "finishedat", "processedon", "finishedon", "datestarted"}
CELERY_ENDS = {
    "succeeded": "success",
    "failed": "failed",
    "retried": "failed",
    "rejected": "failed",
    "revoked": "cancelled",
}


def _is_celerys(names: set[str]) -> bool:
    return "uuid" in names and ({"state", "started"} <= names or {"type", "timestamp"} <= names)


def is_job_log(table: Table, options: SeriesOptions) -> bool:
    names = set(map(key, table.frame.columns))
    return not options.memory and bool(options.field or names & MARKS or _is_celerys(names))


def _length(cell: object) -> int:
    try:
        return len(json.loads(cell) if isinstance(cell, str) else cell)  # type: ignore[arg-type]
    except TypeError, ValueError, RecursionError:
        return int(isinstance(cell, Sized))


def _bullmq(cells: Cells) -> dict[str, object]:
    """A job keeps only its last attempt's times, and its last error even once it succeeds."""
    made = cells.numbers("attemptsmade").fillna(cells.numbers("atm")).fillna(1)
    begun = cells.numbers("attemptsstarted").fillna(cells.numbers("ats"))
    traces = cells.raw("stacktrace").map(_length)
    kept = cells.numbers("optsstacktracelimit").fillna(made).clip(upper=made)
    reason, finished = cells.text("failedreason"), cells.raw("finishedon").notna()
    # Each failed attempt leaves a trace, except one that stalled.
    failed = reason.notna() & ((traces >= kept) | (made <= 1) | reason.str.contains("stalled"))
    retrying = ~finished & reason.notna() & (made >= begun.fillna(made))
    delay = cells.numbers("optsdelay").fillna(0) / 1000
    enqueued = cells.times("timestamp") + delay
    status = pd.Series("waiting", made.index).mask(finished, "success")
    return {
        "profile": cells.raw("name"),
        "worker": cells.raw("processedby"),
        "attempt": (begun.fillna(made) + retrying).clip(lower=1),
        "enqueuedAt": enqueued,
        "startedAt": cells.times("processedon").mask(retrying),
        "finishedAt": cells.times("finishedon"),
        "status": cells.text("state").fillna(status.mask(finished & failed, "failed")),
        "error": reason.where(finished & failed),
    }


def _celery_tasks(cells: Cells) -> dict[str, object]:
    """As Flower and `celery.events.state` keep them: the last attempt of each."""
    started = cells.times("started")
    ended = pd.concat(map(cells.times, CELERY_ENDS), axis="columns").max(axis="columns")
    enqueued = cells.times("sent").fillna(cells.times("received"))
    return {
        "profile": cells.raw("name"),
        "worker": cells.raw("worker").fillna(cells.raw("hostname")),
        "attempt": cells.numbers("retries").fillna(0) + 1,
        "enqueuedAt": pd.concat([enqueued, cells.times("eta")], axis="columns").max(axis="columns"),
        "startedAt": started,
        "finishedAt": ended.where(ended >= started),
    }


def _celery_events(cells: Cells) -> pd.DataFrame:
    """A row for each attempt, from a row for each event."""
    fields = ("uuid", "name", "hostname", "pid", "exception")
    events = pd.DataFrame({name: cells.raw(name) for name in fields}).assign(
        kind=cells.text("type").str.removeprefix("task-"),
        at=cells.times("timestamp"),
        eta=cells.times("eta"),
    )
    events = events.dropna(subset="uuid").sort_values("at", kind="stable")
    starts, ends = events["kind"].isin(["started"]), events["kind"].isin(CELERY_ENDS)
    arrives = events["kind"].isin(["sent", "received"])
    attempt = (starts.groupby(events["uuid"]).cumsum() + arrives).clip(lower=1).rename("attempt")
    columns = {
        "profile": events.groupby("uuid")["name"].transform("first"),
        "enqueuedAt": events[["at", "eta"]].max(axis="columns").where(arrives),
        "startedAt": events["at"].where(starts),
        "finishedAt": events["at"].where(ends),
        "worker": events["hostname"].where(starts),
        "status": events["kind"].map(CELERY_ENDS),
        "error": events["exception"],
    }
    rows = pd.DataFrame(columns).groupby([events["uuid"].rename("id"), attempt]).first()
    return rows.assign(finishedAt=rows["finishedAt"].where(rows["startedAt"].notna())).reset_index()


def _replacing(frame: pd.DataFrame, columns: dict[str, object]) -> pd.DataFrame:
    names = set(map(key, columns))
    return frame.loc[:, [key(name) not in names for name in frame]].assign(**columns)  # type: ignore[arg-type]


def _given(cells: Cells, fields: dict[str, str]) -> dict[str, object]:
    """A field that is given no column is absent, whatever the log seems to have."""
    known = {key(name): name for name in FIELDS} | {"rss": "rssEnd", "memory": "rssEnd"}
    found: dict[str, object] = {}
    for field, column in fields.items():
        if key(field) not in known:
            raise UsageError(
                f"--field: {field!r} is none of {', '.join(FIELDS)}.{suggest(field, FIELDS)}"
            )
        name = known[key(field)]
        if not name.startswith("rss"):  # whose column's own name has its unit
            position = Columns(cells).named([column], "--field")[0] if column else "no such name"
            found[name] = cells.raw(position)
    return found


def in_own_terms(table: Table, options: SeriesOptions) -> Table:
    cells = Cells(table)
    frame, names = cells.frame, set(cells.names)
    if _is_celerys(names) and "state" not in names:
        return replace(table, frame=_celery_events(cells), text=None)
    if _is_celerys(names):
        frame = _replacing(frame, _celery_tasks(cells))
    elif names & {"processedon", "finishedon"}:
        frame = _replacing(frame, _bullmq(cells))
    frame = _replacing(frame, _given(cells, options.field))
    present = set(map(key, frame.columns))
    for field, others in FIELDS.items():
        other = next((name for name in others.split() if name in names), None)
        if other and key(field) not in present:
            frame = frame.assign(**{field: cells.raw(other)})
    return replace(table, frame=frame)
