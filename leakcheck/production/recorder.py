"""Records a worker's jobs in a job log. Nothing that goes wrong here reaches the job."""

import contextlib
import functools
import inspect
import itertools
import json
import os
import random
import socket
import threading
import traceback
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import datetime
from json.encoder import encode_basestring_ascii as quoted
from time import time, time_ns
from typing import Any, Self, TypeVar

from leakcheck.agent import traces
from leakcheck.agent.classify import CLASSES, classify
from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.units import parse_size
from leakcheck.production.logfile import LogFile
from leakcheck.production.snapshot import Snapshots

Function = TypeVar("Function", bound=Callable[..., Any])
Priority = float | str | None
MAX_STEPS = 100  # timed for each attempt
_current: ContextVar["Attempt | None"] = ContextVar("leakcheck_attempt", default=None)


def mark_step(name: str) -> None:
    """Marks the start of a step of the job being recorded, if there is one."""
    if attempt := _current.get():
        attempt.step(name)


def _seconds(nanoseconds: int) -> str:
    """Three times quicker than formatting a float."""
    digits = str(nanoseconds)
    return f"{digits[:-9]}.{digits[-9:-3]}"


def _identity(id: object, profile: str, priority: Priority, attempt: int) -> str:
    head = f'{{"id":{quoted(str(id))},"profile":{quoted(str(profile))},"attempt":{attempt:d}'
    if priority is None:
        return head
    label = f"{priority:.15g}" if isinstance(priority, int | float) else quoted(str(priority))
    return f'{head},"priority":{label}'


class Attempt:
    """One try at a job. Set `page` to a Playwright page to have it in the trace of a failure."""

    __slots__ = ("_fields", "_head", "_log", "_steps", "_token", "page")

    def __init__(self, log: "JobLog", fields: tuple[Any, ...]) -> None:
        self._log, self._fields, self._head = log, fields, ""
        self._steps: list[tuple[str, float]] = []
        self.page: Any = None

    def step(self, name: str) -> None:
        del self._steps[MAX_STEPS - 1 :]
        self._steps.append((name, time()))

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        try:
            self._head = self._log._begin(self, *self._fields)
        except Exception:
            self._log._file.dropped += 1
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        traced = self._log._wants_trace(error)
        self._end(error, (traces.capture(self.page) if self.page else {}) if traced else None)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        files: dict[str, bytes] | None = {} if self._log._wants_trace(error) else None
        try:
            if files is not None and self.page:
                files = await traces.capture_async(self.page)
        finally:
            self._end(error, files)

    def _outcome(self, error: BaseException | None, files: dict[str, bytes] | None) -> str:
        extra: dict[str, object] = {"status": "failed" if error is not None else "success"}
        if error is not None:
            extra["code"], extra["error"] = self._log._classify(error)
            extra["step"] = str(self._steps[-1][0]) if self._steps else None
        if files is not None:
            ends = [began for _, began in self._steps[1:]] + [time()]
            lines = [
                f"{name}: {end - began:.6f} s\n"
                for (name, began), end in zip(self._steps, ends, strict=False)
            ]
            lines += traceback.format_exception(error) if error is not None else []
            extra["trace"] = self._log._traces.save(
                {"txt": "".join(lines).encode(errors="replace"), **files}
            )
        return json.dumps(extra, separators=(",", ":"))[1:-1]

    def _end(self, error: BaseException | None, files: dict[str, bytes] | None) -> None:
        try:
            finished = time_ns()
            plain = error is None and files is None
            outcome = '"status":"success"' if plain else self._outcome(error, files)
            if self._head:
                self._log._finish(self._head, finished, outcome)
            _current.reset(self._token)
        except Exception:
            self._log._file.dropped += 1
        finally:
            self._log._active.discard(self)


