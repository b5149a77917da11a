"""A workbook's sheet as CSV, so that titles, units and totals are dealt with in one place."""

import csv
import datetime
import io
import zipfile

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from leakcheck.importers.columns import listed
from leakcheck.importers.layout import HEAD_LINES
from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.units import GIB, format_size

ZIP = b"PK\x03\x04"
MAX_BYTES = GIB  # of XML, which is some ten million cells


def _text(cell: object) -> object:
    if isinstance(cell, datetime.timedelta):
        return pd.Timedelta(cell)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _has_numbers(sheet: CalamineSheet) -> bool:
    """A sheet of notes has none."""
    rows = sheet.to_python(nrows=HEAD_LINES)
    return any(cell != "" and not isinstance(cell, str) for row in rows for cell in row)


def sheet_as_csv(data: bytes, source: str, wanted: str | None) -> bytes:
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).filelist) > MAX_BYTES:
            raise UsageError(f"{source} holds more than the limit of {format_size(MAX_BYTES)}.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if wanted and wanted not in (names := book.sheet_names):
            raise UsageError(f"--sheet: {source} has {listed(names)}.{suggest(wanted, names)}")
        chosen = [wanted] if wanted else book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen)
        filled = [sheet for sheet in sheets if sheet.height]
        filled = [sheet for sheet in filled if _has_numbers(sheet)] or filled
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise UsageError(f"{source} is not a whole workbook: {error}") from None
    if len(filled) > 1:
        names = [sheet.name for sheet in filled]
        raise UsageError(f"{source} has the sheets {listed(names)}. Name one with --sheet.")
    text = io.StringIO()
    for sheet in filled:
        csv.writer(text).writerows(map(_text, row) for row in sheet.to_python())
    return text.getvalue().encode()
