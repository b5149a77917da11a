"""One try at a job, from its start to however it really ends."""

import contextlib
import traceback
from contextvars import ContextVar
from time import time
from typing import Any, Self

from leakcheck.agent import traces
lazy from leakcheck.production.recorder import JobLog

MAX_STEPS = 100  # timed for each attempt
_current: ContextVar[Attempt | None] = ContextVar("leakcheck_attempt", default=None)


def mark_step(name: str) -> None:
    """Marks the start of a step of the job being recorded, if there is one."""
    if attempt := _current.get():
        attempt.step(name)


class Attempt:
    """Set `page` to a Playwright page to have it in the trace of a failure."""

    __slots__ = ("_fields", "_log", "_outer", "_steps", "page")

    def __init__(self, log: JobLog, fields: tuple[Any, ...]) -> None:
        self._log, self._fields = log, fields
        self._steps: list[tuple[str, float]] = []
        self.page: Any = None

    def step(self, name: str) -> None:
        del self._steps[MAX_STEPS - 1 :]
        self._steps.append((name, time()))

    def resume(self) -> None:
        self._outer = _current.get()
        _current.set(self)

    def suspend(self) -> None:
        # A token would not do: a generator may be closed from another context.
        if _current.get() is self:
            _current.set(self._outer)

    def __enter__(self) -> Self:
        self.resume()
        self._log._begin(self, *self._fields)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        error = _failure(error)
        traced = self._log._wants_trace(error)
        self._end(error, (traces.capture(self.page) if self.page else {}) if traced else None)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        error = _failure(error)
        files: dict[str, bytes] | None = {} if self._log._wants_trace(error) else None
        try:
            if files is not None and self.page:
                files = await traces.capture_async(self.page)
        finally:
            self._end(error, files)

    def _trace(self, error: BaseException | None) -> bytes:
        ends = [began for _, began in self._steps[1:]] + [time()]
        lines = [
            f"{name}: {end - began:.6f} s\n"
            for (name, began), end in zip(self._steps, ends, strict=False)
        ]
        lines += traceback.format_exception(error) if error is not None else []
        return "".join(lines).encode(errors="replace")

    def _end(self, error: BaseException | None, files: dict[str, bytes] | None) -> None:
        self.suspend()
        trace = None
        if files is not None:
            with contextlib.suppress(Exception):
                trace = self._log._traces.save({"txt": self._trace(error), **files})
        self._log._finish(self, error, self._steps[-1][0] if self._steps else None, trace)


def _failure(error: BaseException | None) -> BaseException | None:
    """A generator whose reader has had enough did not fail."""
    return None if isinstance(error, GeneratorExit) else error
