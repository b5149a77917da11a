"""The descriptors between the controller and a function's agent."""

import contextlib
import fcntl
import os
import tempfile
from typing import NamedTuple

from leakcheck.process.poller import READ_BYTES


class Channels(NamedTuple):
    """One side's: three pipes, and the file that holds the shared deadline."""

    commands: int
    replies: int
    jobs: int
    deadline: int


def open_channels() -> tuple[Channels, Channels]:
    """The controller's ends, and the agent's."""
    commands, replies, jobs = os.pipe(), os.pipe(), os.pipe()
    with contextlib.suppress(AttributeError, OSError):  # only a speed-up, and only on Linux
        fcntl.fcntl(jobs[1], fcntl.F_SETPIPE_SZ, READ_BYTES)
    with tempfile.TemporaryFile() as shared:
        shared.truncate(8)
        deadline = os.dup(shared.fileno()), os.dup(shared.fileno())
    return (
        Channels(commands[1], replies[0], jobs[0], deadline[0]),
        Channels(commands[0], replies[1], jobs[1], deadline[1]),
    )
