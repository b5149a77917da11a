"""The path from a global, a closure or a thread to an object that is known by its address."""

import builtins
import contextlib
import sys
from collections import deque
from collections.abc import Container, Iterable, Iterator
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from ..objects import is_a, referents, tracked
from ..places import OWN, distance

CONTAINERS = (dict, getattr(builtins, "frozendict", dict), list, set, frozenset, tuple, deque)
ANY_KEY = "[*]"  # keys are data, and are never shown
# A job may have these: values to name holders by, and the modules of the harness that it runs in.
ROOTS, HARNESS = "leakcheck_roots", "leakcheck_harness"
MOST_SEARCHED = 300_000  # objects, where the way is not known
MOST_OPENED = 20_000  # entries of a container that is searched


class Step(NamedTuple):
    value: Any
    above: "Step | None"
    root: str = ""  # its name, where there is nothing above

    def upwards(self) -> Iterator["Step"]:
        step: Step | None = self
        while step:
            yield step
            step = step.above


def namespace(value: object) -> dict[str, Any]:
    with contextlib.suppress(AttributeError, TypeError):
        found = object.__getattribute__(value, "__dict__")
        return referents(found)[0] if is_a(value, type) else found  # type: ignore[no-any-return]
    return {}


def attributes(value: object) -> Iterator[tuple[str, Any]]:
    """Without running a property."""
    yield from list(namespace(value).items())
    for kind in type(value).__mro__:
        for name, slot in list(vars(kind).items()):
            if type(slot) is MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    yield name, slot.__get__(value)


def named_roots(job: Any) -> list[Step]:
    """The job's own names, then the user's modules, then the rest."""
    state = [Step(each, None, "the set-up's result") for each in getattr(job, "args", ())[:1]]
    job = getattr(job, "func", job)
    state += [Step(value, None, name) for name, value in namespace(job).get(ROOTS, {}).items()]
    owner = getattr(job, "__self__", job)
    state += [Step(owner, None, type(owner).__name__)] * (not is_a(owner, FunctionType))
    cells = getattr(job, "__closure__", None) or ()
    for name, cell in zip(job.__code__.co_freevars if cells else (), cells, strict=True):
        state.append(Step(cell, None, name))
    spaces = [namespace(each) for each in list(sys.modules.values()) if is_a(each, ModuleType)]
    spaces.sort(key=lambda space: distance(str(space.get("__file__") or "<built-in>")))
    spaces.insert(0, getattr(job, "__globals__", {}))
    return state + [
        Step(each, None, str(each["__name__"])) for each in spaces if "__name__" in each
    ]


def _thread_roots() -> Iterator[Step]:
    for top in sys._current_frames().values():
        frame: Any = top
        while frame:
            if distance(frame.f_code.co_filename) == OWN and frame.f_code.co_name != "<module>":
                where = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}()"
                yield from (Step(v, None, f"{where}.{k}") for k, v in list(frame.f_locals.items()))
            frame = frame.f_back


def _walk(
    roots: Iterable[Step], seen: dict[int, Step], way: Container[int] | None
) -> Iterator[Step]:
    queue = deque(roots)
    while queue and len(seen) < MOST_SEARCHED:
        step = queue.popleft()
        if id(step.value) not in seen:
            seen[id(step.value)] = step
            yield step
            if way is not None:
                # An object may have been given a dictionary since the way was found.
                plain = type(step.value) not in CONTAINERS
                found = referents(step.value)
                inside = (e for e in found if id(e) in way or (plain and type(e) is dict))
            elif type(step.value) not in CONTAINERS or len(step.value) < MOST_OPENED:
                inside = (each for each in referents(step.value) if type(each) is not str)
            else:
                continue
            queue.extend(Step(each, step) for each in inside)


class Finder:
    def __init__(self, job: object) -> None:
        self._job = job
        self._sought: set[int] = set()

    def find(self, addresses: list[int], way: list[int]) -> dict[int, Step]:
        """`way` has the addresses above them, top first. Only real references are followed."""
        guide, roots, seen = set(way), named_roots(self._job), dict[int, Step]()

        def missing() -> set[int]:
            return set(addresses) - seen.keys()

        deque(_walk((r for r in roots if id(r.value) in guide), seen, guide), 0)
        if missing():
            deque(_walk((r for r in _thread_roots() if id(r.value) in guide), seen, guide), 0)
        # A stale pointer may have shown a way that is none.
        if wanted := missing() - self._sought:
            for step in _walk(roots, {}, None):
                if id(step.value) in wanted:
                    seen[id(step.value)] = step
                    wanted.remove(id(step.value))
                    if not wanted:
                        break
            self._sought |= wanted
        if missing():
            tops = {id(each): each for each in tracked(guide)}
            for top in (tops[address] for address in way if address in tops):
                deque(_walk([Step(top, None, f"<{type(top).__name__}>")], seen, guide), 0)
        return {address: seen[address] for address in addresses if address in seen}


def is_namespace(step: Step) -> bool:
    if type(step.value) is not dict:
        return False
    if not step.above:
        return "__name__" in step.value
    return type(step.above.value) not in CONTAINERS and namespace(step.above.value) is step.value


def is_of_a_harness(step: Step, job: object) -> bool:
    """By the nearest object or module that owns it, since a harness holds its tests' values too."""
    modules = (
        str(each.value["__name__"]) if not each.above and is_namespace(each) else kind.__module__
        for each in step.upwards()
        if (kind := type(each.value)).__module__ not in ("builtins", "collections", "functools")
        or (not each.above and is_namespace(each))
    )
    nearest = next((name for name in modules if name != "weakref"), "")
    return f"{nearest}.".startswith(namespace(job).get(HARNESS, ()))


def _label(step: Step) -> str:
    assert step.above
    holder = step.above.value
    if is_namespace(step) or type(holder) is CellType:
        return ""
    if type(step.value) is CellType and step.above.above:
        function = step.above.above.value
        if type(function) is FunctionType and function.__closure__ is holder:
            cells = zip(function.__code__.co_freevars, holder or (), strict=True)
            return next(f".{name}" for name, cell in cells if cell is step.value)
    members = list(holder.items()) if is_namespace(step.above) else attributes(holder)
    name = next((str(name) for name, value in members if value is step.value), "")
    if name.isidentifier():
        return "" if name in ("__closure__", "__globals__") else f".{name}"
    return ANY_KEY if is_a(holder, CONTAINERS) else ""


class Speller:
    """Reading an object's attributes can give it a dictionary, so like objects are asked once."""

    def __init__(self) -> None:
        self._labels: dict[object, str] = {}

    def labels(self, step: Step) -> list[str]:
        if not step.above:
            return [step.root]
        above, holder = self.labels(step.above), step.above.value
        if ANY_KEY not in above or type(holder) in CONTAINERS:
            return [*above, _label(step)]
        place = [id(each) for each in referents(holder)[:100]] + [id(step.value)]
        key = "".join(above), type(holder), place.index(id(step.value))
        if key not in self._labels:
            self._labels[key] = _label(step)
        return [*above, self._labels[key]]
