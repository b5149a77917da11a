"""A run's tables, as append-only Arrow streams."""

import contextlib
import typing
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pyarrow as pa

from leakcheck.model.records import Checkpoint, ProcessRow, Reading, TracePoint, Work

ARROW_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), bool: pa.bool_()}
BLANKS = {arrow: plain() for plain, arrow in ARROW_TYPES.items()}


def _schema(*records: type) -> pa.Schema:
    return pa.schema(
        (column.name, ARROW_TYPES[typing.cast(type, column.type)])
        for record in records
        for column in fields(record)
    )


SCHEMAS = {
    "samples": _schema(Checkpoint, Reading, Work),
    "processes": _schema(ProcessRow, Reading),
    "trace": _schema(TracePoint),
    # Differences compress several times better than three clock readings would.
    "jobs": pa.schema(
        [(name, pa.int64()) for name in ("enqueued_ns", "wait_ns", "run_ns")]
        + [(name, pa.int16()) for name in ("worker", "outcome")]
    ),
}


def as_frame(name: str, batches: list[pa.RecordBatch]) -> pd.DataFrame:
    """A column that an older run lacks is blank."""
    table = pa.Table.from_batches(batches) if batches else SCHEMAS[name].empty_table()
    frame: pd.DataFrame = table.to_pandas(use_threads=False)
    missing = {each.name: BLANKS[each.type] for each in SCHEMAS[name] if each.name not in frame}
    return frame.assign(**missing) if missing else frame


def read_table(folder: Path, name: str) -> pd.DataFrame:
    batches = []
    # A killed run ends in a torn batch; everything before it is whole.
    with (
        contextlib.suppress(pa.ArrowInvalid, OSError),
        pa.OSFile(str(folder / f"{name}.arrows")) as file,
    ):
        for batch in pa.ipc.open_stream(file):
            batches.append(batch)
    return as_frame(name, batches)
