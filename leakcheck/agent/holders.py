"""Walks from the modules' globals to newly allocated objects, to show what holds them."""

import gc
import sys
import time
import tracemalloc
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from .places import INSTRUMENT, Place, blame, distance

FIRST, LAST = 30, 200  # of a large container's contents; it is the last that are new
ENOUGH_FOUND = 20  # objects from the top place
LINGER_SHARE = 0.15  # of the time allowed, for what those objects hold in turn

Path = tuple[Any, str]  # linked: the path to the holder, and this step's name
Root = tuple[str, object]


def _globals(space: dict[str, Any]) -> list[Root]:
    module = space.get("__name__")
    return [(f"{module}.{k}", v) for k, v in list(space.items()) if str(k)[:2] != "__"]


def _roots(job: Any, files: set[str]) -> Iterator[list[Root]]:
    """Likeliest first: the job's own names, the modules that allocate, the user's, then all."""
    job = getattr(job, "func", job)
    cells = getattr(job, "__closure__", None) or ()
    closed_over = zip(job.__code__.co_freevars if cells else (), cells, strict=True)
    own = [(name, value) for name, cell in closed_over for value in gc.get_referents(cell)]
    yield own + _globals(getattr(job, "__globals__", {}))
    spaces: dict[int, list[dict[str, Any]]] = {}
    for space in [vars(m) for m in list(sys.modules.values()) if type(m) is type(sys)]:
        file = str(space.get("__file__") or "<built-in>")
        spaces.setdefault(-1 if file in files else distance(file), []).append(space)
    for rank in sorted(spaces.keys() - {INSTRUMENT}):
        yield [root for space in spaces[rank] for root in _globals(space)]


def _walk(job: object, files: set[str], until: float) -> Iterator[tuple[object, Path]]:
    # Modules are entered only as roots, so that a chain starts at the global that matters.
    seen = {id(each) for m in list(sys.modules.values()) for each in (m, *gc.get_referents(m))}
    for roots in _roots(job, files):
        queue: deque[tuple[list[Any], Path]] = deque(([v], (None, name)) for name, v in roots)
        while queue and time.monotonic() < until:
            contents, holder = queue.popleft()
            for found in contents:
                if id(found) not in seen:
                    seen.add(id(found))
                    yield found, (path := (holder, type(found).__name__))
                    if len(inside := gc.get_referents(found)) > FIRST + LAST:
                        inside = inside[:FIRST] + inside[-LAST:]
                    if inside:
                        queue.append((inside, path))


def _spell(path: Path | None) -> list[str]:
    return [*_spell(path[0]), path[1]] if path else []


def _size(found: Any) -> int:
    """Without running any of the user's code."""
    kind = type(found)
    return sys.getsizeof(found) if kind.__module__ == "builtins" else int(kind.__basicsize__)


def describe(
    places: list[Place], files: set[str], job: object, seconds: float
) -> dict[Place, dict[str, object]]:
    """For each place, the types allocated there, largest first, and a chain to the largest."""
    sizes: dict[Place | None, Counter[str]] = {place: Counter() for place in places}
    paths: dict[tuple[Place | None, str], Path] = {}
    until, from_top = time.monotonic() + seconds, 0
    for found, path in _walk(job, files, until) if places else ():
        trace = tracemalloc.get_object_traceback(found)
        if trace and (place := blame((f.filename, f.lineno) for f in reversed(trace))) in sizes:
            sizes[place][path[1]] += _size(found)
            paths.setdefault((place, path[1]), path)
            from_top += place == places[0]
        elif from_top >= ENOUGH_FOUND:
            until = min(until, time.monotonic() + seconds * LINGER_SHARE)
            if time.monotonic() >= until:
                break
    described: dict[Place, dict[str, object]] = {}
    for place in places:
        if types := [name for name, _ in sizes[place].most_common(3)]:
            described[place] = {"types": types, "chain": _spell(paths[place, types[0]])}
    return described
