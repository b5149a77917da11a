"""The controller's end of a conversation with one agent."""

import contextlib
import json
import os
from collections.abc import Callable
from typing import Any

from leakcheck.model.errors import WorkloadError
from leakcheck.process.poller import Poller
from leakcheck.sampling.tree import runs

SILENCE = 1.0  # seconds, after which an agent that has not answered is looked for


def failure(what: str, error: dict[str, str]) -> WorkloadError:
    """From an agent's description of an exception."""
    return WorkloadError(f"{what}:\n{error['message']}", error["words"])


class AgentFailed(WorkloadError):
    """It is alive, and could not answer."""


class Link:
    def __init__(
        self,
        replies: int,
        commands: int,
        poller: Poller,
        on_news: Callable[[Link], None] = lambda link: None,
    ) -> None:
        self.inbox: dict[str, Any] = {}
        self.closed = False
        self.pid, self.runtime = 0, ""
        self.on_lost: Callable[[], None] = lambda: None
        self._poller, self._on_news = poller, on_news
        self._commands, self._partial = commands, b""
        poller.watch(replies, self._receive)

    def _receive(self, data: bytes) -> None:
        self.closed = not data
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self.inbox.update(json.loads(line))
        self._on_news(self)

    def send(self, message: object = None) -> None:
        """With no message, an empty line."""
        if self.closed:
            return
        data = memoryview((b"" if message is None else json.dumps(message).encode()) + b"\n")
        # An agent that has gone shows as `closed`, which is where its absence is handled.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            while data:
                data = data[os.write(self._commands, data) :]

    def _answered(self) -> bool:
        return self.closed or "reply" in self.inbox or "crashed" in self.inbox

    def put(self, question: str, **arguments: object) -> Callable[[], Any]:
        """Gives a function that waits for the answer, which is None if the agent has gone."""
        self.inbox.pop("reply", None)
        self.send([question, arguments])

        def wait() -> Any:
            while not self._poller.until(self._answered, SILENCE):
                # A child that it forked may hold the connection of a process that has ended.
                self.closed = not runs(self.pid)
            if error := self.inbox.pop("crashed", None):
                what = f"Process {self.pid} failed to answer {question!r}: {error['message']}"
                raise AgentFailed(what, error["words"])
            if self.closed:
                self.on_lost()
            return self.inbox.pop("reply", None)

        return wait

    def ask(self, question: str, **arguments: object) -> Any:
        return self.put(question, **arguments)()
