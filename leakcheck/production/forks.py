"""Resets objects in a forked child. One hook serves them all, since none can be unregistered."""

import os
from typing import Protocol
from weakref import WeakSet


class Resettable(Protocol):
    def _start_afresh(self) -> None: ...


reset_after_fork: WeakSet[Resettable] = WeakSet()


def _reset() -> None:
    for each in reset_after_fork:
        each._start_afresh()


os.register_at_fork(after_in_child=_reset)
