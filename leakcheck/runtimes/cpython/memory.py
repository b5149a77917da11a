"""Another process's memory, read through /proc. It is neither paused nor signalled."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from leakcheck.model.units import MIB
from leakcheck.sampling.procfs import PAGE, folder_of

WORD = 8
WINDOW = 4 * MIB  # what is worked on at a time
KEPT_BYTES = 128 * MIB  # of windows, so that a small heap is read once
MAPPING = re.compile(r"([0-9a-f]+)-([0-9a-f]+) r(.).p \S+ \S+ (\d+) *(.*)")
PRESENT_OR_SWAPPED = 62  # the bits from here up, in pagemap
Words = NDArray[np.int64]


class Region(NamedTuple):
    start: int
    end: int
    anonymous: bool = True


class Memory:
    def __init__(self, pid: int) -> None:
        self.folder = folder_of(pid)
        self._memory = os.open(f"{self.folder}/mem", os.O_RDONLY)
        self._kept: dict[tuple[int, int], Words] = {}
        self._room = KEPT_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._memory)

    def regions(self) -> list[Region]:
        """All that could point into the heap. Anonymous neighbours are joined."""
        found: list[Region] = []
        for start, end, writable, inode, name in MAPPING.findall(
            Path(self.folder, "maps").read_text()
        ):
            region = Region(int(start, 16), int(end, 16), inode == "0")
            if name.startswith(("[v", "/dev/")) or not (writable == "w" or region.anonymous):
                continue
            if found and found[-1].anonymous and region.anonymous and found[-1].end == region.start:
                found[-1] = found[-1]._replace(end=region.end)
            else:
                found.append(region)
        return found

    def heap_start(self) -> int:
        return int(Path(self.folder, "stat").read_bytes().rpartition(b") ")[2].split()[44])

    def touched(self, start: int, end: int, align: int) -> Iterator[tuple[int, int]]:
        """The parts that were ever written. A thread's stack or a reservation is mostly not."""
        with open(f"{self.folder}/pagemap", "rb", buffering=0) as pagemap:
            for at in range(start, end, step := WINDOW * 1024):
                data = os.pread(
                    pagemap.fileno(), min(step, end - at) // PAGE * WORD, at // PAGE * WORD
                )
                pages = at + PAGE * np.flatnonzero(
                    np.frombuffer(data, np.uint64) >> PRESENT_OR_SWAPPED
                )
                units = np.unique(pages // align) * align
                for run in np.split(units, np.flatnonzero(np.diff(units) > align) + 1):
                    if len(run):
                        yield max(start, int(run[0])), min(end, int(run[-1]) + align)

    def bytes(self, address: int, count: int) -> bytes:
        """Short where it has been unmapped meanwhile."""
        try:
            return os.pread(self._memory, count, address)
        except OSError, OverflowError:
            return b""

    def word(self, address: int) -> int:
        return int.from_bytes(self.bytes(address, WORD), "little")

    def words(self, start: int, end: int) -> Words:
        if (kept := self._kept.get((start, end))) is not None:
            return kept
        words = np.zeros((end - start) // WORD, np.int64)
        try:
            os.preadv(self._memory, [words.data], start)
        except OSError:
            return words
        self._room -= end - start
        self._kept[start, end] = words
        if self._room < 0:
            self._kept.clear()
        return words


def windows(start: int, end: int) -> Iterator[tuple[int, int]]:
    for at in range(start - start % WINDOW, end, WINDOW):
        yield max(start, at), min(end, at + WINDOW)
