"""Enforcement: lets jobs in up to the estimated limit, and refuses the rest."""

import asyncio
import concurrent.futures
import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from typing import Any, Self

from leakcheck.model.errors import UsageError
from leakcheck.model.units import parse_duration, parse_size
from leakcheck.production.limit import Limit, Window
from leakcheck.production.snapshot import Snapshots

WINDOW_SECONDS, WINDOW_JOBS = 0.5, 20  # both, so that a P95 means something
LONGEST_WINDOW_SECONDS = 5.0
KEPT_JOBS = 1000
WAIT_SHARE = 0.25  # of the knee's P95: a queue this short keeps every slot busy


class Overloaded(Exception):
    """The job was refused. Answer 503, or put it back on its queue."""


def _log_leak() -> None:
    logging.getLogger("leakcheck").error(
        "Memory did not come back with fewer jobs in flight: this is a leak, and throttling ends."
    )


class Admission:
    """For one process, across its threads and tasks.

    `wait` is how long a job may queue for a slot; `memory` reads the bytes to hold under
    `max_memory`, and defaults to this process's RSS.
    """

    def __init__(
        self,
        knee: int,
        p95: str | float | None = None,
        *,
        max_memory: str | int | None = None,
        wait: str | float | None = None,
        memory: Callable[[], int] | None = None,
        on_leak: Callable[[], None] = _log_leak,
    ) -> None:
        if not isinstance(knee, int) or knee < 1:
            raise UsageError(f"The knee is a concurrency of 1 or more, not {knee!r}.")
        seconds = parse_duration(p95) if p95 else None
        self._limit = Limit(knee, seconds, parse_size(max_memory) if max_memory else None)
        self._wait = WAIT_SHARE * (seconds or 0) if wait is None else parse_duration(wait)
        self._snapshots = Snapshots()
        self._memory, self._on_leak = memory or self._own_rss, on_leak
        self._lock = threading.Lock()
        self._waiting: dict[Future[None], None] = {}
        self._recent: deque[tuple[float, bool]] = deque(maxlen=KEPT_JOBS)
        self._window_began = time.monotonic()
        self.in_flight = self.refused = 0

    @classmethod
    def from_result(cls, result: Any, **options: Any) -> Self:
        """From a `Diagnosis`, or the object that `--json` printed."""
        capacity = (result if isinstance(result, dict) else result.to_dict())["capacity"]
        if not capacity or not capacity["knee"]:
            raise UsageError(
                "That result has no knee. Step the load higher with --max-concurrency."
            )
        return cls(capacity["knee"], capacity["p95"], **options)

    @property
    def limit(self) -> int:
        return self._limit.value

    @property
    def leak(self) -> bool:
        return self._limit.leak

    @contextlib.contextmanager
    def admit(self) -> Iterator[None]:
        """Around a job on a thread. Raises `Overloaded` instead of running it."""
        with self._queued() as turn:
            if not turn.done():
                concurrent.futures.wait([turn], self._wait)
        with self._running():
            yield

    @contextlib.asynccontextmanager
    async def admit_async(self) -> AsyncIterator[None]:
        with self._queued() as turn:
            if not turn.done():
                await asyncio.wait([asyncio.wrap_future(turn)], timeout=self._wait)
        with self._running():
            yield

    def _own_rss(self) -> int:
        self._snapshots.refresh()
        return self._snapshots.rss

    def _let_in(self) -> None:
        while self._waiting and self.in_flight < self.limit:
            # The newest first: under overload the oldest is about to give up anyway.
            turn, _ = self._waiting.popitem()
            self.in_flight += 1
            turn.set_result(None)

    @contextlib.contextmanager
    def _queued(self) -> Iterator[Future[None]]:
        turn: Future[None] = Future()
        with self._lock:
            self._waiting[turn] = None
            self._let_in()
        try:
            yield turn
        except BaseException:  # cancelled while it waited
            with self._lock:
                self._waiting.pop(turn, None)
                self.in_flight -= turn.done()
                self._let_in()
            raise
        with self._lock:
            if not turn.done():
                del self._waiting[turn]
                self.refused += 1
                raise Overloaded(f"{self.in_flight} jobs are in flight, of {self.limit} allowed")

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        began, failed = time.monotonic(), False
        try:
            yield
        except Exception:
            failed = True
            raise
        finally:
            with self._lock:
                self.in_flight -= 1
                leaked = self.leak
                try:
                    self._observe(began, failed)
                finally:
                    self._let_in()
                found_leak = self.leak and not leaked
            if found_leak:
                self._on_leak()

    def _observe(self, began: float, failed: bool) -> None:
        now = time.monotonic()
        self._recent.append((now - began, failed))
        enough = WINDOW_SECONDS if len(self._recent) >= WINDOW_JOBS else LONGEST_WINDOW_SECONDS
        if now - self._window_began >= enough:
            times = sorted(seconds for seconds, _ in self._recent)
            failures = sum(failure for _, failure in self._recent) / len(times)
            self._recent.clear()
            self._window_began = now
            self._limit.update(
                Window(times[int(0.95 * (len(times) - 1))], failures, self._memory())
            )
