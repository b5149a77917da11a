"""jstat and the GC log. Between collections a heap is mostly garbage, so only their ends count."""

import re

import pandas as pd

from leakcheck.importers.captures.lines import Aligned, Format, Line, Row, number, size
from leakcheck.model.units import KIB

HEAP = "heap after collection"
AMOUNT = r"[\d.,]+[BKMG]"
CHANGE = re.compile(rf"{AMOUNT}(?:\(\S+?\))?->({AMOUNT})")
# From JDK 9. Marking's pauses collect nothing, and other lines are of one generation.
UNIFIED = re.compile(
    r"GC\(\d+\) (?:Pause (?:Young|Full|Mixed|Degenerated)|(?:Garbage|Major|Minor) Collection"
    r"|Concurrent cleanup)"
)
JDK_8 = re.compile(r"\[(?:Full )?GC [(p]|\bHeap: (?=\d)")
GENERATION = re.compile(r"\[(?!GC|Full GC)[\w ]+(?: \([\w ]+\))?: \d[^\[\]]*\]")
UPTIME = re.compile(r"\[([\d.,]+)(s|ms)\]|^(\d+[.,]\d+): ")
DATE = re.compile(r"\[(\d{4}-\d\d-\d\dT[^\]]+)\]")


class GcLog(Format):
    name = "the JVM's GC log"
    uptime: float | None = None
    limit: float | None = None

    @classmethod
    def recognises(cls, head: list[Line]) -> bool:
        marks = (r"\]\[gc[\],\s]", r"\[(?:Full )?GC [(p]", UNIFIED.pattern)
        return any(re.search("|".join(marks), line.text) for line in head)

    def read(self, line: Line) -> Row | None:
        """The program's own output may be in between."""
        text = line.text
        if found := UPTIME.search(text):
            self.uptime = number(found[1] or found[3]) / (1000 if found[2] == "ms" else 1)
        if found := re.search(rf"Max Capacity: ({AMOUNT})", text):
            self.limit = size(found[1])
        if not (UNIFIED.search(text) or JDK_8.search(text)):
            return None
        whole = text.rpartition("Heap: ")[2] if "Heap: " in text else GENERATION.sub("", text)
        if not (change := CHANGE.search(whole)):
            return None
        date = DATE.search(text)
        times = {"elapsed": self.uptime, "time": date and date[1]}
        return {f"{HEAP} (bytes)": size(change[1]), "limit_bytes": self.limit, **times}


class Jstat(Aligned):
    name = "jstat"

    @classmethod
    def is_header(cls, words: list[str]) -> bool:
        return "YGC" in words and ("OU" in words or "O" in words)

    def read(self, line: Line) -> Row | None:
        columns = sum(name not in ("LGCC", "GCC") for name in self.names)  # -gccause adds words
        if columns < len(self.names) and not self.is_header(words := line.text.split()):
            line = line._replace(text=" ".join([*words[:columns], "-", "-"]))
        return super().read(line)

    def row(self, cells: dict[str, str], line: Line) -> Row | None:
        def total(*names: str) -> float:
            return sum(number(cells[n]) for n in names if cells.get(n, "-") != "-")

        row: Row = {"collections": total("YGC", "FGC", "CGC"), "eden": total("EU", "E")}
        row |= {"elapsed": total("Timestamp")} if "Timestamp" in cells else {}
        if "OU" not in cells:
            return row | {"old heap (%)": total("O")}
        metaspace = total("MU") * KIB or None
        return row | {
            f"{HEAP} (bytes)": total("OU", "S0U", "S1U") * KIB,
            "metaspace (bytes)": metaspace,
        }

    def finish(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Until the next collection, what a program keeps lies unseen in eden."""
        collections, eden = frame.pop("collections"), frame.pop("eden")
        collected = collections.diff().ne(0)
        idle = eden.eq(eden.where(collected).ffill())
        return frame[collected | idle]
