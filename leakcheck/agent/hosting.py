"""Serves a run from inside the caller's own process, and leaves that process as it was."""

import contextlib
import ctypes
import functools
import inspect
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from .clock import monotonic
from .counters import fill_thread_cache
from .driver import Abandoned, Driver, Function
from .harness import Harness
from .loops import CallersLoop
from .serve import Agent
from .written_files import written_files

ABANDON = signal.SIGURG  # which does nothing by default
PR_SET_PTRACER = 0x59616D61
LAST_JOBS_SECONDS = 5.0


@contextlib.contextmanager
def _environment(additions: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in additions}
    os.environ.update(additions)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


@contextlib.contextmanager
def _until_abandoned() -> Iterator[None]:
    """A process that is the caller's cannot be killed for a hang, so its job is interrupted."""

    def abandon(*_: object) -> None:
        raise Abandoned

    with contextlib.ExitStack() as restore, contextlib.suppress(Abandoned):
        if threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, ABANDON, signal.signal(ABANDON, abandon))
        yield


def _wait_for_last_jobs(driver: Driver) -> None:
    """None may go on once the caller takes down its mocks and its test data."""
    driver.stop()
    end = monotonic() + LAST_JOBS_SECONDS
    for thread in driver.threads:
        thread.join(max(0, end - monotonic()))
        if thread.is_alive():
            interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
            interrupt(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))


def _obey(agent: Agent) -> None:
    harness = Harness()

    def tidy() -> None:
        harness.forget()
        fill_thread_cache()

    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are the caller's
    agent.obey(tidy)


def host(
    agent: Agent,
    controller: int,
    functions: dict[str, Function],
    fatal: tuple[type[BaseException], ...],
    cleanup: contextlib.ExitStack,
) -> None:
    """This thread is the first worker. Close `cleanup` once the controller has ended."""
    if not (order := agent.take_order()):
        return
    if sys.platform == "linux":  # where Yama would let only an ancestor read this process
        allow = functools.partial(ctypes.CDLL(None).prctl, PR_SET_PTRACER)
        allow(ctypes.c_ulong(controller))
        cleanup.callback(allow, ctypes.c_ulong(0))
    job, setup = (inspect.iscoroutinefunction(functions.get(role)) for role in ("job", "setup"))
    context: Any = contextlib.nullcontext()
    if job or not setup:  # a plain job would keep an async set-up's tasks from running here
        agent.events = events = CallersLoop()
        context = events.borrowed()
    cleanup.callback(agent.events.close)
    written_files().watching = True
    cleanup.callback(setattr, written_files(), "watching", False)
    with _environment(order["environment"]), context:
        try:
            with _until_abandoned():
                fatal = (KeyboardInterrupt, *fatal)
                agent.prepare(order, functions, fatal=fatal, tidy_thread=fill_thread_cache)
                if agent.driver:
                    thread = threading.Thread(target=_obey, args=(agent,), daemon=True)
                    thread.start()
                    cleanup.callback(thread.join, LAST_JOBS_SECONDS)
                    agent.driver.serve(0)
        finally:
            if agent.driver:
                _wait_for_last_jobs(agent.driver)
            agent.tear_down()
