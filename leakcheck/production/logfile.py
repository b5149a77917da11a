"""A file that many processes append whole lines to, in bounded space."""

import contextlib
import fcntl
import os

CHECKS_PER_FILE = 64  # each writer looks at the size this often while filling one


class LogFile:
    """Each line is one write, so a killed process loses nothing and no thread is needed."""

    def __init__(self, path: str, max_bytes: int) -> None:
        self.path, self.dropped = path, 0
        self._half = max_bytes // 2  # the older half is in PATH.1
        self._descriptor, self._unchecked = -1, 0

    def _open(self) -> None:
        opened = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o640)
        if self._descriptor < 0:
            self._descriptor = opened
        else:  # in place, since another thread may be writing to that number
            os.dup2(opened, self._descriptor, inheritable=False)
            os.close(opened)

    def _is_current(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self.path))
        return False

    def check(self) -> None:
        """Moves a full file aside, and follows another process that did."""
        self._unchecked = 0
        if self._descriptor >= 0 and os.fstat(self._descriptor).st_size >= self._half:
            with open(self.path, "ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if self._is_current():
                    os.replace(self.path, f"{self.path}.1")
        if self._descriptor < 0 or not self._is_current():
            self._open()

    def append(self, line: bytes) -> bool:
        try:
            self._unchecked += len(line)
            if self._descriptor < 0 or self._unchecked * CHECKS_PER_FILE > self._half:
                self.check()
            written = os.write(self._descriptor, line)
            if written == len(line):
                return True
            # The disk filled in mid-line, and half a line would spoil the next one.
            os.ftruncate(self._descriptor, os.fstat(self._descriptor).st_size - written)
        except OSError:
            pass
        self.dropped += 1
        return False

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
