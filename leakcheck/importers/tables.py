"""Reads JSON Lines and CSV into columns, and can say which line a row came from."""

import csv
import io
import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json

from leakcheck.model.errors import UsageError
from leakcheck.model.units import GIB, format_size

MAX_BYTES = 4 * GIB
BOM = b"\xef\xbb\xbf"
HEAD_BYTES = 64 * 1024  # where the header has to be
DELIMITERS = ",;\t"


def key(name: object) -> str:
    """`startedAt`, `started_at` and `Started At` are one name."""
    return re.sub(r"[^a-z0-9]", "", str(name).lower())


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    source: str
    path: Path | None = None
    lines_before: int = 0
    torn: int = 0
    decimal_comma: bool = False

    def place(self, row: int) -> str:
        if not self.path:
            return f"{self.source}, row {row}"
        with self.path.open("rb") as file:
            numbered = itertools.islice(enumerate(file, 1), self.lines_before, None)
            filled = (number for number, line in numbered if line.strip())
            return f"{self.source}, line {next(itertools.islice(filled, row, None), '?')}"


def _slowly(data: bytes, source: str) -> pd.DataFrame:
    """For what Arrow refuses: a column of mixed types, or a line that is not JSON."""
    rows = []
    for number, line in enumerate(io.BytesIO(data), 1):
        try:
            if line.strip():
                rows.append(row := json.loads(line))
                if not isinstance(row, dict):
                    raise ValueError("each line has to be one object")
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{source}, line {number}: not JSON Lines in UTF-8: {error}") from None
    return pd.json_normalize(rows)


def _json_lines(data: bytes, path: Path) -> Table:
    end = data.rfind(b"\n", 0, len(data) - 1) + 1
    try:
        torn = not json.loads(data[end:].strip() or b"1")
    except ValueError:
        torn = True
    whole = memoryview(data)[: end if torn else None]
    try:
        # Text stays text, so that times are parsed in one place.
        first = json.loads(data[:HEAD_BYTES].lstrip().partition(b"\n")[0])
        texts = pa.schema((name, pa.string()) for name, v in first.items() if isinstance(v, str))
        options = pa.json.ParseOptions(explicit_schema=texts)
        table = pa.json.read_json(pa.BufferReader(whole), parse_options=options)
        table.validate(full=True)
        frame = table.flatten().flatten().to_pandas()
    except ValueError:
        frame = _slowly(bytes(whole), str(path))
    return Table(frame, str(path), path, torn=torn)


def _csv(data: bytes, path: Path, needed: str) -> Table:
    lines = data[:HEAD_BYTES].splitlines(keepends=True)
    for skipped, line in enumerate(lines):  # noqa: B007
        text = line.decode(errors="replace")
        delimiter = max(DELIMITERS, key=text.count)
        names = next(csv.reader([text.replace("\0", "\ufffd")], delimiter=delimiter), [])
        if needed in map(key, names):
            break
    else:
        raise UsageError(f"{path} is not JSON Lines, nor CSV in UTF-8 with an {needed!r} column.")
    body = memoryview(data)[sum(map(len, lines[: skipped + 1])) :]
    last = data[data.rfind(b"\n") + 1 :]
    torn = bool(last.strip()) and last.count(delimiter.encode()) < len(names) - 1
    numbered = [str(number) for number in range(len(names))]
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(body[: len(body) - torn * len(last)] or b"\n"),
            pa.csv.ReadOptions(column_names=numbered, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(numbered, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        message = re.sub(r"Row #(\d+)", lambda row: f"line {int(row[1]) + skipped + 1}", str(error))
        raise UsageError(f"{path}: {message}") from None
    frame = table.to_pandas().set_axis(names, axis="columns")
    return Table(frame, str(path), path, skipped + 1, torn, decimal_comma=delimiter != ",")


def read_table(path: Path, needed: str) -> Table:
    """`needed` is a column that tells a CSV header from the title rows above it."""
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise UsageError(
                f"{path} is {format_size(size)}, over the limit of {format_size(MAX_BYTES)}."
            )
        data = path.read_bytes().removeprefix(BOM)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    return (
        _json_lines(data, path)
        if data[:HEAD_BYTES].lstrip()[:1] == b"{"
        else _csv(data, path, needed)
    )
