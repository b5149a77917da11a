"""Finds a text table's delimiter, and its header under any title rows."""

import csv
import re
import statistics
from typing import NamedTuple

from leakcheck.model.errors import UsageError
from leakcheck.model.units import SIZE_SPELLINGS, TIME_SPELLINGS

HEAD_BYTES, HEAD_LINES = 2**21, 80  # where the header has to be
DELIMITERS = "\t;|, "  # in order of precedence: the last two occur inside cells
UNITS = {"", "-", "%", *SIZE_SPELLINGS, *TIME_SPELLINGS}  # in a row under the header
NUMERIC = re.compile(r"\s*(?:[+-]?\.?\d|[A-Za-z]{3,9}\.?,? \d)")  # numbers and dates start so


class Layout(NamedTuple):
    delimiter: str  # a space stands for any run of them
    names: list[str]
    lines_before: int
    bytes_before: int


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.removeprefix("#").split()
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    except csv.Error:
        return []


def _delimiter(lines: list[str]) -> str:
    filled = [line for line in lines if line.strip()]
    for delimiter in DELIMITERS:
        widths = [len(_cells(line, delimiter)) for line in filled]
        usual = statistics.mode(widths[len(widths) // 3 :])
        # In a single column, "Memory (MiB)" over "980 MiB" is no table of two.
        if usual > 1 and (
            delimiter != " " or all(map(NUMERIC.match, filled[-1].split()[-2:])) or usual > 2
        ):
            return delimiter
    return ";"


def find_layout(data: bytes, source: str) -> Layout:
    """The header is the line above the data that has most words where the data has numbers."""
    raw = data[:HEAD_BYTES].splitlines(keepends=True)[:HEAD_LINES]
    lines = [line.decode(errors="replace") for line in raw]
    if not any(line.strip() for line in lines):
        raise UsageError(f"{source} is empty.")
    if any("\0" in line for line in lines):
        raise UsageError(f"{source} is not CSV or JSON Lines in UTF-8, nor Parquet.")
    delimiter = _delimiter(lines)
    rows = {n: cells for n, line in enumerate(lines) if any(cells := _cells(line, delimiter))}
    if not rows:
        raise UsageError(f"{source} is empty.")
    late = list(rows.values())[len(rows) // 3 :]
    width = statistics.mode(map(len, late))
    numeric = {n for row in late for n, cell in enumerate(row) if NUMERIC.match(cell)}
    header, most = None, 0
    for number, cells in rows.items():
        filled = [cells[n] for n in numeric if n < len(cells) and cells[n]] if numeric else cells
        words = sum(not NUMERIC.match(cell) for cell in filled)
        enough = len(filled) - words >= min(2, len(numeric))
        if numeric and len(cells) == width and enough and NUMERIC.match(filled[0]):
            break
        if header is not None and all(cell.strip("()[]").lower() in UNITS for cell in cells):
            units = [f" ({cell})" * (cell not in ("", "-", "s")) for cell in cells]
            rows[number] = [name + unit for name, unit in zip(rows[header], units, strict=False)]
            header = number
        elif words >= max(1, most) and (numeric or header is None):
            header, most = number, words
    if header is None:
        return Layout(delimiter, [f"column {n + 1}" for n in range(width)], 0, 0)
    return Layout(delimiter, rows[header], header + 1, sum(map(len, raw[: header + 1])))
