"""The program's own pending work: an event loop's timers, and sleeping tasks and threads."""

import ast
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, CoroutineType, FrameType
from typing import Any, NamedTuple

from ..clock import monotonic
from ..objects import instances, is_a, referents, threading
from ..places import INSTRUMENT, LIBRARY, distance, spelt
from .code import source_of

PENDING = {"asyncio.events": "TimerHandle", "uvloop.loop": "TimerHandle", "greenlet": "greenlet"}


class Timer(NamedTuple):
    due: float  # on the monotonic clock
    functions: set[tuple[str, str]]  # that will go on, or be called: each file and name
    place: str


def _place(frame: FrameType) -> str:
    return spelt(frame.f_code.co_filename, frame.f_lineno)


def _named(codes: Iterable[CodeType | None]) -> set[tuple[str, str]]:
    return {(code.co_filename, code.co_name) for code in codes if code}


def _is_handle(value: object) -> bool:
    return type(value).__name__ == "TimerHandle"  # asyncio's, or uvloop's


def _frames_of(coroutine: Any) -> Iterator[FrameType]:
    while type(coroutine) is CoroutineType and coroutine.cr_frame:
        yield coroutine.cr_frame
        coroutine = coroutine.cr_await


def task_of(handle: Any) -> Any:
    """The one that it will wake."""
    inside = referents(handle) if _is_handle(handle) else []
    for argument in referents(*(each for each in inside if type(each) is tuple)):
        if type(argument).__name__ == "Future":
            for callback, _ in argument._callbacks or ():
                if hasattr(task := getattr(callback, "__self__", None), "get_coro"):
                    return task
    return None


def _callback_of(handle: Any) -> Any:
    return next((e for e in referents(handle) if callable(e) and not is_a(e, type)), None)


def timer_of(value: Any) -> Timer | None:
    """Of a loop's handle, or a `threading.Timer`."""
    if type(value) is getattr(threading(), "Timer", None):
        callback, due = value.function, monotonic() + value.interval
    elif _is_handle(value) and not value.cancelled():
        if frames := list(_frames_of(task.get_coro())) if (task := task_of(value)) else []:
            nearest = min(frames, key=lambda frame: distance(frame.f_code.co_filename))
            return Timer(value.when(), _named(f.f_code for f in frames), _place(nearest))
        callback, due = _callback_of(value), value.when()
    else:
        return None
    code, name = getattr(callback, "__code__", None), getattr(callback, "__name__", "")
    return Timer(
        due, _named([code]), spelt(code.co_filename, code.co_firstlineno) if code else name
    )


def sleeps_in_a_loop(handle: Any) -> bool:
    """Such a task's timer ends nothing, as it will only set another."""
    task = task_of(handle)
    for frame in _frames_of(task.get_coro()) if task else ():
        for node in ast.walk(ast.parse(source_of(frame.f_code.co_filename))):
            if isinstance(node, ast.While) and node.lineno <= frame.f_lineno <= (
                node.end_lineno or 0
            ):
                return True
    return False


def counter_of_tasks(handles: list[Any]) -> Callable[[], int]:
    """Counts the tasks that run the coroutine which most of those handles will wake."""

    def code_of(task: Any) -> object:
        return getattr(task.get_coro(), "cr_code", None)

    if not (tasks := list(filter(None, map(task_of, handles)))):
        return int
    loop, code = tasks[0].get_loop(), Counter(map(code_of, tasks)).most_common(1)[0][0]
    return lambda: sum(code_of(each) is code for each in sys.modules["asyncio"].all_tasks(loop))


def _stack(frame: FrameType | None) -> list[FrameType]:
    return [frame, *_stack(frame.f_back)] if frame else []


def pending(wakings: dict[int, float]) -> Iterator[Timer]:
    """`wakings` has the time at which each sleeping thread wakes, by its id in the system."""
    threads = threading().enumerate() if threading() else []
    frames = sys._current_frames()
    for native in wakings.keys() - {thread.native_id for thread in threads}:
        yield Timer(wakings[native], set(), "a native thread")
    for thread in threads:
        if thread.native_id in wakings and (stack := _stack(frames.get(thread.ident))):
            nearest = min(stack, key=lambda frame: distance(frame.f_code.co_filename))
            called = getattr(getattr(thread, "function", None), "__code__", None)
            names = _named([called, *(frame.f_code for frame in stack)])
            # A library's idle worker, which waits for a job and not for the time.
            idle = any(file.endswith("queue.py") for file, _ in names)
            if distance(nearest.f_code.co_filename) < (LIBRARY if idle else INSTRUMENT):
                place = (
                    spelt(called.co_filename, called.co_firstlineno) if called else _place(nearest)
                )
                yield Timer(wakings[thread.native_id], names, place)
    for each in instances(getattr(sys.modules.get(m), name, None) for m, name in PENDING.items()):
        if timer := timer_of(each):
            yield timer
        # gevent's timers are native, but its `sleep` still has its argument.
        elif (stack := _stack(getattr(each, "gr_frame", None))) and (
            delays := [f.f_locals.get("seconds") for f in stack if f.f_code.co_name == "sleep"]
        ):
            names = _named(frame.f_code for frame in stack)
            yield Timer(monotonic() + (delays[0] or 0), names, _place(stack[-1]))
