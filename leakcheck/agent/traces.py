"""Keeps what a job left behind, which is sensitive: for the owner alone, and capped in size."""

import contextlib
import itertools
import os
import time
from collections.abc import Mapping
from typing import Any

MAX_FILE_BYTES = 512 * 1024
MAX_FILES = 200  # the oldest go first
MOST_PER_SECOND = 5  # a storm of failures needs no more examples, and must not slow the jobs
CAPTURE_MILLISECONDS = 2000
SCREENSHOT = {"type": "jpeg", "quality": 50, "timeout": CAPTURE_MILLISECONDS}


def capture(page: Any) -> dict[str, bytes]:
    files = {}
    with contextlib.suppress(Exception):  # the page may be what broke
        files["jpg"] = page.screenshot(**SCREENSHOT)
        files["dom.txt"] = page.content().encode()
    return files


async def capture_async(page: Any) -> dict[str, bytes]:
    files = {}
    with contextlib.suppress(Exception):
        files["jpg"] = await page.screenshot(**SCREENSHOT)
        files["dom.txt"] = (await page.content()).encode()
    return files


class Traces:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._second, self._taken = 0, itertools.count()

    def wants_one(self) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._taken = second, itertools.count()
        return next(self._taken) < MOST_PER_SECOND

    def save(self, files: Mapping[str, bytes]) -> str | None:
        """Gives the name that the files share, or None where they could not be written."""
        name = f"{time.time_ns()}-{os.getpid()}"
        try:
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            for suffix, data in files.items():
                path = os.path.join(self._folder, f"{name}.{suffix}")
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    file.write(data[:MAX_FILE_BYTES])
            for old in sorted(os.listdir(self._folder))[:-MAX_FILES]:
                with contextlib.suppress(FileNotFoundError):  # another process pruned it
                    os.unlink(os.path.join(self._folder, old))
        except OSError:
            return None
        return name
