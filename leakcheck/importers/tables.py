"""Reads JSON Lines, CSV and Parquet into columns, and can say which line a row came from."""

import codecs
import gzip
import io
import itertools
import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json

from leakcheck.importers.layout import find_layout
from leakcheck.model.errors import UsageError
from leakcheck.model.units import GIB, format_size

MAX_BYTES = 4 * GIB
PARQUET = b"PAR1"
BLOCK_BYTES = 2**24
HEAD_BYTES = 2**20  # where the first object of JSON Lines has to end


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
    delimiter: str = ""

    def place(self, row: int) -> str:
        if not self.path:
            return f"{self.source}, row {row}"
        with io.BytesIO(read_bytes(self.path)) as file:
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


def _json_array(data: bytes, path: Path) -> Table:
    try:
        return Table(pd.json_normalize(json.loads(data)), str(path))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a JSON array of objects: {error}") from None


def _csv(data: bytes, path: Path) -> Table:
    delimiter, names, skipped, start = find_layout(data, str(path))
    body = data[start:]
    if delimiter == " ":
        body, delimiter = b"\n".join(b"\t".join(row.split()) for row in body.split(b"\n")), "\t"
    if not body.isascii():
        try:
            body.decode()
        except UnicodeDecodeError as error:
            line = skipped + 1 + body.count(b"\n", 0, error.start)
            raise UsageError(f"{path}, line {line}: not UTF-8. Save it as CSV UTF-8.") from None
    last = body[body.rfind(b"\n") + 1 :]
    torn = bool(last.strip()) and last.count(delimiter.encode()) < len(names) - 1
    numbered = [str(number) for number in range(len(names))]
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(memoryview(body)[: len(body) - torn * len(last)] or b"\n"),
            pa.csv.ReadOptions(column_names=numbered, use_threads=False, block_size=BLOCK_BYTES),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(" ,;\t") else "skip",
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(numbered, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        message = re.sub(r"Row #(\d+)", lambda row: f"line {int(row[1]) + skipped}", str(error))
        raise UsageError(f"{path}: {message}. Every line has to be a whole row.") from None
    frame = table.to_pandas().set_axis(names, axis="columns")
    return Table(frame, str(path), path, skipped, torn, delimiter)


def from_frame(frame: pd.DataFrame, source: str = "The DataFrame") -> Table:
    """An index that is more than the rows' numbers is a column."""
    index = frame.index
    telling = any(index.names) or isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    repeated = bool(set(index.names) & set(frame.columns))
    return Table(frame.reset_index(drop=repeated or not telling), source)


def _unzipped(path: Path) -> bytes:
    if path.stat().st_size <= MAX_BYTES:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            blocks = iter(lambda: file.read(BLOCK_BYTES), b"")
            data = b"".join(itertools.islice(blocks, MAX_BYTES // BLOCK_BYTES))
            if not file.read(1):
                return data
    raise UsageError(f"{path} holds more than the limit of {format_size(MAX_BYTES)}.")


def read_bytes(path: Path) -> bytes:
    """Unzipped, and with text in UTF-8. Grafana's export for Excel is UTF-16."""
    try:
        data = _unzipped(path).removeprefix(codecs.BOM_UTF8)
        data = data.decode("utf-16").encode() if data.startswith(codecs.BOM_UTF16_LE) else data
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        why = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {why}.") from None
    return data if b"\n" in data or data.startswith(PARQUET) else data.replace(b"\r", b"\n")


def parse_table(data: bytes, path: Path) -> Table:
    if data.startswith(PARQUET):
        try:
            return from_frame(pd.read_parquet(io.BytesIO(data)), str(path))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise UsageError(f"{path} is not whole Parquet: {error}") from None
    start = b"".join(data[:200].split())
    if start.startswith(b"[{"):
        return _json_array(data, path)
    return _json_lines(data, path) if start.startswith(b"{") else _csv(data, path)


def read_table(path: Path) -> Table:
    return parse_table(read_bytes(path), path)
