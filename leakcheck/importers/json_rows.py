"""JSON Lines and JSON documents as tables, however they are nested."""

import contextlib
import io
import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json

from leakcheck.importers.table import Table, are_few, squeezed
from leakcheck.model.errors import UsageError

HEAD_BYTES = 2**20  # where the first object of JSON Lines has to end
DEEPEST = 8  # lists within lists


def _line_by_line(data: bytes, source: str) -> Table:
    """For what Arrow refuses: a column of mixed types, or a line that is not JSON."""
    rows, strays = [], []
    for number, line in enumerate(io.BytesIO(data), 1):
        try:
            if line.strip():
                if not isinstance(row := json.loads(line), dict):
                    raise ValueError("each line has to be one object")
                rows.append(row)
        except (ValueError, RecursionError) as error:
            strays.append((number, squeezed(line), str(error)))
    if not are_few(len(strays), len(rows)):
        number, _, why = strays[0]
        raise UsageError(f"{source}, line {number}: not JSON Lines in UTF-8: {why}")
    unread = frozenset(line for _, line, _ in strays)
    return Table(pd.json_normalize(rows), source, strays=len(strays), unread=unread)


def read_lines(data: bytes, source: str) -> Table:
    end = data.rfind(b"\n", 0, len(data) - 1) + 1
    try:
        torn = not json.loads(data[end:].strip() or b"1")
    except ValueError, RecursionError:
        torn = True
    whole = memoryview(data)[: end if torn else None]
    try:
        # Text stays text, so that times are parsed in one place.
        first = json.loads(data[:HEAD_BYTES].lstrip().partition(b"\n")[0])
        texts = pa.schema((name, pa.string()) for name, v in first.items() if isinstance(v, str))
        options = pa.json.ParseOptions(explicit_schema=texts)
        table = pa.json.read_json(pa.BufferReader(whole), parse_options=options)
        table.validate(full=True)
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        return Table(table.to_pandas(), source, torn=torn)
    except ValueError, AttributeError, RecursionError:
        return replace(_line_by_line(bytes(whole), source), torn=torn)


def is_document(data: bytes) -> bool:
    """Whether it is one value, and not a value on each line."""
    first, _, rest = data[:HEAD_BYTES].strip().partition(b"\n")
    with contextlib.suppress(ValueError, RecursionError):
        return not (isinstance(json.loads(first), dict) and rest)
    return not rest.startswith(b"{") or first.startswith(b"[")


def _records(value: Any) -> list[Any]:
    """A document may have its records in a list, or under their ids or times."""
    if isinstance(value, list):
        return value
    if len(value) > 1 and all(isinstance(each, dict) for each in value.values()):
        by_column = all(name.isdecimal() for name in next(iter(value.values())))
        if by_column:  # as pandas writes a DataFrame
            return list(pd.DataFrame(value).to_dict("records"))
        return [{"key": name, **each} for name, each in value.items()]
    return [value]


def read_document(data: bytes, source: str) -> Table:
    try:
        decoder, text, values = json.JSONDecoder(), data.decode().strip(), []
        at = 0
        while at < len(text):  # a loop around a command leaves one document after another
            value, at = decoder.raw_decode(text, at)
            values += _records(value)
            while text[at : at + 1].isspace():
                at += 1
        return Table(pd.json_normalize(values), source)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{source} is not JSON that holds objects: {error}") from None


def _first_list(column: pd.Series[Any]) -> list[Any]:
    cells = column.dropna().head(100) if column.dtype == object else ()
    return next((list(c) for c in cells if isinstance(c, list | np.ndarray) and len(c)), [])


def _spread(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    rows = frame.explode(name).dropna(subset=name)
    inner = pd.json_normalize([each if isinstance(each, dict) else {} for each in rows[name]])
    inner = inner.rename(columns=lambda each: f"{name}.{each}" if each in rows else each)
    return pd.concat([rows.drop(columns=name).reset_index(drop=True), inner], axis="columns")


def unnested(table: Table) -> Table:
    """A row for each record in a row's lists, beside the row's own fields."""
    frame = table.frame
    for _ in range(DEEPEST * frame.columns.is_unique):
        lists = {name: found for name in frame if (found := _first_list(frame[name]))}
        records = [str(name) for name, found in lists.items() if isinstance(found[0], dict)]
        if records:
            parts = [_spread(frame.drop(columns=list({*records} - {n})), n) for n in records]
            frame = pd.concat(parts, ignore_index=True)
        elif len(frame) == 1 and len({*map(len, lists.values())}) == 1:  # a list for each column
            frame = frame.explode(list(lists), ignore_index=True).infer_objects()
        else:
            break
    return table if frame is table.frame else replace(table, frame=frame, text=None)
