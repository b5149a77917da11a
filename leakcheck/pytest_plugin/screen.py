"""Clears a test that keeps nothing, from this process's exact counters, in a few repeats."""

import contextlib
import functools
import gc
import os
import sys
from array import array
from collections.abc import Callable, Iterator

from leakcheck.agent.clock import monotonic
from leakcheck.agent.counters import Heap, fill_thread_cache

# Bound now, since a fixture may replace them.
_open, _read, _close, _list = os.open, os.read, os.close, os.listdir
ROUNDS = (2, 2, 4, 4, 8, 16, 32, 64)  # repeats between readings
LEAST_ROUNDS, SECONDS = 4, 2.0  # a slow test has only so many before it gets a whole run
SMALLEST_BLOCK = 16  # bytes: less than one of these in a round is no change
GAUGES = 7
FALLS = 2  # one may be a cache that was emptied, over a leak


@functools.cache
def _heap() -> Heap:
    return Heap()


def _from_proc(path: str) -> list[bytes]:
    descriptor = _open(path, os.O_RDONLY)
    try:
        return _read(descriptor, 8192).split()
    finally:
        _close(descriptor)


def _gauges() -> Iterator[int]:
    """Live bytes first, and then what the allocators do not count, each in blocks."""
    _heap().collect_garbage()
    fill_thread_cache()
    yield _heap().read()["live"] // SMALLEST_BLOCK
    yield from map(int, _from_proc("/proc/self/statm")[:2])  # mapped and resident pages
    yield len(_list("/proc/self/fd"))
    yield len(_list("/proc/self/task"))
    yield len(_from_proc("/proc/thread-self/children"))
    room = os.statvfs("/dev/shm")
    yield room.f_blocks - room.f_bfree


@contextlib.contextmanager
def _old_objects_frozen() -> Iterator[None]:
    """A collection then looks only at what the repeats made."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def is_level(repeat: Callable[[], None]) -> bool:
    """Each gauge has to stand still for a round, or fall in two."""
    if sys.platform != "linux" or not _heap().read()["counts_malloc"]:
        return False
    with _old_objects_frozen(), contextlib.suppress(OSError):
        # Arrays, so that the readings are not themselves a growth.
        before, proofs = array("q", [-1] * GAUGES), array("q", [0] * GAUGES)
        end = monotonic() + SECONDS
        for number, repeats in enumerate((0, *ROUNDS)):
            if number > LEAST_ROUNDS and monotonic() > end:
                break
            for _ in range(repeats):
                repeat()
            _compare(before, proofs)
            if min(proofs) >= FALLS:
                return True
    return False


def _compare(before: "array[int]", proofs: "array[int]") -> None:
    for gauge, now in enumerate(_gauges()):
        proofs[gauge] += FALLS if now == before[gauge] else now < before[gauge]
        before[gauge] = now
