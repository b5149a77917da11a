"""The private socket on which agents inside a launched tree report."""

import os
import selectors
import socket
import tempfile
from pathlib import Path

from leakcheck import agent
from leakcheck.process.child import exact_counting_environment
from leakcheck.process.context import Context
from leakcheck.process.link import Link

AGENT = Path(agent.__file__).parent
BOOT, NODE_DRIVER = AGENT / "boot.py", AGENT / "node" / "serve.cjs"
# So that it can be asked without a signal, and a full collection leaves no dead objects in place.
FOR_A_JVM = "-XX:+StartAttachListener -XX:MarkSweepDeadRatio=0"
LONGEST_SOCKET_FOLDER = 60  # a Unix socket's whole path has about 100 bytes


class AgentSocket:
    def __init__(self, context: Context) -> None:
        poller, agents, resources = context.poller, context.agents, context.resources
        short = len(tempfile.gettempdir()) <= LONGEST_SOCKET_FOLDER
        # The folder is readable by this user alone.
        folder = resources.enter_context(
            tempfile.TemporaryDirectory(prefix="leakcheck-", dir=None if short else "/tmp")
        )
        self._path = f"{folder}/agents"
        self._poller, self._agents = poller, agents
        self._connections: dict[Link, socket.socket] = {}
        self._listener = resources.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(self._path)
        self._listener.listen(1024)
        poller.selector.register(self._listener, selectors.EVENT_READ, self._accept)
        resources.callback(self._close)

    def environment(self, *, service: bool) -> dict[str, str]:
        """Each Node process starts an agent. In a service, so does each of Python's."""
        environment = exact_counting_environment() | {"LEAKCHECK_SOCKET": self._path}
        node = f'--require "{AGENT / "node" / "resident.cjs"}"'
        environment["NODE_OPTIONS"] = f"{os.environ.get('NODE_OPTIONS', '')} {node}".strip()
        if service:
            paths = [str(AGENT / "startup"), os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
            # uWSGI forks its workers without telling Python, unless it is asked to.
            environment |= {"UWSGI_ENABLE_THREADS": "1", "UWSGI_PY_CALL_UWSGI_FORK_HOOKS": "1"}
            environment["JAVA_TOOL_OPTIONS"] = (
                f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {FOR_A_JVM}"
            )
        return environment

    def _accept(self, _events: int) -> None:
        connection, _ = self._listener.accept()
        link = Link(connection.fileno(), connection.fileno(), self._poller, self._on_news)
        self._connections[link] = connection

    def _on_news(self, link: Link) -> None:
        if hello := link.inbox.pop("hello", None):
            link.pid, link.runtime = hello
            self._agents[link.pid] = link
        if link.closed:
            self._connections.pop(link).close()

    def _close(self) -> None:
        for connection in self._connections.values():
            connection.close()
