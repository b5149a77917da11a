"""Calls back between the lines of the user's own code, on every thread."""

import ctypes
import sys
from _thread import get_ident
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..objects import threading
from ..places import LIBRARY, OWN, Place, blame, distance, stack_of

TRACE_FUNCTION = ctypes.PYFUNCTYPE(
    ctypes.c_int, *[ctypes.c_void_p] * 2, ctypes.c_int, ctypes.c_void_p
)
_keep_alive: list[object] = []


def hook_all_threads(kind: str, callback: Any) -> None:
    """`kind` is trace or profile."""
    if module := threading():
        getattr(module, f"set{kind}")(callback)
    if sys.version_info >= (3, 12):
        getattr(sys, f"_set{kind}allthreads")(callback)
        return
    # Before 3.12 a thread can only hook itself, so each is given a hook that makes it do so.

    def begin(*_: object) -> int:
        getattr(sys, f"set{kind}")(callback)
        return 0

    hook = TRACE_FUNCTION(begin)
    _keep_alive.append(hook)
    api = ctypes.PyDLL(None)
    for name in ("PyInterpreterState_Get", "PyInterpreterState_ThreadHead", "PyThreadState_Next"):
        getattr(api, name).restype = ctypes.c_void_p
    interval = sys.getswitchinterval()
    sys.setswitchinterval(10)  # no thread may end while the list is walked
    state = api.PyInterpreterState_ThreadHead(ctypes.c_void_p(api.PyInterpreterState_Get()))
    while state:
        api[f"_PyEval_Set{kind.title()}"](ctypes.c_void_p(state), hook, None)
        state = api.PyThreadState_Next(ctypes.c_void_p(state))
    sys.setswitchinterval(interval)


class Stepper:
    """`after(place)` is told which line has just run; None is code that is not followed."""

    def __init__(self, after: Callable[[Place | None], None], into_libraries: bool) -> None:
        self._after, self._depth = after, LIBRARY if into_libraries else OWN
        self._running: dict[int, Place | None] = {}
        self._active, self._previous = True, threading() and threading().gettrace()  # coverage's
        # A hook sees only calls that begin after it, and a worker's own loop has begun.
        for top in sys._current_frames().values():
            frame: FrameType | None = top
            while frame:
                if distance(frame.f_code.co_filename) == OWN and not frame.f_trace:
                    frame.f_trace = self._on_event
                frame = frame.f_back
        hook_all_threads("trace", self._on_event)

    def stop(self) -> None:
        self._active = False
        hook_all_threads("trace", self._previous)

    def _on_event(self, frame: FrameType, event: str, _argument: object) -> Any:
        if not self._active or distance(frame.f_code.co_filename) > self._depth:
            return None
        self._after(self._running.get(get_ident()))
        place = blame(stack_of(frame.f_back if event == "return" else frame))
        self._running[get_ident()] = place if place and distance(place[0]) <= self._depth else None
        return self._on_event
