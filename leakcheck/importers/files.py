"""A file's bytes, and the table in them."""

import codecs
import gzip
import io
import itertools
import zlib
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from leakcheck.importers import json_rows, workbooks
from leakcheck.importers.delimited import BLOCK_BYTES, read_delimited
from leakcheck.importers.table import Table, from_frame, squeezed
from leakcheck.model.errors import UsageError
from leakcheck.model.units import GIB, format_size

MAX_BYTES = 4 * GIB
PARQUET = b"PAR1"


def _unzipped(path: Path) -> bytes:
    if path.stat().st_size <= MAX_BYTES:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            blocks = iter(lambda: file.read(BLOCK_BYTES), b"")
            data = b"".join(itertools.islice(blocks, MAX_BYTES // BLOCK_BYTES))
            if not file.read(1):
                return data
    raise UsageError(f"{path} holds more than the limit of {format_size(MAX_BYTES)}.")


def read_bytes(path: Path, sheet: str | None = None) -> bytes:
    """Unzipped, and with text in UTF-8. Grafana's export for Excel is UTF-16."""
    try:
        data = _unzipped(path).removeprefix(codecs.BOM_UTF8)
        data = data.decode("utf-16").encode() if data.startswith(codecs.BOM_UTF16_LE) else data
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        why = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {why}.") from None
    if data.startswith(workbooks.ZIP):
        return workbooks.sheet_as_csv(data, str(path), sheet)
    return data if b"\n" in data or data.startswith(PARQUET) else data.replace(b"\r", b"\n")


def parse_table(data: bytes, path: Path, sheet: str | None = None) -> Table:
    if data.startswith(PARQUET):
        try:
            return from_frame(pd.read_parquet(io.BytesIO(data)), str(path))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise UsageError(f"{path} is not whole Parquet: {error}") from None
    is_json = squeezed(data[:200]).startswith((b"{", b"[{"))
    if is_json and json_rows.is_document(data):
        return json_rows.read_document(data, str(path))
    # A program may print a banner before its first record.
    lines = [line.lstrip() for line in data[: json_rows.HEAD_BYTES].split(b"\n", 20)]
    is_json |= sum(line.startswith(b'{"') for line in lines) > len(lines) / 2
    table = (json_rows.read_lines if is_json else read_delimited)(data, str(path))
    return replace(table, text=lambda: read_bytes(path, sheet))


def read_table(path: Path) -> Table:
    return parse_table(read_bytes(path), path)
