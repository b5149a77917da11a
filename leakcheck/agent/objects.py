"""Safe ways to look at a running program's objects."""

import gc
import sys
from collections.abc import Iterable
from itertools import chain, compress, tee
from types import ModuleType
from typing import Any


def is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance` may run a proxy's code, and fills an abstract class's caches."""
    each = kinds if isinstance(kinds, tuple) else (kinds,)
    return any(type.__subclasscheck__(kind, type(value)) for kind in each)


def referents(*values: object) -> list[Any]:
    """A module's native state is left out: up to 3.12.5, asyncio's lists objects that are freed."""
    modules = [each for each in values if issubclass(type(each), ModuleType)]
    others = [each for each in values if not issubclass(type(each), ModuleType)]
    return [object.__getattribute__(m, "__dict__") for m in modules] + gc.get_referents(*others)


def tracked(addresses: set[int], of_types: bool = False) -> list[Any]:
    """In one native call, so that no other thread runs while its unfinished tuple is held."""
    objects, again = tee(chain.from_iterable(map(gc.get_objects, [None])))
    keys = map(id, map(type, again)) if of_types else map(id, again)
    return list(compress(objects, map(addresses.__contains__, keys)))


def _with_subclasses(kind: type) -> set[int]:
    return {id(kind)}.union(*map(_with_subclasses, type.__subclasses__(kind)))


def instances(kinds: Iterable[type | None]) -> list[Any]:
    wanted = set[int]().union(*(_with_subclasses(kind) for kind in kinds if kind))
    return tracked(wanted, of_types=True) if wanted else []


def threading() -> Any:
    """Only if the program has it: the thread that first imports it is waited for at the exit."""
    return sys.modules.get("threading")
