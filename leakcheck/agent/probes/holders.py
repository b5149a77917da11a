"""Names the holders that a scan from outside has found growing, and says what can trim them."""

import ctypes
import functools
import io
import sys
import weakref
from collections import deque
from itertools import islice
from types import CellType
from typing import Any

from ..clock import monotonic
from ..objects import is_a, referents
from ..places import spelt
from . import timers
from .code import read_code
from .guards import Guards
from .paths import CONTAINERS, Finder, Speller, Step, is_namespace, is_of_a_harness, named_roots
from .trimming import Trims

LRU_CACHE, LRU_LINK = type(functools.lru_cache(print)), "_lru_list_elem"
SIZED = (*CONTAINERS, bytearray, str, bytes)
WEAK = (weakref.WeakSet, weakref.WeakKeyDictionary, weakref.WeakValueDictionary)
LEAST_TABLE, LARGEST_NAMESPACE = 100, 1000  # names, from which one may be, or is, used as a table
SAMPLE, ENTRY_OBJECTS = 32, 200  # the newest entries that are looked at, and how far into one
IMMUTABLE_TYPE = 1 << 8  # which a class that is written in Python never is
ONLY_HOLD = ("builtins", "collections", "functools", "types", "_thread", "_contextvars")
MOST_READ = 4  # new holders, largest first, whose code is read at one census
LOST_BLOCKS, LOST_BYTES = 16, 600
AGENT = str(__package__).rpartition(".")[0]


def entries_of(value: Any) -> int | None:
    """By the built-in type's own count, since a subclass's may run anything."""
    if type(value) is LRU_CACHE:
        return int(value.cache_info().currsize)
    return next((kind.__len__(value) for kind in SIZED if is_a(value, kind)), None)


def _newest(value: Any) -> list[Any]:
    if is_a(value, dict):
        return list(islice(reversed(dict.values(value)), SAMPLE))
    if is_a(value, (list, deque)):
        return list(islice((list if is_a(value, list) else deque).__reversed__(value), SAMPLE))
    if type(value) is LRU_CACHE:  # each entry is a few referents, and the cache's own follow
        return [
            each
            for each in referents(value)[-SAMPLE:]
            if not callable(each) and type(each) is not dict
        ]
    return list(islice(set.__iter__(value), SAMPLE)) if is_a(value, set) else []


def _is_open_handle(value: Any) -> bool:
    if is_a(value, sys.modules["_socket"].socket) if "_socket" in sys.modules else False:
        return bool(value.fileno() >= 0)
    return type(value) is io.FileIO and not value.closed


def _descriptors_in(entries: list[Any]) -> float:
    found, seen = list(entries), set(map(id, entries))
    for each in found:
        if (
            len(found) < ENTRY_OBJECTS * len(entries)
            and not callable(each)
            and type(each) is not type(sys)
        ):
            inside = [e for e in referents(each)[:SAMPLE] if id(e) not in seen]
            seen.update(map(id, inside))
            found += inside
    return sum(map(_is_open_handle, found))


def _holder_at(step: Step, newest: int | None) -> Step:
    """A namespace gives way to what it names, and an lru_cache's own parts to the cache."""
    for each in step.upwards():
        if type(each.value) is LRU_CACHE:
            return each
        of_a_cache = each.above and type(each.above.value) is LRU_CACHE
        if not (type(each.value).__name__ == LRU_LINK or (of_a_cache and type(each.value) is dict)):
            break
    names = is_namespace(step) and len(step.value) < LARGEST_NAMESPACE
    if newest and (names or entries_of(step.value) is None):
        new = (e for e in referents(step.value) if id(e) == newest)
        return next((Step(e, step) for e in new if names or entries_of(e) is not None), step)
    return step


def _of_native_code(step: Step) -> bool:
    """Its owner's code cannot be read, and may trim it, as a SQLite connection does its cursors."""
    owner = type(step.above.value) if step.above else object
    return bool(owner.__flags__ & IMMUTABLE_TYPE) and owner.__module__ not in ONLY_HOLD


def _declared(values: list[Any]) -> dict[str, object]:
    first = values[0]
    if type(first) is LRU_CACHE and (size := first.cache_info().maxsize):
        code = getattr(first.__wrapped__, "__code__", None)
        place = (
            spelt(code.co_filename, code.co_firstlineno) if code else f"lru_cache(maxsize={size})"
        )
        return {"capacity": size * len(values), "bound_by": place}
    if all(is_a(value, deque) and value.maxlen for value in values):
        return {
            "capacity": sum(v.maxlen for v in values),
            "bound_by": f"deque(maxlen={first.maxlen})",
        }
    return {}


