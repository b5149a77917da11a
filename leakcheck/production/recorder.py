"""Records a worker's jobs in a job log. Nothing that goes wrong here reaches the job."""

import contextlib
import functools
import itertools
import os
import random
import socket
import threading
import weakref
from collections.abc import Callable, Mapping
from datetime import datetime
from time import time, time_ns
from typing import Any, TypeVar

from leakcheck.agent import traces
from leakcheck.agent.classify import CLASSES, classify
from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.units import parse_size
from leakcheck.production.attempt import Attempt
from leakcheck.production.decorating import recorded
from leakcheck.production.fields import Priority, epoch, identity, quoted, seconds
from leakcheck.production.forks import reset_after_fork
from leakcheck.production.logfile import LogFile
from leakcheck.production.snapshot import Snapshots

Function = TypeVar("Function", bound=Callable[..., Any])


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
        self._sample, self._browsers = float(sample), browsers
        self._start_afresh()
        reset_after_fork.add(self)
        weakref.finalize(self, self._file.flush)

    @property
    def dropped(self) -> int:
        """Rows of this process that are not in the log. Some may yet be written."""
        return self._file.unwritten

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
        """A decorator that records each call of a function: plain, async or a generator."""

        def decorate(function: Function) -> Function:
            name = profile or getattr(function, "__name__", "default")
            new_attempt = functools.partial(Attempt, self, (None, name, priority, 1, None))
            return recorded(function, new_attempt)  # type: ignore[return-value]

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
        try:
            self._file.append(f'{identity(id, profile, priority, attempt)},"enqueuedAt":{now:.6f}')
        except Exception as error:
            self._file.lose(error)
        return now

    def _close(self, id: object, code: str | None) -> None:
        """Ends another process's open attempt: as failed with that code, or else as cancelled."""
        status = f'"failed","error":"unknown","code":{quoted(code)}' if code else '"cancelled"'
        self._file.append(f'{{"id":{quoted(id)},"closedAt":{time():.6f},"status":{status}')

    def _start_afresh(self) -> None:
        self._file.forget()
        self._process = quoted(f"{socket.gethostname()}:{os.getpid()}")
        self._ids = (f"{os.urandom(5).hex()}-", itertools.count())
        self._random, self._snapshots = random.Random(), Snapshots()
        self._active: dict[Attempt, tuple[str, int]] = {}  # each one's row so far, and its start
        self._at_start: str | None = None
        self._at_end = ""

    def _refresh(self) -> None:
        if self._snapshots.refresh() or self._at_start is None:
            values = {"rss": self._snapshots.rss, "cpu": round(self._snapshots.cpu, 2)}
            with contextlib.suppress(Exception):
                values |= {"browsers": int(self._browsers())} if self._browsers else {}
            self._at_start, self._at_end = (
                "".join(f',"{name}{when}":{n}' for name, n in values.items() if n is not None)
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
    ) -> None:
        if attempt in self._active:  # it goes on in the generator that it returned
            return
        try:
            self._refresh()
            started = seconds(now := time_ns())
            id = f"{self._ids[0]}{next(self._ids[1])}" if id is None else id
            head = (
                f"{identity(id, profile, priority, number)}"
                f',"enqueuedAt":{(enqueued is not None and epoch(enqueued)) or started}'
                f',"startedAt":{started},"worker":{quoted(threading.current_thread().name)}'
                f',"process":{self._process}'
            )
            # Written now too, so that a job that hangs or is killed still shows.
            self._file.append(head)
            tasks = len(self._active) + 1
            self._active[attempt] = f'{head}{self._at_start},"tasksStart":{tasks}', now
        except Exception as error:
            self._file.lose(error)

    def _finish(
        self, attempt: Attempt, error: BaseException | None, step: str | None, trace: str | None
    ) -> None:
        if not (begun := self._active.pop(attempt, None)):  # as in a child that the job forked
            return
        try:
            finished = seconds(max(begun[1], time_ns()))  # the clock may have been set back
            outcome = '"success"' if error is None else self._failure(error, step)
            outcome += f',"trace":"{trace}"' if trace else ""
            self._refresh()
            self._file.append(
                f'{begun[0]},"finishedAt":{finished},"status":{outcome}'
                f'{self._at_end},"tasksEnd":{len(self._active) + 1}'
            )
        except Exception as cause:
            self._file.lose(cause)

    def _wants_trace(self, error: BaseException | None) -> bool:
        return (
            error is not None or self._random.random() < self._sample
        ) and self._traces.wants_one()

    def _failure(self, error: BaseException, step: str | None) -> str:
        code, category = classify(error)
        category = next((c for kind, c in self._rules.items() if isinstance(error, kind)), category)
        where = "" if step is None else f',"step":{quoted(step)}'
        return f'"failed","code":{quoted(code)},"error":"{category}"{where}'
