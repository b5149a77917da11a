"""Calls the job from threads or from asyncio tasks, one stretch at a time."""

import asyncio
import functools
import inspect
import itertools
import threading
from collections.abc import Awaitable, Callable, Iterator
from queue import SimpleQueue
from time import monotonic_ns, sleep
from typing import Any

from .failures import Failures
from .journal import BUFFER_BYTES, JOB, Journal

NANOSECOND = 1e-9
Function = Callable[..., Any]


class EventLoop:
    """One loop for the whole run. It keeps running in the quiet, so backlogs can drain."""

    @functools.cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="leakcheck-loop", daemon=True).start()
        return loop

    def finish(self, result: Any) -> Any:
        """The result itself, or what awaiting it gives."""
        if not inspect.isawaitable(result):
            return result

        async def wait(awaitable: Awaitable[Any]) -> Any:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(result), self.loop).result()


class Driver:
    """A schedule yields each job's due time, or 0 for "as soon as a worker is free".

    Schedules are iterators written in C, which threads can share without a lock. The deadline
    is in memory shared with the controller, so a stop needs no turn at the GIL.
    """

    def __init__(
        self, job: Function, events: EventLoop, journal: Journal, deadline: memoryview
    ) -> None:
        self.failures = Failures()
        self.job, self._events, self._journal, self._deadline = job, events, journal, deadline
        self._is_async: bool | None = True if inspect.iscoroutinefunction(job) else None
        self._orders: list[SimpleQueue[Callable[[], None]]] = [
            SimpleQueue() for _ in journal.buffers
        ]
        if not self._is_async:
            for worker in range(1, len(self._orders)):
                name = f"leakcheck-worker-{worker}"
                threading.Thread(target=self.serve, args=(worker,), name=name, daemon=True).start()

    def serve(self, worker: int) -> None:
        while True:
            self._orders[worker].get()()

    def on_first_worker(self, action: Callable[[], None]) -> None:
        self._orders[0].put(action)

    def start(
        self, concurrency: int, jobs: int, rate: float | None, done: Callable[[], None]
    ) -> None:
        schedule: Iterator[int] = itertools.repeat(0, jobs)
        if rate:
            now, gap = monotonic_ns(), max(1, round(1 / rate / NANOSECOND))
            schedule = iter(range(now, min(now + jobs * gap, self._deadline[0]), gap))
        if self._is_async:
            tasks = self._run_tasks(concurrency, schedule, done)
            asyncio.run_coroutine_threadsafe(tasks, self._events.loop)
            return
        job = self._try_job if self._is_async is None else self.job
        finished = itertools.count(1)

        def work(worker: int) -> None:
            self._run_thread(job, worker, schedule)
            if next(finished) == concurrency:
                done()

        for worker in range(concurrency):
            self._orders[worker].put(functools.partial(work, worker))

    def _try_job(self) -> None:
        """Only a call shows whether a lambda or a decorator hides a coroutine."""
        result = self.job()
        self._is_async = inspect.isawaitable(result)
        self._events.finish(result)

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
                job()
                outcome = 0
            except BaseException as error:
                outcome = self.failures.outcome(error)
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
                await job()
                outcome = 0
            except BaseException as error:
                outcome = self.failures.outcome(error)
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
        done()
