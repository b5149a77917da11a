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
ROUNDS = (2, 2, 4, 4) + (2,) * 100  # repeats between readings
LEAST_ROUNDS, SECONDS = 4, 4.0  # a slow test has only so many before it gets a whole run
SMALLEST_BLOCK = 16  # bytes: less than one of these in a round is no change
GAUGES = 7
TOOTH = 8  # rounds between two troughs, over which a leak outgrows one round's rise


@functools.cache
def _heap() -> Heap:
    return Heap()


def _from_proc(path: str) -> list[bytes]:
    descriptor = _open(path, os.O_RDONLY)
    try:
        return _read(descriptor, 8192).split()
    finally:
        _close(descriptor)


def _gauges(thorough: bool) -> Iterator[int]:
    """Live bytes first, and then what the allocators do not count, each in blocks."""
    # Emptying the method cache moves None's count of references, which a later test may assert.
    _heap().collect_garbage(and_methods=thorough)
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


class _Gauge:
    """Level once it stands still for a round, or falls back to its first trough."""

    __slots__ = ("_state",)

    def __init__(self) -> None:
        self._state = array("q", [-1] * 5)  # so that the readings are not themselves a growth

    def shows_level(self, now: int, number: int) -> bool:
        before, rise, trough, trough_at, level = state = self._state
        if now < before and trough < 0:
            state[2], state[3] = now, number
        # A trough comes between two readings, as when SQLite drops its old cursors.
        slack = rise * (number - trough_at >= TOOTH)
        state[4] = level > 0 or now == before or now < min(before, trough + slack + 1)
        state[0], state[1] = now, now - before if now > before >= 0 else max(0, rise)
        return state[4] > 0


def is_level(repeat: Callable[[], None]) -> bool:
    if sys.platform != "linux" or not _heap().read()["counts_malloc"]:
        return False
    with _old_objects_frozen(), contextlib.suppress(OSError):
        gauges, end = [_Gauge() for _ in range(GAUGES)], monotonic() + SECONDS
        for number, repeats in enumerate((0, *ROUNDS)):
            if number > LEAST_ROUNDS and monotonic() > end:
                break
            for _ in range(repeats):
                repeat()
            readings = _gauges(thorough=number > LEAST_ROUNDS)
            level = sum(map(_Gauge.shows_level, gauges, readings, [number] * GAUGES, strict=True))
            if level == GAUGES:
                return True
    return False
