"""Exact counts of live bytes, from glibc's allocator or jemalloc, and from Python's."""

import ctypes
import functools
import gc
import itertools
import re
import sys
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

PROOF_BLOCKS = 512
STATS_BUFFER_BYTES = 16384  # pymalloc's report is about 3 KB
ARENAS = re.compile(rb"bytes/arena += +([\d,]+)")
ALLOCATED = re.compile(rb"bytes in allocated blocks += +([\d,]+)")
ALIGNMENT = re.compile(rb"lost to arena alignment += +([\d,]+)")
UNUSED_POOLS = re.compile(rb"(\d+) unused pools")
FREE_LARGEST = re.compile(rb"\n +31 +512 +\d+ +\d+ +(\d+)")
LARGEST_BLOCK, BLOCKS_PER_POOL, MOST_TOUCHED_POOLS = 512, 31, 4096
PURGE_JEMALLOC = b"arena.4096.purge"  # that number stands for all arenas
NUMPY_SIZES, NUMPY_SPARES = 1024, 7  # it keeps this many freed buffers of each size below that
THREAD_CACHE_SIZES = [*range(24, 1033, 16)] * 16  # each size, as often as any glibc keeps it

Counter = Callable[[], tuple[int, int]]  # live bytes, and bytes mapped outside glibc's heaps


class _Mallinfo2(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    ]


def _malloc_counter(libc: ctypes.PyDLL) -> Counter:
    libc.mallinfo2.restype = _Mallinfo2

    def read() -> tuple[int, int]:
        info = libc.mallinfo2()
        return info.uordblks + info.hblkhd, info.hblkhd

    return read


def _jemalloc_counter(libc: ctypes.PyDLL) -> Counter:
    control, size = libc.mallctl, ctypes.c_size_t(ctypes.sizeof(ctypes.c_size_t))

    def statistic(name: bytes) -> int:
        value = ctypes.c_size_t()
        control(name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
        return value.value

    def read() -> tuple[int, int]:
        # Its statistics are a snapshot, which a write to the epoch renews.
        control(b"epoch", None, None, ctypes.byref(ctypes.c_uint64(1)), ctypes.c_size_t(8))
        return statistic(b"stats.allocated"), statistic(b"stats.resident")

    return read


def _pymalloc_report(libc: ctypes.PyDLL) -> Callable[..., list[int]]:
    """A function that gives the number that each pattern finds in pymalloc's report."""
    # The report goes to a stream in memory: borrowing stderr would race with the workload.
    text = ctypes.create_string_buffer(STATS_BUFFER_BYTES)
    libc.fmemopen.restype = ctypes.c_void_p
    write_report = libc["_PyObject_DebugMallocStats"]

    def find(*patterns: re.Pattern[bytes]) -> list[int]:
        text[0] = b"\0"
        stream = ctypes.c_void_p(libc.fmemopen(text, ctypes.c_size_t(len(text)), b"w"))
        write_report(stream)
        libc.fclose(stream)
        found = (pattern.search(text.value) for pattern in patterns)
        return [int(each[1].replace(b",", b"")) if each else 0 for each in found]

    return find


def _pymalloc_counter(libc: ctypes.PyDLL) -> Counter:
    find = _pymalloc_report(libc)

    def read() -> tuple[int, int]:
        live, arenas, never_touched = find(ALLOCATED, ARENAS, ALIGNMENT)
        return live, arenas - never_touched

    return read


def _touch_arenas(find: Callable[..., list[int]]) -> None:
    """The newest arena turns resident a pool at a time, like a leak outside the counters."""
    pools, blocks = find(UNUSED_POOLS, FREE_LARGEST)
    if pools < MOST_TOUCHED_POOLS:
        size = LARGEST_BLOCK - sys.getsizeof(b"")
        list(map(bytes, itertools.repeat(size, blocks + (pools - 1) * BLOCKS_PER_POOL)))


def _proven(
    build: Callable[[ctypes.PyDLL], Counter], libc: ctypes.PyDLL, size: int
) -> Counter | None:
    """The counter, if it exists here and sees a known allocation."""
    try:
        read = build(libc)
    except AttributeError:
        return None
    before, _ = read()
    blocks = [bytes(size) for _ in range(PROOF_BLOCKS)]
    return read if read()[0] - before >= len(blocks) * size else None


def _fill_numpy_cache() -> None:
    """Left alone, its 3.6 MiB fill like a slow leak. It cannot be emptied, so it is read full."""
    empty = getattr(sys.modules.get("numpy"), "empty", None)
    if isinstance(empty, BuiltinFunctionType):  # a mock would remember every call
        for size in range(1, NUMPY_SIZES):
            [empty(size, "b") for _ in range(NUMPY_SPARES)]


@functools.cache
def _allocator() -> tuple[Any, Any]:
    libc = ctypes.PyDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    return libc.malloc, libc.free


def fill_thread_cache() -> None:
    """In a process that started with glibc's cache on, each thread's is read full."""
    malloc, free = _allocator()
    for block in list(map(malloc, THREAD_CACHE_SIZES)):
        free(block)


class Heap:
    """Reads and tidies this process's allocators."""

    def __init__(self) -> None:
        # PyDLL keeps the GIL, so no Python thread allocates in the middle of a reading.
        self._libc = ctypes.PyDLL(None)
        glibc = _proven(_malloc_counter, self._libc, size=1024)
        self._malloc = glibc or _proven(_jemalloc_counter, self._libc, size=1024)
        small_objects = _proven(_pymalloc_counter, self._libc, size=100)
        self._report = _pymalloc_report(self._libc) if small_objects else None
        self._counters = [counter for counter in (self._malloc, small_objects) if counter]

    def read(self) -> dict[str, int]:
        counts = [counter() for counter in self._counters]
        return {
            "live": sum(live for live, _ in counts),
            "mapped": sum(mapped for _, mapped in counts),
            "counts_malloc": self._malloc is not None,
        }

    def malloc_bytes(self) -> int:
        return self._malloc()[0] if self._malloc else 0

    def collect_garbage(self, and_methods: bool = True) -> None:
        # A program that switched its collector off leaks its cycles for real.
        if gc.isenabled() and gc.get_threshold()[0]:
            gc.collect()
        # The method cache pins up to 4,096 attribute names, and fills like a small leak.
        if and_methods:
            self._call("PyType_ClearCache")

    def collect(self) -> None:
        """Also evens out the allocators, for a reading from outside."""
        self.collect_garbage()
        _fill_numpy_cache()
        if self._report:
            _touch_arenas(self._report)
        self._call("malloc_trim", ctypes.c_size_t(0))
        self._call("mallctl", PURGE_JEMALLOC, None, None, None, ctypes.c_size_t(0))

    def _call(self, name: str, *arguments: object) -> None:
        if function := getattr(self._libc, name, None):
            function(*arguments)
