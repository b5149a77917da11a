"""Notes the files that this process writes on RAM-backed file systems.

Once a file is closed, nothing outside the process shows who made it.
"""

import contextlib
import functools
import os
import sys
from typing import Any

RAM_FILE_SYSTEMS = ("tmpfs", "devtmpfs")
# Each audit event, and which of its arguments is the path or descriptor.
WRITES = {"open": 0, "os.truncate": 0, "os.rename": 1, "os.link": 1, "sqlite3.connect": 0}
BLOCK = 512  # bytes, in which a file's blocks are counted
PRUNE_FROM = 1024  # paths; most are temporary files, and are gone again


def ram_mounts() -> list[str]:
    with contextlib.suppress(OSError), open("/proc/self/mounts", "rb") as mounts:
        rows = [os.fsdecode(line).split() for line in mounts]
        return [row[1].replace("\\040", " ") for row in rows if row[2] in RAM_FILE_SYSTEMS]
    return []


def used_bytes(mount: str) -> int:
    with contextlib.suppress(OSError):
        space = os.statvfs(mount)
        return (space.f_blocks - space.f_bfree) * space.f_frsize
    return 0


class WrittenFiles:
    def __init__(self) -> None:
        self.watching = True
        self._folders = tuple(os.path.join(mount, "") for mount in ram_mounts())
        self._paths: set[str] = set()
        self._prune_at = PRUNE_FROM

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in WRITES and self.watching:
                # An exception here would fail the job's own call.
                with contextlib.suppress(Exception):
                    if event != "open" or arguments[2] & os.O_ACCMODE:
                        self._note(arguments[WRITES[event]])

        sys.addaudithook(hook)

    def _note(self, file: Any) -> None:
        # shm_open raises no event, but the segment is then sized by its descriptor.
        path = os.readlink(f"/proc/self/fd/{file}") if isinstance(file, int) else os.fsdecode(file)
        if (path := os.path.abspath(path)).startswith(self._folders):
            self._paths.add(path)
            if len(self._paths) > self._prune_at:
                self._paths -= {each for each in list(self._paths) if not os.path.exists(each)}
                self._prune_at = max(PRUNE_FROM, 2 * len(self._paths))

    def take(self) -> list[str]:
        paths, self._paths = self._paths, set()
        return list(paths)


@functools.cache
def written_files() -> WrittenFiles:
    """There is one for the process, since an audit hook cannot be removed."""
    return WrittenFiles()
