"""Walks from the modules' globals to newly allocated objects, to show what holds them."""

import gc
import sys
import tracemalloc
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from .places import INSTRUMENT, Place, blame, distance

MAX_OBJECTS = 300_000  # about a second
FIRST, LAST = 30, 200  # of a large container's contents; it is the last that are new

Path = tuple[Any, str]  # linked: the path to the holder, and this step's name


def _roots(job: object) -> Iterator[tuple[str, object]]:
    function = getattr(job, "func", job)
    cells = getattr(function, "__closure__", None) or ()
    for name, cell in zip(function.__code__.co_freevars if cells else (), cells, strict=True):  # type: ignore[attr-defined]
        yield from ((name, value) for value in gc.get_referents(cell))
    spaces = [vars(module) for module in list(sys.modules.values()) if type(module) is type(sys)]
    spaces.sort(key=lambda space: distance(str(space.get("__file__", "<built-in>"))))
    for space in (getattr(function, "__globals__", {}), *spaces):
        if distance(str(space.get("__file__", ""))) != INSTRUMENT:
            module = space.get("__name__")
            yield from ((f"{module}.{k}", v) for k, v in list(space.items()) if str(k)[:2] != "__")


def _walk(job: object) -> Iterator[tuple[object, Path]]:
    seen = {id(each) for m in list(sys.modules.values()) for each in (m, *gc.get_referents(m))}
    queue: deque[tuple[object, Path]] = deque((value, (None, name)) for name, value in _roots(job))
    while queue and len(seen) < MAX_OBJECTS:
        found, holder = queue.popleft()
        if id(found) not in seen:
            seen.add(id(found))
            path = (holder, type(found).__name__)
            yield found, path
            inside = gc.get_referents(found)
            inside = inside[:FIRST] + inside[-LAST:] if len(inside) > FIRST + LAST else inside
            queue.extend((each, path) for each in inside)


def _spell(path: Path | None) -> list[str]:
    return [*_spell(path[0]), path[1]] if path else []


def describe(places: list[Place], job: object) -> dict[Place, dict[str, object]]:
    """For each place, the types allocated there, largest first, and a chain to the largest."""
    sizes: dict[Place | None, Counter[str]] = {place: Counter() for place in places}
    paths: dict[tuple[Place | None, str], Path] = {}
    for found, path in _walk(job):
        trace = tracemalloc.get_object_traceback(found)
        if trace and (place := blame((f.filename, f.lineno) for f in reversed(trace))) in sizes:
            kind: Any = type(found)
            sizes[place][path[1]] += (
                kind.__sizeof__(found)
                if kind.__module__ == "builtins" and kind is not type
                else kind.__basicsize__
            )
            paths.setdefault((place, path[1]), path)
    described: dict[Place, dict[str, object]] = {}
    for place in places:
        if types := [name for name, _ in sizes[place].most_common(3)]:
            described[place] = {"types": types, "chain": _spell(paths[place, types[0]])}
    return described
