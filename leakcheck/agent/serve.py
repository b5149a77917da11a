"""The target process: loads the workload, then obeys the controller, one JSON line at a time."""

import contextlib
import functools
import inspect
import json
import mmap
import os
import sys
import threading
import traceback
from typing import Any

from . import command, inspection, workload
from .browser import Browser
from .driver import Driver, EventLoop, Function
from .failures import describe
from .journal import Journal


def _with_state(role: str, function: Function, state: tuple[Any, ...]) -> Function:
    """The function, given set-up's result if it takes one."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise workload.BadTarget(f"The {role} is a generator, so calling it would run nothing.")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # some built-ins have none
        return function
    for arguments in ((), state):
        with contextlib.suppress(TypeError):
            signature.bind(*arguments)
            return functools.partial(function, *arguments) if arguments else function
    raise workload.BadTarget(
        f"The {role} takes {signature}. It may take nothing, the value that --setup returns,"
        " or with --browser a page."
    )


def _running_jobs() -> str:
    """Where the workers are, for the report of a hang."""
    for frame in sys._current_frames().values():
        stack = traceback.extract_stack(frame)
        calls = [n for n, entry in enumerate(stack) if entry.name in ("_run_thread", "_try_job")]
        if calls:
            return "".join(traceback.format_list(stack[calls[-1] + 1 :]))
    return ""


class Agent:
    def __init__(self, commands: int, replies: int, jobs: int, deadline: int) -> None:
        for descriptor in (commands, replies, jobs, deadline):
            os.set_inheritable(descriptor, False)
        self._commands, self._replies = os.fdopen(commands, "rb"), os.fdopen(replies, "wb")
        self._jobs = jobs
        self._deadline = memoryview(mmap.mmap(deadline, 8)).cast("q")
        self._sending = threading.Lock()
        self._events = EventLoop()
        self._browser: Browser | None = None
        self._teardown: Function = lambda: None

    def send(self, event: str, value: object = None) -> None:
        with self._sending:
            self._replies.write(json.dumps({event: value}).encode() + b"\n")
            self._replies.flush()

    def prepare(self) -> Driver:
        order = json.loads(self._commands.readline())
        functions = workload.load(**order["functions"])
        job, state = functions.get("job") or functools.partial(command.run, order["command"]), ()
        if order["browser"]:
            self._browser = Browser(
                job, order["browser"] == "fresh", order["chromium"], order["traces"]
            )
            self._events.finish(self._browser.open(order["workers"]))
            job = self._browser.job
        if "setup" in functions:
            setup = _with_state("set-up", functions["setup"], ())

            async def on_loop() -> Any:
                result = setup()
                return await result if inspect.isawaitable(result) else result

            # Set-up runs where the jobs will, so that it can make their tasks and connections.
            made = on_loop() if inspect.iscoroutinefunction(job) else setup()
            state = (self._events.finish(made),)  # type: ignore[assignment]
        if "teardown" in functions:
            self._teardown = _with_state("tear-down", functions["teardown"], state)
        journal = Journal(self._jobs, order["workers"])
        return Driver(_with_state("job", job, state), self._events, journal, self._deadline)

    def obey(self, driver: Driver) -> None:
        def done() -> None:
            self.send("done", driver.failures.take_new())

        handlers: dict[str, Function] = {
            **inspection.handlers(driver.job),
            "drive": functools.partial(driver.start, done=done),
            "running_jobs": _running_jobs,
            "teardown": lambda: driver.on_first_worker(self.tear_down),
        }
        if browser := self._browser:
            read, collect, finish = handlers["read"], handlers["collect"], self._events.finish
            handlers["read"] = lambda: {**read(), **finish(browser.read())}
            handlers["collect"] = lambda: finish(browser.collect()) or collect()
        self.send("ready", sys.version.split()[0])
        for line in self._commands:
            self.send(*inspection.answer(handlers, line).popitem())

    def tear_down(self) -> None:
        try:
            self._events.finish(self._teardown())
            if self._browser:
                self._events.finish(self._browser.close())
        except BaseException as error:
            self.send("torn_down", describe(error))
        else:
            self.send("torn_down")
        sys.exit()


def main(*descriptors: str) -> None:
    del sys.argv[1:]
    agent = Agent(*map(int, descriptors))
    try:
        driver = agent.prepare()
    except workload.BadTarget as error:
        agent.send("bad_target", error.details)
    except BaseException as error:
        agent.send("crashed", describe(error))
    else:
        threading.Thread(target=agent.obey, args=(driver,), name="leakcheck", daemon=True).start()
        # The thread that imported the workload is its first worker, for objects tied to a thread.
        driver.serve(0)
