"""Finds the native call that takes a reference and never gives it back."""

import contextlib
import sys
from collections import Counter
from types import FrameType
from typing import Any

from ..objects import referents
from ..places import Place, blame, stack_of
from .stepping import hook_all_threads

MOST_WATCHED = 64  # objects within reach of one call
STANDARD = (None, "builtins", "sys", "gc")


class References:
    """Counts the references to objects of the lost type before and after each native call.

    The objects are those that the caller's names, or the values just returned to it, lead to.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind.rpartition(".")[2]
        self._returned: list[Any] = []
        self._before: list[tuple[list[Any], list[int]]] = []
        self.gained: Counter[tuple[Place | None, str]] = Counter()
        self._active = True
        hook_all_threads("profile", self._on_event)

    def stop(self) -> None:
        self._active, self._returned = False, []
        hook_all_threads("profile", None)

    def _within_reach(self, frame: FrameType) -> list[Any]:
        near = [*self._returned, *frame.f_locals.values()][:MOST_WATCHED]
        near += referents(
            *(e for e in near if type(e) in (dict, list, tuple) and len(e) < MOST_WATCHED)
        )
        return list({id(each): each for each in near if type(each).__name__ == self._kind}.values())

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if not self._active:
            sys.setprofile(None)
        elif event == "return":
            self._returned = [argument]
        elif event.startswith("c_"):
            owner = type(getattr(argument, "__self__", None)).__module__
            module = getattr(argument, "__module__", None) or owner
            if module in STANDARD:
                return
            if event == "c_call":
                watched = self._within_reach(frame)
                self._before.append((watched, list(map(sys.getrefcount, watched))))
                return
            with contextlib.suppress(IndexError):
                watched, counts = self._before.pop()
                place = blame(stack_of(frame))
                name = f"{module}.{argument.__name__}"
                after = map(sys.getrefcount, watched)
                self.gained[place, name] += sum(b > a for a, b in zip(counts, after, strict=True))
