"""The private socket on which agents inside a launched tree report."""

import contextlib
import os
import selectors
import socket
import tempfile
from pathlib import Path

from leakcheck import agent
from leakcheck.targets.child import exact_counting_environment
from leakcheck.targets.link import Link
from leakcheck.targets.pump import Pump

AGENT = Path(agent.__file__).parent
LONGEST_SOCKET_FOLDER = 60  # a Unix socket's whole path has about 100 bytes


class Residents:
    def __init__(
        self, pump: Pump, agents: dict[int, Link], resources: contextlib.ExitStack
    ) -> None:
        short = len(tempfile.gettempdir()) <= LONGEST_SOCKET_FOLDER
        # The folder is readable by this user alone.
        folder = resources.enter_context(
            tempfile.TemporaryDirectory(prefix="leakcheck-", dir=None if short else "/tmp")
        )
        self._path = f"{folder}/agents"
        self._pump, self._agents = pump, agents
        self._connections: dict[Link, socket.socket] = {}
        self._listener = resources.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(self._path)
        self._listener.listen(1024)
        pump.selector.register(self._listener, selectors.EVENT_READ, self._accept)
        resources.callback(self._close)

    def environment(self, *, python: bool) -> dict[str, str]:
        """For a command whose Node processes, and perhaps Python ones, should start an agent."""
        environment = exact_counting_environment() | {"LEAKCHECK_SOCKET": self._path}
        node = f'--require "{AGENT / "resident.cjs"}"'
        environment["NODE_OPTIONS"] = f"{os.environ.get('NODE_OPTIONS', '')} {node}".strip()
        if python:
            paths = [str(AGENT / "startup"), os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return environment

    def _accept(self, _events: int) -> None:
        connection, _ = self._listener.accept()
        link = Link(connection.fileno(), connection.fileno(), self._pump, self._on_news)
        self._connections[link] = connection

    def _on_news(self, link: Link) -> None:
        if pid := link.inbox.pop("hello", None):
            self._agents[pid] = link
        if link.closed:
            self._connections.pop(link).close()

    def _close(self) -> None:
        for connection in self._connections.values():
            connection.close()
