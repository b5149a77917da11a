"""Which runtime a process with no agent has, from the files that it has mapped."""

import contextlib
import os
import re
from pathlib import Path

from leakcheck.sampling.procfs import folder_of

PYTHON = re.compile(r"/(?:lib)?python3\.(1[0-5])(?:\.so[.\d]*)?(?: \(deleted\))?$", re.MULTILINE)
GO_SECTION, SECTION_NAMES_BYTES = b".go.buildinfo", 2**16


def _is_go(program: str) -> bool:
    """By its sections' names, which an ELF header says where to find."""
    with open(program, "rb") as file:
        header = file.read(64)
        table, size, names = (
            int.from_bytes(header[at : at + length], "little")
            for at, length in ((40, 8), (58, 2), (62, 2))
        )
        start = os.pread(file.fileno(), 8, table + names * size + 24)
        return GO_SECTION in os.pread(
            file.fileno(), SECTION_NAMES_BYTES, int.from_bytes(start, "little")
        )


def recognise(pid: int) -> tuple[str, int]:
    """Its name, or nothing, and for CPython its minor version."""
    with contextlib.suppress(OSError, OverflowError):
        folder = folder_of(pid)
        maps = Path(folder, "maps").read_text(errors="replace")
        if "/libjvm.so" in maps:
            return "jvm", 0
        if python := PYTHON.search(maps):
            return "cpython", int(python[1])
        if "/libnode.so" in maps or os.readlink(f"{folder}/exe").endswith("/node"):
            return "node", 0
        if _is_go(f"{folder}/exe"):
            return "go", 0
    return "", 0
