"""Where async jobs run: on a loop of their own, or on the one that their caller uses."""

import asyncio
import contextlib
import functools
import inspect
import threading
import warnings
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from .workload import BadTarget


async def _wait(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


class EventLoop:
    """One loop for the whole run. It keeps running in the quiet, so backlogs can drain."""

    @functools.cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()

        def run() -> None:
            with contextlib.closing(loop):
                loop.run_forever()

        threading.Thread(target=run, name="leakcheck-loop", daemon=True).start()
        return loop

    @property
    def in_use(self) -> bool:
        return "loop" in vars(self)

    def finish(self, result: Any) -> Any:
        """The result itself, or what awaiting it gives."""
        if not inspect.isawaitable(result):
            return result
        future = asyncio.run_coroutine_threadsafe(_wait(result), self.loop)
        future.add_done_callback(lambda _: self.wake())
        self.run_until(future.done)
        return future.result()

    def run_until(self, done: Callable[[], bool]) -> None:
        """Where the loop needs the calling thread, it gets it until a `wake` finds `done`."""

    def wake(self) -> None:
        """From any thread."""

    def close(self) -> None:
        if self.in_use:
            self.loop.call_soon_threadsafe(self.loop.stop)


class CallersLoop(EventLoop):
    """Connections and tasks are tied to the loop that made them, so jobs have to run on it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._interrupted: Any = asyncio._get_running_loop()
        self._spinning = self._is_own = False

    @functools.cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._interrupted and not hasattr(self._interrupted, "_run_once"):
            raise BadTarget(
                f"An async job cannot run on the caller's {type(self._interrupted).__module__} loop"
                " while that waits for this call. Use asyncio's own loop, or call from plain code."
            )
        with contextlib.suppress(RuntimeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that there was none yet
            if not (loop := self._interrupted or asyncio.get_event_loop()).is_closed():
                return loop
        self._is_own = True
        return asyncio.new_event_loop()

    @contextlib.contextmanager
    def _reentered(self) -> Iterator[None]:
        """A running loop is in the middle of a turn, and of the task that called leakcheck."""
        loop = self._interrupted
        task, due = asyncio.current_task(loop), len(loop._ready)
        if task:
            asyncio.tasks._leave_task(loop, task)
        try:
            yield
        finally:
            for _ in range(due):  # that turn has counted on as many callbacks
                loop.call_soon(int)
            if task:
                asyncio.tasks._enter_task(loop, task)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Meanwhile a plain job finds no running loop, here as on the other workers."""
        can_reenter = hasattr(self._interrupted, "_run_once")
        with self._reentered() if can_reenter else contextlib.nullcontext():
            asyncio._set_running_loop(None)
            try:
                yield
            finally:
                asyncio._set_running_loop(self._interrupted)

    def run_until(self, done: Callable[[], bool]) -> None:
        if not self.in_use or threading.get_ident() != self._thread:
            return
        self._spinning = True
        try:
            asyncio._set_running_loop(self._interrupted)
            while not done():
                self._interrupted._run_once() if self._interrupted else self.loop.run_forever()
        finally:
            self._spinning = False
            asyncio._set_running_loop(None)

    def _pause(self) -> None:
        if self._spinning and not self._interrupted:
            self.loop.stop()

    def wake(self) -> None:
        if self.in_use and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self._pause)

    def close(self) -> None:
        if self._is_own:
            self.loop.close()
