"""A leak's holders as a tree of their paths, each with what it adds."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leakcheck.model.evidence import Owner
from leakcheck.report.heap import spell_pace

STEP = re.compile(r"(?<=[\w\])])(?=\.[A-Za-z_])")  # before each attribute


class Branch(NamedTuple):
    depth: int
    name: str
    keeps: str  # the types below a holder
    adds: str
    share: float


def _branches(paths: list[tuple[list[str], Owner]], depth: int, total: float) -> Iterator[Branch]:
    for first in dict.fromkeys(steps[0] for steps, _ in paths):
        below = [(steps[1:], owner) for steps, owner in paths if steps[0] == first]
        name = first
        while all(steps and steps[0] == below[0][0][0] for steps, _ in below):  # no fork yet
            name, below = name + below[0][0][0], [(steps[1:], owner) for steps, owner in below]
        here = [owner.latest for steps, owner in below if not steps]
        pace = sum(max(0, owner.pace) for _, owner in below)
        keeps = " → ".join((here[0].type, *here[0].chain)) if here else ""
        adds = spell_pace(pace, below[0][1].bytes_per_job is None)
        yield Branch(depth, name, keeps, adds, pace / total)
        yield from _branches([each for each in below if each[0]], depth + 1, total)


def holder_tree(owners: Sequence[Owner]) -> list[Branch]:
    paths = [
        (["nothing points to it"] if each.latest.lost else STEP.split(each.latest.path), each)
        for each in owners
    ]
    return list(_branches(paths, 0, sum(max(0, each.pace) for each in owners) or 1))