class JobLog:
    """A job log that threads, tasks and processes can share.

    `rules` maps exception types to error classes, ahead of the built-in ones. `sample` is the share
    of successes that get a trace. `browsers` counts the open browsers, for the snapshots.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        max_size: str | int = "256MiB",
        sample: float = 0.001,
        rules: Mapping[type[BaseException], str] | None = None,
        browsers: Callable[[], int] | None = None,
    ) -> None:
        self._rules = dict(rules or {})
        for name in set(self._rules.values()) - set(CLASSES):
            raise UsageError(f"{name!r} is not an error class.{suggest(name, CLASSES)}")
        self._file = LogFile(os.path.abspath(path), int(parse_size(max_size)))
        self._traces = traces.Traces(f"{self._file.path}.traces")
        self._sample, self._browsers, self._random = sample, browsers, random.Random()
        self._snapshots = Snapshots()
        self._reported = 0
        self._after_fork()
        os.register_at_fork(after_in_child=self._after_fork)

    @property
    def dropped(self) -> int:
        """Rows that this process could not write. The log says so too, once it can."""
        return self._file.dropped

    def attempt(
        self,
        id: object = None,
        *,
        profile: str = "default",
        priority: Priority = None,
        attempt: int = 1,
        enqueued_at: float | datetime | None = None,
    ) -> Attempt:
        """A context manager, for `with` or `async with`, around one try at a job."""
        return Attempt(self, (id, profile, priority, attempt, enqueued_at))

    def job(
        self, *, profile: str | None = None, priority: Priority = None
    ) -> Callable[[Function], Function]:
        """A decorator that records each call of a plain or async function."""

        def decorate(function: Function) -> Function:
            fields = (None, profile or function.__name__, priority, 1, None)

            def plain(*arguments: Any, **options: Any) -> Any:
                with Attempt(self, fields):
                    return function(*arguments, **options)

            async def awaited(*arguments: Any, **options: Any) -> Any:
                async with Attempt(self, fields):
                    return await function(*arguments, **options)

            wrapper = awaited if inspect.iscoroutinefunction(function) else plain
            return functools.wraps(function)(wrapper)  # type: ignore[return-value]

        return decorate

    def enqueued(
        self,
        id: object,
        *,
        profile: str = "default",
        priority: Priority = None,
        attempt: int = 1,
    ) -> float:
        """Notes a job that is waiting, so that it shows even if it never starts. Gives the time."""
        now = time()
        with contextlib.suppress(Exception):
            self._write(f'{_identity(id, profile, priority, attempt)},"enqueuedAt":{now:.6f}')
        return now

    def _after_fork(self) -> None:
        self._process = quoted(f"{socket.gethostname()}:{os.getpid()}")
        self._ids = (f"{os.urandom(5).hex()}-", itertools.count())
        self._active: set[Attempt] = set()
        self._at_start = self._at_end = ""

    def _refresh(self) -> None:
        if self._snapshots.refresh() or not self._at_start:
            values = {"rss": self._snapshots.rss, "cpu": round(self._snapshots.cpu, 2)}
            with contextlib.suppress(Exception):
                values |= {"browsers": int(self._browsers())} if self._browsers else {}
                self._file.check()
            self._at_start, self._at_end = (
                "".join(f',"{name}{when}":{value}' for name, value in values.items())
                for when in ("Start", "End")
            )

    def _begin(
        self,
        attempt: Attempt,
        id: object,
        profile: str,
        priority: Priority,
        number: int,
        enqueued: float | datetime | None,
    ) -> str:
        self._active.add(attempt)
        self._refresh()
        started = _seconds(time_ns())
        enqueued = enqueued.timestamp() if isinstance(enqueued, datetime) else enqueued
        waited_from = started if enqueued is None else f"{enqueued:.6f}"
        id = f"{self._ids[0]}{next(self._ids[1])}" if id is None else id
        head = (
            f'{_identity(id, profile, priority, number)},"enqueuedAt":{waited_from},'
            f'"startedAt":{started},"worker":{quoted(threading.current_thread().name)},"process":{self._process}'
        )
        # Written now too, so that a job that hangs or is killed still shows.
        self._write(head)
        return f'{head}{self._at_start},"tasksStart":{len(self._active)}'

    def _finish(self, head: str, finished: int, outcome: str) -> None:
        self._refresh()
        self._write(
            f'{head},"finishedAt":{_seconds(finished)},{outcome}'
            f'{self._at_end},"tasksEnd":{len(self._active)}'
        )

    def _write(self, row: str) -> None:
        if (lost := self._file.dropped - self._reported) == 0:
            self._file.append(f"{row}}}\n".encode())
        elif self._file.append(f'{row},"dropped":{lost}}}\n'.encode()):
            self._reported += lost

    def _wants_trace(self, error: BaseException | None) -> bool:
        return (
            error is not None or self._random.random() < self._sample
        ) and self._traces.wants_one()

    def _classify(self, error: BaseException) -> tuple[str, str]:
        code, category = classify(error)
        return code, next(
            (c for kind, c in self._rules.items() if isinstance(error, kind)), category
        )
