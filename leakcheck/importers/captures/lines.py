"""A capture's lines, each with the date that a shell loop printed last."""

import re
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import pandas as pd

from leakcheck.model.units import GIB, KIB, MIB, SIZE_SPELLINGS, SIZES, TIB

MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T_ ]"
DATE += rf"|(?:{MONTH} +\d\d?|\d\d? {MONTH}),? +(?:\d{{4}},? +)?"
# `date` in its usual forms. Its weekday is of no use, and its zone's letters are ambiguous.
MOMENT = (
    rf"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?"
    rf"(?P<moment>(?:{DATE})?\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:\s[AP]M)?(?:Z| ?[+-]\d\d:?\d\d)?"
    r"|1\d{9}(?:\.\d+|\d{3})?)"
    rf"(?: (?:[A-Z]{{1,4}}T|UTC|MSK|[+-]\d\d)\b)?(?P<year> 20\d\d(?![\d.]))?"
)
STAMP = re.compile(
    rf"[-=#*\[\s]*(?:(?i:time|date|timestamp): *)?{MOMENT}"
    r"(?:[-=#*\]:\s]*$|(?:[\]:,;|]+| [-=#*]+)?\s+|[,;|])"
)
RULE = re.compile(r"[-=#*_\s]*")
SIZE = re.compile(r"(\d+(?:[.,]\d+)?)\s?([A-Za-z]*)")
LETTERS = {"k": KIB, "m": MIB, "g": GIB, "t": TIB}

Row = dict[str, object]


class Line(NamedTuple):
    number: int
    text: str
    stamp: str | None
    inline: bool  # the stamp was at the start of this very line


def stamped_lines(lines: Iterable[str]) -> Iterator[Line]:
    stamp = None
    for number, text in enumerate(lines, 1):
        if found := STAMP.match(text):
            moment, rest = found["moment"].replace("_", " "), text[found.end() :]
            # Beside a dated time, four digits are a process id.
            if year := found["year"] or "":
                needs_a_year = moment[0].isalpha() and not re.search(r"\d{4}", moment)
                year, rest = (year, rest) if needs_a_year else ("", f"{year} {rest}")
            stamp, text = moment + year, rest
        if not RULE.fullmatch(text):
            yield Line(number, text.strip(), stamp, bool(found))


def size(text: str, bare: float = KIB) -> float:
    """Bytes. A single letter is a power of 1024, as in procps and sysstat."""
    if not (found := SIZE.fullmatch(text)):
        raise ValueError(text)
    unit = found[2].lower()
    scale = LETTERS.get(unit) or (SIZES[SIZE_SPELLINGS[unit]] if unit else bare)
    return number(found[1]) * scale


def number(text: str) -> float:
    return float(text.rstrip("%").replace(",", "."))


class Format:
    """One tool's output. It is read line by line, and may remember its header."""

    name: ClassVar[str]

    @classmethod
    def recognises(cls, head: list[Line]) -> bool:
        raise NotImplementedError

    def read(self, line: Line) -> Row | None:
        """None for a line of the tool's that is no reading; raises for one that is not its."""
        raise NotImplementedError

    def finish(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame


class Aligned(Format):
    """Columns under a header. One of them, such as the command, may have spaces in it."""

    usual_header: ClassVar[str] = ""
    usual_row: ClassVar[re.Pattern[str] | None] = None  # for when grep has dropped the header
    summary: ClassVar[re.Pattern[str]] = re.compile("(?!)")

    def __init__(self) -> None:
        self.names, self.headers = self.usual_header.split(), 0

    @classmethod
    def is_header(cls, words: list[str]) -> bool:
        raise NotImplementedError

    def row(self, cells: dict[str, str], line: Line) -> Row | None:
        raise NotImplementedError

    @classmethod
    def recognises(cls, head: list[Line]) -> bool:
        usual = sum(bool(cls.usual_row and cls.usual_row.match(line.text)) for line in head)
        return usual > len(head) / 2 or any(cls.is_header(line.text.split()) for line in head)

    def read(self, line: Line) -> Row | None:
        words = line.text.split()
        if self.is_header(words):
            self.names, self.headers = words, self.headers + 1
            return None
        if self.summary.match(line.text):
            return None
        if (extra := len(words) - len(self.names)) > 0:
            wide = (n for n, name in enumerate(self.names) if name.upper() in ("COMMAND", "CMD"))
            at = next(wide, self.names.index("STARTED") if "STARTED" in self.names else None)
            if at is None:
                raise ValueError(line.text)
            del words[at + 1 : at + 1 + extra]  # arguments, which may also hold secrets
        return self.row(dict(zip(self.names, words, strict=True)), line)
