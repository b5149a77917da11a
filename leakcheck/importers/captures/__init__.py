"""What monitoring commands print, alone or in a shell loop, as a table of known columns."""

import re
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from leakcheck.importers.captures import containers, jvm, processes
from leakcheck.importers.captures.lines import Format, Line, stamped_lines
from leakcheck.importers.table import Table, are_few
from leakcheck.model.errors import UsageError

HEAD_BYTES = 2**16
FORMATS: tuple[type[Format], ...] = (
    jvm.GcLog,
    jvm.Jstat,
    processes.Pidstat,
    processes.Top,
    processes.Ps,
    processes.Status,
    processes.Free,
    containers.Kubectl,
    containers.Docker,
    processes.Bare,
)
ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B)")  # docker stats clears the screen


def _lines(data: bytes) -> list[str]:
    return ESCAPE.sub("", data.decode(errors="replace")).splitlines()


def _with_one_clock(frame: pd.DataFrame) -> pd.DataFrame:
    """The finer of the tool's own clock and the loop's dates. One date at the top is neither."""
    own, stamps = (frame.pop(name) if name in frame else pd.Series() for name in ("time", "stamp"))
    best = own if own.nunique() > stamps.nunique() else stamps
    if best.nunique() < 2:
        return frame
    return frame.drop(columns="elapsed", errors="ignore").assign(time=best)[best.notna()]


def _read(tool: Format, lines: Iterable[Line], source: str) -> Table:
    rows, strays = [], []
    for line in lines:
        try:
            if row := tool.read(line):
                rows.append(row | {"stamp": line.stamp})
        except ValueError, LookupError:
            strays.append(line)
    if not are_few(len(strays), len(rows)):
        raise UsageError(
            f"{source}, line {strays[0].number}: {strays[0].text[:40]!r} is neither a date nor a"
            f" reading of {tool.name}. {len(strays):,} lines are not, which is too many to skip."
        )
    if not rows:
        raise UsageError(f"{source} holds no reading of memory from {tool.name}.")
    frame = _with_one_clock(tool.finish(pd.DataFrame(rows))).dropna(axis="columns", how="all")
    return Table(frame, source, strays=len(strays))


def read_capture(data: bytes, source: str) -> tuple[Table, str] | None:
    """The table and its tool's name. None where no known tool wrote it."""
    head = list(stamped_lines(_lines(data[:HEAD_BYTES])))
    for kind in FORMATS if head else ():
        if kind.recognises(head):
            end = data.rfind(b"\n") + 1  # a last line with no end may have lost digits
            table = _read(kind(), stamped_lines(_lines(data[:end])), source)
            return replace(table, torn=bool(data[end:].strip())), kind.name
    return None
