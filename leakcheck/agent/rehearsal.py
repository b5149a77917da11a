"""Runs a workflow, its set-up or its check once, with a fault at one of its steps."""

import asyncio
import contextlib
import inspect
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

from . import workload
from .failures import describe

MEETING_SECONDS = 0.5  # how long one of two runs waits for the other at a step


class Steps:
    """What the workflow gets: `with step("name"):` marks each of its steps."""

    def __init__(self, events: str, fault: str | None, at: str | None) -> None:
        self._events, self._fault, self._at = events, fault, at

    def report(self, event: str, **details: object) -> None:
        with open(self._events, "a") as file:
            line = {"event": event, "time": time.time(), "pid": os.getpid(), **details}
            file.write(json.dumps(line) + "\n")

    def _meet(self, name: str) -> None:
        """Two runs enter a step together, which is when a check-then-act goes wrong."""
        end, mark = time.monotonic() + MEETING_SECONDS, f'"step": {json.dumps(name)}'
        while time.monotonic() < end:
            with open(self._events) as file:
                if file.read().count(mark) > 1:
                    return
            time.sleep(0.002)

    def _strike(self, name: str, fault: str) -> None:
        if (name, fault) == (self._at, self._fault):
            self._fault = None
            if fault == "timeout":
                raise TimeoutError(f"rehearsed: {name} did its work, but the answer never came")
            os.kill(os.getpid(), signal.SIGKILL)

    @contextlib.contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        name = str(name)
        self._strike(name, "kill before")
        self.report("began", step=name)
        if self._fault == "together":
            self._meet(name)
        try:
            yield
            self.report("worked", step=name)
            self._strike(name, "kill after")
            self._strike(name, "timeout")
        except Exception as error:
            self.report("raised", step=name, error=type(error).__name__)
            raise


def main(order_json: str) -> None:
    order = json.loads(order_json)
    steps = Steps(order["events"], order["fault"], order["step"])
    del sys.argv[1:]
    try:
        function = workload.load({"job": order["function"]}, order["path"])["job"]
        arguments = (steps,) if order["role"] == "workflow" else ()
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            takes = "one argument, `step`" if arguments else "no arguments"
            raise workload.BadTarget(f"The {order['role']} must take {takes}.") from None
        result: Any = function(*arguments)
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
        workload.require_run(order["role"], result)
        if order["role"] == "check" and result is not None and not result:
            raise AssertionError(f"the check returned {result!r}")
    except workload.BadTarget as error:
        steps.report("bad_target", **error.details)
        sys.exit(2)
    except Exception as error:
        steps.report("failed", role=order["role"], message=describe(error)["words"])
        sys.exit(1)
