"""docker stats and kubectl top."""

import json
import re

from leakcheck.importers.captures.lines import MOMENT, Aligned, Format, Line, Row, number, size

AMOUNT = r"\d[\d.]*(?:e\+\d+)?\s?[kKMGT]?i?B"
PAIR = re.compile(rf"({AMOUNT}) / ({AMOUNT})")
WHEN = re.compile(rf"(?<![\w.]){MOMENT}(?![\w.])")
CONTAINER_ID = re.compile(r"[0-9a-f]{12}|[0-9a-f]{64}")
CELLS = re.compile(r'[\s,;|"]+')


class Docker(Format):
    """In any `--format`. Memory is in powers of 1024, and traffic and disk in powers of 1000."""

    name = "docker stats"

    @classmethod
    def recognises(cls, head: list[Line]) -> bool:
        rows = [line for line in head if PAIR.search(line.text)]
        if len(rows) < len(head) / 3 or not rows:
            return False
        # Under a header of the user's own, it is an ordinary table.
        dated = any(line.stamp and not line.inline for line in rows)
        own_header = head[0] not in rows and "MEM USAGE" not in head[0].text
        is_json = rows[0].text.startswith("{")
        return dated or (rows[0].inline if is_json else not own_header)

    def read(self, line: Line) -> Row | None:
        text = line.text
        if "MEM USAGE" in text or "-- / --" in text:
            return None
        if text.startswith("{"):
            fields = json.loads(text)
            text = " ".join(str(fields.get(n, "")) for n in ("Name", "CPUPerc", "MemUsage"))
        pairs = list(PAIR.finditer(text))
        pair = next((each for each in pairs if each[2].endswith("iB")), None) or pairs[0]
        when = WHEN.search(before := text[: pair.start()])
        words = [word for word in CELLS.split(WHEN.sub("", before)) if word]
        names = [word.rstrip(":") for word in words if not word.endswith("%")]
        percents = [word for word in words if word.endswith("%")]
        return {
            "name": next((n for n in names if not CONTAINER_ID.fullmatch(n)), "".join(names[:1])),
            "time": when and when["moment"],
            "memory_bytes": size(pair[1]),
            "limit_bytes": size(pair[2]),
            "cpu": number(percents[0]) if percents else None,
        }


class Kubectl(Aligned):
    name = "kubectl top"
    usual_header = "NAME CPU(cores) MEMORY(bytes)"
    usual_row = re.compile(r"(?:[\w.-]+\s+)+\d+m\s+\d+[KMG]i$")

    @classmethod
    def is_header(cls, words: list[str]) -> bool:
        return "MEMORY(bytes)" in words and "CPU(cores)" in words

    def read(self, line: Line) -> Row | None:
        if self.usual_row.match(line.text):  # after a namespace, a pod and a container
            *names, cpu, memory = line.text.split()
            cells = {"NAME": "/".join(names), "CPU(cores)": cpu, "MEMORY(bytes)": memory}
            return self.row(cells, line)
        return super().read(line)

    def row(self, cells: dict[str, str], line: Line) -> Row | None:
        cpu, memory = cells["CPU(cores)"].removesuffix("m"), cells["MEMORY(bytes)"]
        return {"name": cells["NAME"], "memory_bytes": size(memory, 1), "cpu": number(cpu)}
