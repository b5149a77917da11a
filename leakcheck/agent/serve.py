"""The target's side of a run: it obeys the controller, one JSON line at a time."""

import contextlib
import functools
import inspect
import json
import mmap
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any

from . import command, inspection, workload
from .browser import Browser
from .driver import Driver, Function, end_forked_child
from .failures import describe, spell_stack
from .journal import Journal
from .loops import EventLoop

_agents: "weakref.WeakSet[Agent]" = weakref.WeakSet()


def _disown() -> None:
    """A forked child that returns from the job then fails to read the deadline, and ends."""
    for agent in _agents:
        agent._deadline.release()


os.register_at_fork(after_in_child=_disown)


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
        f"The {role} takes ({', '.join(signature.parameters)})."
        " It may take nothing, the value that --setup returns, or with --browser a page."
    )


def _running_jobs() -> str:
    """Where the workers are, for the report of a hang."""
    for frame in sys._current_frames().values():
        stack = traceback.extract_stack(frame)
        calls = [n for n, entry in enumerate(stack) if entry.name in ("_run_thread", "_try_job")]
        if calls:
            return spell_stack(stack[calls[-1] + 1 :])
    return ""


def _as_event(error: BaseException) -> tuple[str, object]:
    if isinstance(error, workload.BadTarget):
        return "bad_target", error.details
    return "crashed", describe(error)


class Agent:
    def __init__(self, commands: int, replies: int, jobs: int, deadline: int) -> None:
        for descriptor in (commands, replies, jobs, deadline):
            os.set_inheritable(descriptor, False)
        self._commands, self._replies = os.fdopen(commands, "rb", closefd=False), replies
        self._jobs, self._pid = jobs, os.getpid()
        self._deadline = memoryview(mmap.mmap(deadline, 8)).cast("q")
        self._sending = threading.Lock()
        self._browser: Browser | None = None
        self._teardown: Function = lambda: None
        self._drained: Function = lambda: True
        self.events = EventLoop()
        self.driver: Driver | None = None
        self.listeners: dict[str, Function] = {}  # for messages that want no answer
        _agents.add(self)

    def send(self, event: str, value: object = None) -> None:
        data = memoryview(json.dumps({event: value}).encode() + b"\n")
        with self._sending, contextlib.suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._replies, data) :]

    def take_order(self) -> dict[str, Any] | None:
        return json.loads(self._commands.readline() or "null")  # type: ignore[no-any-return]

    def _set_up(self, order: dict[str, Any], functions: dict[str, Function]) -> Function:
        job, state = functions.get("job") or functools.partial(command.run, order["command"]), ()
        if order["browser"]:
            self._browser = Browser(
                job, order["browser"] == "fresh", order["chromium"], order["traces"]
            )
            self.events.finish(self._browser.open(order["workers"]))
            job = self._browser.job
        if inspect.iscoroutinefunction(job):
            _ = self.events.loop  # one that cannot be had is refused now
        if "setup" in functions:
            setup = _with_state("set-up", functions["setup"], ())

            async def on_loop() -> Any:
                result = setup()
                return await result if inspect.isawaitable(result) else result

            # Set-up runs where the jobs will, so that it can make their tasks and connections.
            made = on_loop() if inspect.iscoroutinefunction(job) else setup()
            state = (self.events.finish(made),)  # type: ignore[assignment]
        if "drained" in functions:
            self._drained = _with_state("--drained function", functions["drained"], state)
        if "teardown" in functions:
            self._teardown = _with_state("tear-down", functions["teardown"], state)
        return _with_state("job", job, state)

    def prepare(self, order: dict[str, Any], given: dict[str, Function], **driving: Any) -> None:
        """Sets `driver`, or tells the controller why it cannot."""
        try:
            job = self._set_up(order, given | workload.load(**order["functions"]))
            journal = Journal(self._jobs, order["workers"])
            self.driver = Driver(job, self.events, journal, self._deadline, **driving)
        except BaseException as error:
            if os.getpid() != self._pid:
                end_forked_child(error)
            if isinstance(error, driving.get("fatal", ())):
                raise
            self.send(*_as_event(error))

    def obey(self, tidy: Callable[[], None] = lambda: None) -> None:
        """Until the controller has gone. `tidy` comes before each collection."""
        driver = self.driver
        assert driver

        def done() -> None:
            if driver.stopped_by:
                self.send("stopped", dict([_as_event(driver.stopped_by)]))
            self.send("done", driver.failures.take_new())

        handlers: dict[str, Function] = {
            **inspection.handlers(self._commands.fileno(), driver.job, tidy),
            "drive": functools.partial(driver.start, done=done),
            "running_jobs": _running_jobs,
            "teardown": lambda: driver.on_first_worker(self.tear_down),
        }
        self.listeners["ask_drained"] = lambda: driver.on_first_worker(self._say_if_drained)
        if pages := self._browser.pages if self._browser else None:
            read, collect, finish = handlers["read"], handlers["collect"], self.events.finish
            handlers["read"] = lambda: {**read(), **finish(pages.read())}
            handlers["collect"] = lambda: (
                finish(pages.post("HeapProfiler.collectGarbage")),
                collect(),
            )[1]
            handlers["in_pages"] = lambda what, **arguments: finish(
                getattr(pages, what)(**arguments)
            )
        versions = {"target_python": sys.version.split()[0]}
        runtime = "cpython with pages" if pages else "cpython"
        self.send("ready", {"runtime": runtime, "versions": versions})
        try:
            for line in filter(bytes.strip, self._commands):
                name, arguments = json.loads(line)
                if name in self.listeners:
                    self.listeners[name](**arguments)
                else:
                    self.send(*inspection.answer(handlers, name, arguments).popitem())
        finally:
            driver.stop()
            handlers["close"]()

    def _say_if_drained(self) -> None:
        try:
            self.send("drained", {"value": bool(self.events.finish(self._drained()))})
        except Exception as error:
            self.send("drained", dict([_as_event(error)]))

    def tear_down(self) -> None:
        """It runs once, however often it is called."""
        teardown, browser = self._teardown, self._browser
        self._teardown, self._browser = lambda: None, None
        try:
            workload.require_run("tear-down", self.events.finish(teardown()))
            if browser:
                self.events.finish(browser.close())
        except BaseException as error:
            self.send("torn_down", describe(error))
        else:
            self.send("torn_down")
        if self.driver:
            self.driver.stop()


def main(*descriptors: str) -> None:
    del sys.argv[1:]
    agent = Agent(*map(int, descriptors))
    if order := agent.take_order():
        agent.prepare(order, {})
    if agent.driver:
        threading.Thread(target=agent.obey, name="leakcheck", daemon=True).start()
        # The thread that imported the workload is its first worker, for objects tied to a thread.
        agent.driver.serve(0)
