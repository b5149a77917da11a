"""CSV and its kin as a table of text."""

import re

import pyarrow as pa
import pyarrow.csv

from leakcheck.importers.layout import NUMERIC, find_layout
from leakcheck.importers.table import Table, are_few, squeezed
from leakcheck.model.errors import UsageError

BLOCK_BYTES = 2**24


def _require_utf8(body: bytes, lines_before: int, source: str) -> None:
    try:
        body.isascii() or body.decode()
    except UnicodeDecodeError as error:
        line = lines_before + 1 + body.count(b"\n", 0, error.start)
        raise UsageError(f"{source}, line {line}: not UTF-8. Save it as CSV UTF-8.") from None


def read_delimited(data: bytes, source: str) -> Table:
    delimiter, names, skipped, start = find_layout(data, source)
    header, body = b"".join(data[:start].splitlines(keepends=True)[-1:]), data[start:]
    # A script that appends to its file writes the header at each start.
    if repeats := data.count(b"\n" + header, start - 1) if header else 0:
        body = data[start - 1 :].replace(b"\n" + header, b"\n\n")[1:]
    if delimiter == " ":
        body, delimiter = b"\n".join(b"\t".join(row.split()) for row in body.split(b"\n")), "\t"
    _require_utf8(body, skipped, source)
    last = body[body.rfind(b"\n") + 1 :]
    torn = bool(last.strip()) and last.count(delimiter.encode()) < len(names) - 1
    numbered, strays = [str(number) for number in range(len(names))], []

    def odd_row(row: pa.csv.InvalidRow) -> str:
        if row.text.strip(" ,;\t"):
            strays.append((row.number, row.text))
        # A reading with a cell too many may be the very one that grew a thousands separator.
        cells = row.text.split(delimiter)
        is_a_reading = row.actual_columns > len(names) and NUMERIC.match(cells[-1])
        return "error" if is_a_reading and NUMERIC.match(cells[0]) else "skip"

    try:
        table = pa.csv.read_csv(
            pa.BufferReader(memoryview(body)[: len(body) - torn * len(last)] or b"\n"),
            pa.csv.ReadOptions(column_names=numbered, use_threads=False, block_size=BLOCK_BYTES),
            pa.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=odd_row
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(numbered, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        message = re.sub(r"Row #(\d+)", lambda row: f"line {int(row[1]) + skipped}", str(error))
        raise UsageError(f"{source}: {message}. Every line has to be a whole row.") from None
    if not are_few(len(strays), len(table)):
        number, text = strays[0]
        raise UsageError(
            f"{source}, line {number + skipped}: {text[:80]!r} is not a row of {len(names)} cells."
            f" {len(strays):,} lines are not, which is too many to skip."
        )
    unread = frozenset(map(squeezed, (header, *(text.encode() for _, text in strays))))
    frame = table.to_pandas().set_axis(names, axis="columns")
    return Table(frame, source, None, skipped, torn, delimiter, len(strays) + repeats, unread)
