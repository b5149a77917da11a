"""A file that many processes append whole lines to, in bounded space."""

import contextlib
import fcntl
import logging
import os
from collections import deque

CHECKS_PER_FILE = 64  # each writer looks at the size this often while filling one
MOST_HELD_ROWS = 4000  # about a MiB, kept while the file cannot be written
APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_warned_of: set[str] = set()


class LogFile:
    """Each row is one open, write and close.

    A descriptor that stayed open could be closed by the host, which would then reuse its number.
    There is no lock, so neither a fork nor a signal handler can find one taken.
    """

    def __init__(self, path: str, max_bytes: int) -> None:
        self.path = path
        self._half = max_bytes // 2  # the older half is in PATH.1
        self._unchecked = max_bytes
        self.forget()

    def forget(self) -> None:
        """After a fork, what is unwritten is the parent's to write."""
        self._held: deque[str] = deque()
        self._lost = self._reported = 0

    @property
    def unwritten(self) -> int:
        return self._lost + len(self._held)

    def append(self, fields: str) -> None:
        """Writes a JSON object, given without its closing brace."""
        if self._written(fields):
            if self._held:
                self.flush()
        elif len(self._held) < MOST_HELD_ROWS:
            self._held.append(fields)
        else:
            self._lost += 1

    def flush(self) -> None:
        with contextlib.suppress(IndexError):
            while self._written(fields := self._held.popleft()):
                pass
            self._held.appendleft(fields)

    def lose(self, cause: Exception) -> None:
        self._lost += 1
        self._warn(cause)

    def _warn(self, cause: Exception) -> None:
        if self.path not in _warned_of:
            _warned_of.add(self.path)
            with contextlib.suppress(Exception):  # the host's handlers may need a descriptor too
                logging.getLogger("leakcheck").warning(
                    "Cannot write a row to %s (%r). Rows are kept for a later try while there is"
                    " room, and `dropped` counts those that are not in the log.",
                    self.path,
                    cause,
                )

    def _written(self, fields: str) -> bool:
        lost = self._lost - self._reported
        try:
            self._write((f'{fields},"dropped":{lost}}}\n' if lost else f"{fields}}}\n").encode())
        except OSError as error:
            self._warn(error)
            return False
        self._reported += lost
        return True

    def _write(self, line: bytes) -> None:
        try:
            descriptor = os.open(self.path, APPEND, 0o640)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            descriptor = os.open(self.path, APPEND, 0o640)
        try:
            if (written := os.write(descriptor, line)) < len(line):
                # Half a line would spoil the next one.
                os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
                raise OSError("the disk is full")
            self._unchecked += written
            if self._unchecked * CHECKS_PER_FILE > self._half:
                self._unchecked = 0
                self._move_aside_if_full(descriptor)
        finally:
            os.close(descriptor)

    def _move_aside_if_full(self, descriptor: int) -> None:
        with contextlib.suppress(OSError):  # another process is moving it
            if (status := os.fstat(descriptor)).st_size >= self._half:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(status, os.stat(self.path)):
                    os.replace(self.path, f"{self.path}.1")
