"""Calls the job from threads or from asyncio tasks, one stretch at a time."""

import asyncio
import contextvars
import functools
import inspect
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from time import sleep
from typing import Any

from .clock import monotonic_ns
from .failures import Failures
from .journal import BUFFER_BYTES, JOB, Journal
from .loops import EventLoop
from .workload import LAZY, BadTarget, require_run

NANOSECOND = 1e-9
Function = Callable[..., Any]


class Abandoned(BaseException):
    """Raised in a job that hangs, to get its thread back."""


def end_forked_child(error: BaseException) -> None:
    """As the interpreter would, had the job been the whole program."""
    code = error.code if isinstance(error, SystemExit) else error
    if isinstance(code, BaseException):
        sys.excepthook(type(code), code, code.__traceback__)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code if isinstance(code, int) else code is not None)


class Driver:
    """A schedule yields each job's due time, or 0 for "as soon as a worker is free".

    Schedules are iterators written in C, which threads can share without a lock. The deadline
    is in memory shared with the controller, so a stop needs no turn at the GIL.
    """

    def __init__(
        self,
        job: Function,
        events: EventLoop,
        journal: Journal,
        deadline: memoryview,
        fatal: tuple[type[BaseException], ...] = (),
        tidy_thread: Callable[[], None] = lambda: None,
    ) -> None:
        """The first exception of a `fatal` type ends the run."""
        self.failures = Failures()
        self.stopped_by: BaseException | None = None
        self.job, self._events, self._journal, self._deadline = job, events, journal, deadline
        self._fatal: tuple[type[BaseException], ...] = (BadTarget, *fatal)
        self._tidy_thread, self._pid = tidy_thread, os.getpid()
        self._is_async: bool | None = True if inspect.iscoroutinefunction(job) else None
        self._context = contextvars.copy_context()
        self._orders: list[SimpleQueue[Callable[[], None] | None]] = [
            SimpleQueue() for _ in journal.buffers
        ]
        self.threads = [
            threading.Thread(
                target=self._context.copy().run,
                args=(self.serve, worker),
                name=f"leakcheck-worker-{worker}",
                daemon=True,
            )
            for worker in range(1, 1 if self._is_async else len(self._orders))
        ]
        for thread in self.threads:
            thread.start()

    def serve(self, worker: int) -> None:
        orders = self._orders[worker]
        self._tidy_thread()
        try:
            while True:
                self._events.run_until(lambda: not orders.empty())
                if not (order := orders.get()):
                    return
                order()
        except BaseException:
            if os.getpid() != self._pid:  # a forked child returned from the job
                end_forked_child(SystemExit())
            raise

    def on_first_worker(self, action: Callable[[], None] | None) -> None:
        self._orders[0].put(action)
        self._events.wake()

    def stop(self) -> None:
        """Each worker ends once its job has."""
        self._deadline[0] = 0
        for orders in self._orders[1:]:
            orders.put(None)
        self.on_first_worker(None)

    def start(
        self, concurrency: int, jobs: int, rate: float | None, done: Callable[[], None]
    ) -> None:
        schedule: Iterator[int] = itertools.repeat(0, jobs)
        if rate:
            now, gap = monotonic_ns(), max(1, round(1 / rate / NANOSECOND))
            schedule = iter(range(now, min(now + jobs * gap, self._deadline[0]), gap))
        if self._is_async:
            tasks = self._run_tasks(concurrency, schedule, done)
            self._context.run(asyncio.run_coroutine_threadsafe, tasks, self._events.loop)
            return
        job = self._try_job if self._is_async is None else self.job
        finished = itertools.count(1)

        def work(worker: int) -> None:
            self._run_thread(job, worker, schedule)
            self._tidy_thread()
            if next(finished) == concurrency:
                done()

        for worker in range(concurrency):
            self._orders[worker].put(functools.partial(work, worker))
        self._events.wake()

    def _try_job(self) -> Any:
        """Only a call shows whether a lambda or a decorator hides a coroutine."""
        result = self.job()
        self._is_async = inspect.isawaitable(result)
        return self._events.finish(result)

    def _failed(self, error: BaseException) -> int:
        if os.getpid() != self._pid:
            end_forked_child(error)
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and isinstance(error, Abandoned | KeyboardInterrupt):
            raise error
        if isinstance(error, self._fatal):
            self.stopped_by, self._deadline[0] = self.stopped_by or error, 0
        return self.failures.outcome(error)

    # The two loops below differ only in `await`. A shared helper would double the cost of a job.

    def _run_thread(self, job: Function, worker: int, schedule: Iterator[int]) -> None:
        buffer, deadline, used = self._journal.buffers[worker], self._deadline, 0
        pack, size = JOB.pack_into, JOB.size
        for due in schedule:
            if due:
                sleep(max(0, due - monotonic_ns()) * NANOSECOND)
            started = monotonic_ns()
            if started >= deadline[0]:
                break
            try:
                if type(result := job()) in LAZY:
                    require_run("job", self._events.finish(result))
                outcome, result = 0, None
            except BaseException as error:
                outcome = self._failed(error)
            pack(buffer, used, due or started, started, monotonic_ns(), worker, outcome)
            used += size
            if used == BUFFER_BYTES:
                self._journal.send(buffer)
                used = 0
        self._journal.send(buffer[:used])

    async def _run_task(self, job: Function, worker: int, schedule: Iterator[int]) -> None:
        buffer, deadline, used = self._journal.buffers[worker], self._deadline, 0
        pack, size = JOB.pack_into, JOB.size
        for due in schedule:
            if due:
                await asyncio.sleep(max(0, due - monotonic_ns()) * NANOSECOND)
            started = monotonic_ns()
            if started >= deadline[0]:
                break
            try:
                if type(result := await job()) in LAZY:
                    require_run("job", result)
                outcome, result = 0, None
            except BaseException as error:
                outcome = self._failed(error)
            pack(buffer, used, due or started, started, monotonic_ns(), worker, outcome)
            used += size
            if used == BUFFER_BYTES:
                self._journal.send(buffer)
                used = 0
                await asyncio.sleep(0)  # a job that never suspends would starve the other tasks
        self._journal.send(buffer[:used])

    async def _run_tasks(
        self, concurrency: int, schedule: Iterator[int], done: Callable[[], None]
    ) -> None:
        await asyncio.gather(*(self._run_task(self.job, n, schedule) for n in range(concurrency)))
        self._tidy_thread()
        done()
