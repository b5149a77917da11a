"""Finds the code that can change a container, and starts to watch its guards."""

import ast
import contextlib
import gc
import itertools
import linecache
import os
import sys
import warnings
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from ..objects import instances, is_a, referents
from ..places import INSTRUMENT, OWN, distance
from .guards import Guards, codes_in
from .paths import ANY_KEY, Step, attributes, is_namespace, namespace
from .trimming import Function, Names, Reader, Trims, functions_in, main_loop

MOST_FILES = 12
FROZEN_DEPTH = 4  # from a module: a class, its dictionary, a decorator, and its function


def _frozen_functions() -> list[Any]:
    """`gc.get_objects` leaves out what was frozen."""
    modules = [namespace(each) for each in list(sys.modules.values()) if is_a(each, ModuleType)]
    level, seen, found = modules, set(map(id, modules)), []
    for _ in range(FROZEN_DEPTH):
        inside = {id(each): each for each in referents(*level) if id(each) not in seen}
        seen |= inside.keys()
        found += [each for each in inside.values() if type(each) is FunctionType]
        level = [e for e in inside.values() if callable(e) or (type(e) is dict and len(e) < 1000)]
    return found


def all_functions() -> list[FunctionType]:
    found = instances([FunctionType])
    return found + _frozen_functions() if gc.get_freeze_count() else found


def source_of(file: str) -> str:
    cached = file in linecache.cache
    lines = linecache.getlines(file)
    if not cached:
        linecache.cache.pop(file, None)
    return "".join(lines)


def _mentioned(function: FunctionType) -> set[str]:
    codes = codes_in(function.__code__)
    return {name for c in codes for name in (*c.co_names, *c.co_freevars, *c.co_cellvars)}


def _classes(values: Iterable[object]) -> list[type]:
    kinds = (value if is_a(value, type) else type(value) for value in values)
    return [base for kind in kinds for base in kind.__mro__ if base.__module__ != "builtins"]  # type: ignore[attr-defined]


def _spellings(labels: Iterable[str]) -> frozenset[str]:
    """Also as a class writes its private names."""
    names = {label.rpartition(".")[2] for label in labels} - {"", ANY_KEY}
    return frozenset(names | {name[name.index("__") :] for name in names if "__" in name[1:]})


def _names(step: Step, labels: list[str], own_modules: list[dict[str, Any]]) -> Names:
    above = [each.value for each in step.upwards() if not is_namespace(each)][1:]
    spaces = [*(attributes(each) for each in above[:1]), *(list(m.items()) for m in own_modules)]
    aliases = [str(name) for space in spaces for name, value in space if value is step.value]
    named = [label for label in labels if label]
    last_key = max((n for n, label in enumerate(named) if label == ANY_KEY), default=None)
    return Names(
        own=_spellings([named[-1], *aliases]),
        classes=frozenset(each.__name__ for each in _classes(above[:1])),
        subclasses=frozenset(each.__name__ for each in _classes([step.value])),
        owners=_spellings(named[:-1]),
        outer=_spellings(
            [] if last_key is None else [n for n in named[:last_key] if n != ANY_KEY][-1:]
        ),
    )


def _cycles(functions: Iterable[FunctionType]) -> bool:
    """Whether they take values from an endless round."""
    for function in functions:
        named = [function.__globals__.get(name) for name in function.__code__.co_names]
        if any(
            type(v) is itertools.cycle for v in (*named, *referents(*function.__closure__ or ()))
        ):
            return True
    return False


def read_code(step: Step, labels: list[str], job: Any, guards: Guards) -> Trims:
    functions = all_functions()
    by_file: dict[str, list[FunctionType]] = {}
    for function in functions:
        by_file.setdefault(function.__code__.co_filename, []).append(function)
    own = [file for file in by_file if distance(file) == OWN]
    spaces = list(
        {id(f.__globals__): f.__globals__ for file in own for f in by_file[file]}.values()
    )
    names, path = _names(step, labels, spaces), [each.value for each in step.upwards()]
    modules = [each.__module__ for each in _classes(path)] + [labels[0]]
    homes = {getattr(sys.modules.get(name), "__file__", None) for name in modules}
    packages = tuple({f"/{name.partition('.')[0]}/" for name in modules})
    near = [f for f in by_file if f in homes or f in own or any(name in f for name in packages)]
    mentions = {file: set().union(*map(_mentioned, by_file[file])) for file in near}
    wanted = names.own | names.outer
    of_classes = {
        getattr(sys.modules.get(e.__module__), "__file__", None) for e in _classes(path[:3])
    }
    files = [
        f for f in near if (mentions[f] & wanted or f in of_classes) and distance(f) != INSTRUMENT
    ]
    files.sort(key=lambda file: (file not in homes, distance(file)))
    sources, parsed, unread = {}, list[Function](), len(files) > MOST_FILES
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # which compiling it gave the first time
        for file in files[:MOST_FILES]:
            with contextlib.suppress(SyntaxError, ValueError):
                sources[file] = source_of(file)
                parsed += functions_in(file, ast.parse(sources[file]))
            unread |= not sources.get(file) and not file.startswith("<frozen")
        script = getattr(sys.modules.get("__main__"), "__file__", "<stdin>")
        if labels[0] == "__main__" or (distance(script) == OWN and os.path.isfile(script)):
            with contextlib.suppress(SyntaxError, ValueError):
                sources[script] = source_of(script)
                parsed.append(main_loop(script, ast.parse(sources[script])))
            unread |= not (sources.get(script) or files)
        trims = Reader(parsed, names).read()
        for file in {place[0] for place in trims.guards}:
            spots = {place for place in trims.guards if place[0] == file}
            guards.watch(file, sources[file], spots, by_file.get(file, ()))
    job = getattr(job, "func", job)
    trims.unused -= {getattr(job, "__name__", "")}.union(*mentions.values())
    trims.escapes |= unread or not wanted
    trims.wraps = _cycles(function for file in own for function in by_file[file])
    return trims
