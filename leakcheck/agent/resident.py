"""The agent inside a Python service: a thread in each process, which answers the controller.

It is built on `_thread` and `_socket`, bound at import, because gevent patches `threading` and
`socket` afterwards.
"""

import contextlib
import json
import os
import signal
from _socket import AF_UNIX, socket
from _thread import start_new_thread

from . import inspection


def _answer(connection: socket) -> None:
    # Signals are for the service's own threads.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    handlers = inspection.handlers(connection.fileno())
    pending = b""
    with contextlib.suppress(OSError):
        connection.sendall(json.dumps({"hello": [os.getpid(), "cpython"]}).encode() + b"\n")
        while data := connection.recv(4096):
            *lines, pending = (pending + data).split(b"\n")
            for line in filter(None, lines):
                reply = inspection.answer(handlers, *json.loads(line))
                connection.sendall(json.dumps(reply).encode() + b"\n")


def start(path: str) -> None:
    connections: list[socket] = []

    def connect() -> None:
        with contextlib.suppress(OSError):  # without a controller, the service runs as ever
            while connections:
                connections.pop().close()  # the parent's, after a fork
            connections.append(socket(AF_UNIX))
            connections[0].connect(path)
            start_new_thread(_answer, (connections[0],))

    connect()
    os.register_at_fork(after_in_child=connect)