class Holders:
    def __init__(self, job: object) -> None:
        self._job, self._finder, self._guards = job, Finder(job), Guards()
        self._trims: dict[str, Trims] = {}
        self._endless: dict[str, bool] = {}  # by the place at which a task sleeps
        self._held, self._may_read = [[object()]], MOST_READ
        libc = ctypes.PyDLL(None)
        libc.calloc.restype = ctypes.c_void_p
        self._lost = [libc.calloc(1, LOST_BYTES) for _ in range(LOST_BLOCKS)]

    def roots(self) -> dict[str, list[int]]:
        """Also known cases, for the scan to prove itself on."""
        roots = [id(step.value) for step in named_roots(self._job)] + [id(self._held)]
        return {"roots": roots, "lost": self._lost, "held": [id(self._held), id(self._held[0])]}

    def _timed_entries(self, value: Any) -> dict[str, object]:
        handles = [(each, timer) for each in _newest(value) if (timer := timers.timer_of(each))]
        if not handles:
            return {}
        handle, timer = sorted(handles, key=lambda each: each[1].due)[len(handles) * 3 // 4]
        if timer.place not in self._endless:
            self._endless[timer.place] = timers.sleeps_in_a_loop(handle)
        what = {"path": f"pending {'tasks' if timers.task_of(handle) else 'timers'}"}
        if self._endless[timer.place]:
            return what | {"trimming": "nothing"}
        return what | {"delay": max(0, timer.due - monotonic()), "bound_by": timer.place}

    def _seen_by(self, trims: Trims, step: Step) -> dict[str, Any]:
        owners = {id(each.value): type(each.value) for each in step.upwards()}
        found: dict[str, Any] = {"guards": []}
        for place in trims.guards & self._guards.watches.keys():
            watch, where = self._guards.watches[place], spelt(place[0], place[1])
            watch.owners |= {k: kind for k, kind in owners.items() if kind.__module__ != "builtins"}
            if seen := [watch.nearest[key] for key in (0, *owners) if key in watch.nearest]:
                gap, time = min(seen)
                both = any({(k, True), (k, False)} <= watch.outcomes for k in (0, *owners))
                fired = ("size" if watch.whole else "age") * (both and place in trims.loops)
                gap = min(gap, sys.float_info.max)
                found["guards"].append((f"{where}:{place[2]}", gap, time, fired))
            if watch.size:
                found |= {"capacity": watch.size, "bound_by": where}
        return found

    def _describe(
        self, steps: list[Step], labels: list[str], due: list[timers.Timer]
    ) -> dict[str, Any]:
        step, path = steps[0], "".join(labels)
        values = list({id(each.value): each.value for each in steps}.values())
        counts = [entries_of(value) for value in values]
        found: dict[str, Any] = {
            "path": path,
            "type": "lru_cache" if type(step.value) is LRU_CACHE else type(step.value).__name__,
            "entries": None if None in counts else sum(filter(None, counts)),
            "keyed": is_a(step.value, (dict, set, LRU_CACHE)),
            "guards": [],
            "trimming": "unknown",
            "ids": list(map(id, values)),
            "way": [id(each.value) for each in step.upwards()][::-1],
            # Naming an object gives it a dictionary.
            "is_ours": (is_namespace(step) and len(step.value) < LEAST_TABLE)
            or labels[0].startswith(AGENT)
            or any(str(type(e.value).__module__).startswith(AGENT) for e in step.upwards()),
        }
        if found["is_ours"]:
            return found
        if is_of_a_harness(step, self._job):
            return found | {"of_a_harness": True}
        if any(is_a(each.value, WEAK) for each in islice(step.upwards(), 3)):
            weak = (each for each in referents(step.value)[-SAMPLE:] if is_a(each, weakref.ref))
            keys = [id(weakref.ref.__call__(each)) for each in weak]
            return found | {"path": path.removesuffix(".data"), "weakly": keys}
        if sample := _newest(step.value):
            each = len(sample) / (3 if type(step.value) is LRU_CACHE else 1)
            found["fds"] = round(_descriptors_in(sample) / each) * (found["entries"] or 0)
        if known := _declared(values) or self._timed_entries(step.value):
            return found | known
        if path not in self._trims:
            if not self._may_read:
                return found
            self._may_read -= 1
            self._trims[path] = read_code(step, labels, self._job, self._guards)
        trims = self._trims[path]
        found["keyed"] |= trims.keyed
        sweeps = [timer for timer in due if timer.functions & trims.evictors]
        if sweeps:
            found |= {"due": min(sweeps).due, "bound_by": min(sweeps).place}
        found["timer_adds"] = any(trims.adders and trims.adders <= each.functions for each in due)
        inside_a_cache = any(
            type(e.value) is LRU_CACHE and e.value.cache_info().maxsize for e in step.upwards()
        )
        doubt = (
            _of_native_code(step)
            or trims.escapes
            or (trims.wraps and found["keyed"])
            or inside_a_cache
            or sweeps
        )
        if not (doubt or {name for _, name in trims.evictors} - trims.unused):
            found["trimming"] = "by_key" if trims.by_key else "nothing"
        return found | self._seen_by(trims, step)

    def describe(
        self, anchors: list[int], way: list[int], newest: list[Any], wakings: list[Any]
    ) -> list[dict[str, Any]]:
        speller, children, self._may_read = Speller(), dict(newest), MOST_READ
        groups: dict[str, tuple[list[str], list[Step], list[int]]] = {}
        for address, anchor in self._finder.find(anchors, way).items():
            step = _holder_at(anchor, children.get(address))
            labels = speller.labels(step)
            if not labels[-1] and step.above and type(step.above.value) is not CellType:
                labels[-1] = f" → {type(step.value).__name__}"  # which is not the one named above
            _, steps, addresses = groups.setdefault("".join(labels), (labels, [], []))
            steps.append(step)
            addresses.append(address)
        due = list(timers.pending(dict(wakings))) if groups else []
        described = {}
        for labels, steps, addresses in groups.values():
            found = self._describe(steps, labels, due) | {"anchors": addresses}
            described[found["path"]] = found
        for watch in self._guards.watches.values():
            watch.nearest.clear()
            watch.outcomes.clear()
        return list(described.values())

    def counter(self, way: list[int], path: str) -> Any:
        """A function that gives a holder's entries."""
        if not (step := self._finder.find(way[-1:], way).get(way[-1])):
            return int
        if path == "pending tasks":  # the line that matters makes the task, and not its timer
            return timers.counter_of_tasks(_newest(step.value))
        return lambda: entries_of(step.value) or 0

    def close(self) -> None:
        self._guards.restore()
        free = ctypes.PyDLL(None).free
        while self._lost:
            free(ctypes.c_void_p(self._lost.pop()))
