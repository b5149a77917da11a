"""Enforcement: lets jobs in up to the estimated limit, and refuses the rest."""

import asyncio
import concurrent.futures
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

from leakcheck.model.errors import UsageError
from leakcheck.model.units import parse_duration, parse_size
from leakcheck.production.forks import reset_after_fork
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
        self._memory, self._on_leak = memory or self._own_rss, on_leak
        self._start_afresh()
        reset_after_fork.add(self)

    def _start_afresh(self) -> None:
        """A forked child has none of its parent's jobs, and its lock may have been taken."""
        self._snapshots = Snapshots()
        self._lock = threading.Lock()
        self._waiting: dict[Slot, None] = {}
        self._running: set[Slot] = set()
        self._recent: deque[tuple[float, bool]] = deque(maxlen=KEPT_JOBS)
        self._window_began = time.monotonic()
        self.refused = 0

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

    @property
    def in_flight(self) -> int:
        return len(self._running)

    def admit(self) -> Slot:
        """Around a job on a thread. Raises `Overloaded` instead of running it."""
        return Slot(self)

    def admit_async(self) -> Slot:
        return Slot(self)

    def _own_rss(self) -> int | None:
        self._snapshots.refresh()
        return self._snapshots.rss

    def _let_in(self) -> None:
        while self._waiting and self.in_flight < self.limit:
            # The newest first: under overload the oldest is about to give up anyway.
            slot, _ = self._waiting.popitem()
            self._running.add(slot)
            slot.turn.set_result(None)

    def _queue(self, slot: Slot) -> None:
        with self._lock:
            self._waiting[slot] = None
            self._let_in()

    def _require_turn(self, slot: Slot) -> None:
        with self._lock:
            if slot not in self._running:
                self.refused += 1
                self._waiting.pop(slot, None)
                raise Overloaded(f"{self.in_flight} jobs are in flight, of {self.limit} allowed")

    def _release(self, slot: Slot, outcome: tuple[float, bool] | None = None) -> None:
        with self._lock:
            self._waiting.pop(slot, None)
            self._running.discard(slot)
            self._recent.extend([outcome] if outcome else [])
            recent = self._take_window()
            self._let_in()
        try:
            if recent:
                self._adjust(recent)
        except Exception:  # from the caller's `memory` or `on_leak`, and not from this job
            logging.getLogger("leakcheck").exception(
                "Admission control could not adjust its limit."
            )

    def _take_window(self) -> list[tuple[float, bool]]:
        enough = WINDOW_SECONDS if len(self._recent) >= WINDOW_JOBS else LONGEST_WINDOW_SECONDS
        if (now := time.monotonic()) - self._window_began < enough:
            return []
        recent, self._window_began = sorted(self._recent), now
        self._recent.clear()
        return recent

    def _adjust(self, recent: list[tuple[float, bool]]) -> None:
        p95 = recent[int(0.95 * (len(recent) - 1))][0]
        failures = sum(failed for _, failed in recent) / len(recent)
        window = Window(p95, failures, self._memory() or 0)
        with self._lock:
            leaked = self.leak
            self._limit.update(window)
            self._let_in()
        if self.leak and not leaked:
            self._on_leak()


class Slot:
    """One job's place. A class, since `contextmanager` writes to the exception that passes."""

    def __init__(self, gate: Admission) -> None:
        self._gate = gate
        self.turn: Future[None] = Future()

    def __enter__(self) -> None:
        try:
            self._gate._queue(self)
            if not self.turn.done():
                concurrent.futures.wait([self.turn], self._gate._wait)
        except BaseException:
            self._gate._release(self)
            raise
        self._begin()

    async def __aenter__(self) -> None:
        try:
            self._gate._queue(self)
            if not self.turn.done():
                await asyncio.wait([asyncio.wrap_future(self.turn)], timeout=self._gate._wait)
        except BaseException:  # cancelled while it waited
            self._gate._release(self)
            raise
        self._begin()

    def _begin(self) -> None:
        self._gate._require_turn(self)
        self._began = time.monotonic()

    def __exit__(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        self._gate._release(self, (time.monotonic() - self._began, isinstance(error, Exception)))

    async def __aexit__(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        self.__exit__(None, error, None)
