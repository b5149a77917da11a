"""This process's resources, read often enough and no more."""

import contextlib
import os
import time

import psutil

FRESH_SECONDS = 0.05


class Snapshots:
    def __init__(self) -> None:
        self.rss: int | None = None  # where it could not be read, as with no descriptor left
        self.cpu = 0.0
        self._taken, self._cpu_seconds = time.monotonic(), time.process_time()
        self._read()

    def _read(self) -> None:
        self.rss = None
        with contextlib.suppress(OSError, psutil.Error):
            self.rss = psutil.Process(os.getpid()).memory_info().rss

    def refresh(self) -> bool:
        """Says whether it read anew. `cpu` is the cores used since the last reading."""
        now = time.monotonic()
        if (elapsed := now - self._taken) < FRESH_SECONDS:
            return False
        self._taken = now
        self._read()
        used = time.process_time()
        self.cpu, self._cpu_seconds = max(0, used - self._cpu_seconds) / elapsed, used
        return True
