"""A file's rows and columns, which can say where each row came from."""

import io
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

STRAY_SHARE = 0.05  # more odd lines than this are not strays: the file has been misunderstood
A_FEW, AMONG = 3, 10  # and a short file may have so many, once it has so many rows


def key(name: object) -> str:
    """`startedAt`, `started_at` and `Started At` are one name."""
    return re.sub(r"[^a-z0-9]", "", str(name).lower())


def are_few(strays: int, rows: int) -> bool:
    return strays <= max(STRAY_SHARE * rows, A_FEW * (rows >= AMONG))


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    source: str
    text: Callable[[], bytes] | None = None  # reads it again, where each row is a line
    lines_before: int = 0
    torn: int = 0
    delimiter: str = ""
    strays: int = 0
    unread: frozenset[bytes] = frozenset()  # the words of the lines that became no row

    @property
    def skipped(self) -> dict[str, int]:
        return {"torn last lines, left out": self.torn, "stray lines, skipped": self.strays}

    def place(self, row: int) -> str:
        if not self.text:
            return f"{self.source}, row {row}"
        numbered = itertools.islice(enumerate(io.BytesIO(self.text()), 1), self.lines_before, None)
        filled = (n for n, line in numbered if line.strip() and squeezed(line) not in self.unread)
        return f"{self.source}, line {next(itertools.islice(filled, row, None), '?')}"


def squeezed(line: bytes) -> bytes:
    return b"".join(line.split())


def from_frame(frame: pd.DataFrame, source: str = "The DataFrame") -> Table:
    """An index that is more than the rows' numbers is a column."""
    index = frame.index
    telling = any(index.names) or isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    repeated = bool(set(index.names) & set(frame.columns))
    return Table(frame.reset_index(drop=repeated or not telling), source)
