"""Which line of a stack to blame: the user's own, before a library's."""

import functools
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

Place = tuple[str, int]
AGENT, STANDARD_LIBRARY = os.path.dirname(__file__), os.path.dirname(os.__file__)
CALLS_THE_JOB = (os.path.join(AGENT, "driver.py"), os.path.join(AGENT, "browser.py"))
CALLS_A_TEST = re.compile(r"/(?:_pytest|pluggy|leakcheck/pytest_plugin)/")
OWN, LIBRARY, STANDARD, INSTRUMENT = range(4)

SHORTEST_SECRET = 4
STRING_OR_COMMENT = re.compile(r"""(#.*)|("{3}|'{3}|["'])(?:\\.|.)*?(?:\2|$)""")


def _blanked(literal: re.Match[str]) -> str:
    quote = literal[2]
    return literal[0] if len(literal[0]) < SHORTEST_SECRET + 2 * len(quote) else f"{quote}…{quote}"


def without_strings(line: str) -> str:
    """A line of code that may be saved: its literals could be secrets."""
    return STRING_OR_COMMENT.sub(lambda found: found[1] or _blanked(found), line)


def cell_of(file: str) -> str | None:
    """Such as `In[3]`, where the file stands for a notebook's cell."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    named = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file)
    return named[1] if named else None


@functools.cache
def distance(file: str) -> int:
    if file.startswith(AGENT) or file.endswith("tracemalloc.py"):
        return INSTRUMENT
    if CALLS_A_TEST.search(file):
        return STANDARD
    if "-packages" + os.sep in file:
        return LIBRARY
    generated = file.startswith("<") and not file.startswith(("<ipython", "<stdin", "<python"))
    launcher = os.path.basename(os.path.dirname(file)) == "bin" and not file.endswith(".py")
    return STANDARD if generated or launcher or file.startswith(STANDARD_LIBRARY) else OWN


def blame(stack: Iterable[Place]) -> Place | None:
    """Of a stack given innermost first. What leakcheck itself allocates is nobody's fault."""
    places: list[Place] = []
    for place in stack:
        if place[0].endswith(CALLS_THE_JOB):
            break
        if CALLS_A_TEST.search(place[0]):
            places = [each for each in places if distance(each[0]) < STANDARD]
            break
        if distance(place[0]) == INSTRUMENT:
            return None
        places.append(place)
    return min(places, key=lambda place: distance(place[0]), default=None)


def stack_of(frame: FrameType | None) -> Iterator[Place]:
    while frame:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def spelt(file: str, line: int) -> str:
    return f"{cell_of(file) or file}:{line}"


def with_its_cell(site: dict[str, Any]) -> dict[str, Any]:
    """Only the kernel has a cell's code."""
    if not (cell := cell_of(site["file"])):
        return site
    return site | {"file": cell, "code": linecache.getline(site["file"], site["line"]).strip()}
