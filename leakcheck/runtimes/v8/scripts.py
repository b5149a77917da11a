"""A program's JavaScript: what it does to a container, and where its lines came from.

It goes by names, so any use that it does not know leaves the holder unexplained.
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from leakcheck.model.evidence import Trimming
from leakcheck.runtimes.v8.source_maps import SourceMap

NOT_CODE = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")
EMPTY = r"(?:new \w+(?:<[^()]*>)?\(\)|\[\]|\{\}|Object\.create\(null\))"
# What may follow the name, in the order in which it is tried.
USES = {
    "adds": rf"(?:(?:\?\?|\|\|)=\s*{EMPTY}\))?\??\.(?:push|unshift|set|add)\("
    r"|\[[^\]]*\]\s*(?:\?\?|\|\|)?=[^=]",
    "evicts": r"\.(?:shift|pop|splice|clear)\(|\.length\s*-?=[^=]",
    "deletes": r"\.delete\(",
    "compares": r"\.(?:size|length)\s*(?P<sign>[<>]=?|===?)\s*(?P<limit>[\w.]+)",
    "walks": r"\.(?:keys|entries|values|forEach)\(",
    "reads": r"\??\.(?:size|length|(?:get|has|includes|indexOf|map|find|some|every|join|at)\()|\[",
    "starts": rf"(?::[^=;]+)?=\s*{EMPTY}|:\s*{EMPTY}",
    "keeps": rf"(?:\?\?|\|\|)=\s*{EMPTY}",
}
USE = re.compile(r"\s*(?:" + "|".join(f"(?P<{name}>{use})" for name, use in USES.items()) + ")")
LISTENS = r"\s*\.(?:on|addListener|prependListener)\("
NUMBER = r"\d[\d_]*(?:e\d+)?"


@dataclass
class Script:
    file: str
    text: str
    map: SourceMap | None = None

    @functools.cached_property
    def code(self) -> str:
        """With comments and strings blanked, and everything in its place."""
        return NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), self.text)

    def origin(self, line: int, column: int) -> tuple[str, int, str]:
        """The file, line and text that a place, counted from 0, was written as."""
        if self.map and (mapped := self.map.origin(line, column)):
            return mapped
        text = "".join(self.text.split("\n")[line : line + 1])
        return (
            self.file,
            line + 1,
            (text if len(text) < LONGEST_LINE else text[column:][:LONGEST_LINE]).strip(),
        )

    def place(self, offset: int) -> tuple[int, int]:
        return self.text.count("\n", 0, offset), offset - self.text.rfind("\n", 0, offset) - 1


LONGEST_LINE = 200
Place = tuple[Script, int]  # and the offset in it


@dataclass
class Handling:
    trimming: Trimming = Trimming.UNKNOWN
    capacity: float | None = None
    bound_by: str = ""
    adders: list[Place] = field(default_factory=list)


def is_own(file: str) -> bool:
    return not (file.startswith("node:") or "/node_modules/" in file or "/leakcheck/agent/" in file)


def find(pattern: str, scripts: Iterable[Script]) -> list[Place]:
    return [(each, found.start()) for each in scripts for found in re.finditer(pattern, each.code)]


def _number(limit: str, script: Script) -> float:
    name = re.escape(limit.rpartition(".")[2])
    found = re.fullmatch(f"({NUMBER})", limit) or re.search(
        rf"\b{name}\s*[=:]\s*({NUMBER})\s*[,;)}}\n]", script.code
    )
    return float(found[1]) if found else 0


def handling(name: str, scripts: Iterable[Script]) -> Handling:
    found, uses, bounds = Handling(), list[str](), list[tuple[float, bool, Place]]()
    for script, at in find(rf"(?<![\w$]){re.escape(name)}(?![\w$])", scripts):
        code = script.code
        use, before = USE.match(code, at + len(name)), code[max(0, at - 40) : at]
        kind = next((kind for kind in USES if use and use[kind]), "escapes")
        if re.search(r"\bdelete\s+[\w.]*$", before):
            kind = "deletes"
        elif re.search(r"\b(?:of|in)\s+[\w.]*$", before):
            kind = "walks"
        elif use and kind == "compares" and (limit := _number(use["limit"], script)) > 1:
            leaves = re.match(r"\s*\)\s*\{?\s*(?:return|throw)", code[use.end() : use.end() + 40])
            bounds.append((limit, "<" in use["sign"] or bool(leaves), (script, at)))
        found.adders += [(script, at)] * (kind == "adds")
        uses.append(kind)
    evicts = "evicts" in uses or uses.count("starts") > 1
    evicts |= "deletes" in uses and bool({"walks", "compares"} & set(uses))
    if bounds := [each for each in bounds if evicts or each[1]]:
        found.capacity, _, (script, at) = min(bounds, key=lambda each: each[0])
        found.bound_by = "{}:{}".format(*script.origin(*script.place(at)))
    if found.adders and not (evicts or {"escapes", "compares"} & set(uses)):
        found.trimming = Trimming.BY_KEY if "deletes" in uses else Trimming.NOTHING
    return found
