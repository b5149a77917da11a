"""Finds and empties the containers that declare their own size."""

import functools
import gc
import sys
from collections import Counter, deque
from collections.abc import Callable
from itertools import compress, islice
from typing import Any, NamedTuple

LRU_CACHE = type(functools.lru_cache(print))
LRU_NAME = "(lru_cache, "
UNBOUNDED = (None, float("inf"))
RECENT = 16  # entries; one that stays among these is in constant use, and is never evicted


class Container(NamedTuple):
    name: str
    capacity: float
    entries: Callable[[], float]
    clear: Callable[[], None]
    recent: Callable[[], list[object]] = list


def _recent_in_lru_cache(found: object) -> list[object]:
    # Each entry is two or three referents, oldest first, and a few of the cache's own follow.
    return gc.get_referents(found)[-3 * (RECENT + 2) :]


def _recent_in_cachetools(found: Any) -> list[object]:
    order, values = (vars(found).get(name, {}) for name in ("_LRUCache__order", "_Cache__data"))
    return [values.get(key) for key in list(islice(reversed(order), RECENT))]


def _describe(found: Any) -> Container:
    if isinstance(found, LRU_CACHE):
        size = found.cache_info().maxsize
        owner = f"{found.__module__}.{getattr(found, '__qualname__', 'lru_cache')}"
        name = f"{owner} {LRU_NAME}maxsize={size})"
        recent = functools.partial(_recent_in_lru_cache, found)
        return Container(name, size, lambda: found.cache_info().currsize, found.cache_clear, recent)  # type: ignore[arg-type]
    kind = type(found).__name__
    if isinstance(found, deque):
        return Container(f"{kind}(maxlen={found.maxlen})", found.maxlen, found.__len__, found.clear)  # type: ignore[arg-type]
    name = f"{kind}(maxsize={found.maxsize})"
    recent = functools.partial(_recent_in_cachetools, found)
    return Container(name, found.maxsize, lambda: found.currsize, found.clear, recent)


def with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(with_subclasses, type.__subclasses__(kind)))


class Caches:
    """Compares two looks, so that only containers still growing are ever touched."""

    def __init__(self) -> None:
        self._seen: list[tuple[Container, float]] = []
        self._candidates: dict[str, list[Container]] = {}
        self._recent_ids: set[int] = set()
        self._hot: list[object] = []

    def survey(self) -> None:
        kinds = {LRU_CACHE, *with_subclasses(deque)}
        if cachetools := getattr(sys.modules.get("cachetools"), "Cache", None):
            kinds |= with_subclasses(cachetools)
        # Selected by type() and in C: a heap may hold millions, and proxies fake __class__.
        everything = gc.get_objects()
        selected = compress(everything, map(kinds.__contains__, map(type, everything)))
        bounded = (each for each in map(_describe, selected) if each.capacity not in UNBOUNDED)
        self._seen = [(container, container.entries()) for container in bounded]

    def compare(self) -> list[dict[str, object]]:
        """Those with room left. An idle lru_cache is listed too: it may grow in another worker."""
        sizes = [(each, before, each.entries()) for each, before in self._seen]
        grew = Counter(each.name for each, before, now in sizes if before < now < each.capacity)
        self._candidates = {}
        for each, before, now in sizes:
            # Where several of a kind grow, there is one for each user or key, and all will fill.
            if grew[each.name] > 1 or (
                0 < now < each.capacity and (now > before or LRU_NAME in each.name)
            ):
                self._candidates.setdefault(each.name, []).append(each)
        self._seen = []
        return [
            {
                "name": name,
                "grew": name in grew,
                "entries": sum(container.entries() for container in group),
                "capacity": sum(container.capacity for container in group),
            }
            for name, group in self._candidates.items()
        ]

    def keep(self, names: list[str]) -> None:
        self._candidates = {name: self._candidates.get(name, []) for name in names}
        self._recent_ids = {id(each) for name in names for each in self._recent(name)}

    def _recent(self, name: str) -> list[object]:
        return [each for group in self._candidates.get(name, []) for each in group.recent()]

    def clear(self, name: str, spare_hot: bool) -> float:
        """Gives the number of entries that it held. Spared ones stay until the next call."""
        if name not in self._candidates:  # this worker has started since the survey
            self.survey()
            self._candidates[name] = [
                each for each, _ in self._seen if each.name == name and LRU_NAME in name
            ]
            self._seen = []
        self._hot = (
            [e for e in self._recent(name) if id(e) in self._recent_ids] if spare_hot else []
        )
        group = self._candidates.get(name, [])
        entries = sum(container.entries() for container in group)
        for container in group:
            container.clear()
        return entries
