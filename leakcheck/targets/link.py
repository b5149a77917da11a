"""The controller's end of a conversation with one agent."""

import contextlib
import json
import os
from collections.abc import Callable
from typing import Any

from leakcheck.targets.pump import Pump


class Link:
    def __init__(
        self,
        replies: int,
        commands: int,
        pump: Pump,
        on_news: Callable[["Link"], None] = lambda link: None,
    ) -> None:
        self._on_news = on_news
        self.inbox: dict[str, Any] = {}
        self.closed = False
        self._commands, self._partial = commands, b""
        pump.watch(replies, self._receive)

    def _receive(self, data: bytes) -> None:
        self.closed = not data
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self.inbox.update(json.loads(line))
        self._on_news(self)

    def send(self, message: object) -> None:
        if self.closed:
            return
        data = memoryview(json.dumps(message).encode() + b"\n")
        # An agent that has gone shows as `closed`, which is where its absence is handled.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            while data:
                data = data[os.write(self._commands, data) :]

    @property
    def answered(self) -> bool:
        return self.closed or "reply" in self.inbox or "crashed" in self.inbox
