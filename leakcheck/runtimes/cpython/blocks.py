"""The live blocks of glibc's malloc, in every arena, and of pymalloc."""

from array import array
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from leakcheck.runtimes.cpython.memory import WORD, Memory, Region, Words, windows
from leakcheck.runtimes.runtime import ProbeFailed
from leakcheck.sampling.procfs import PAGE, THREAD_HEAP

MOST_BLOCKS = 24_000_000  # some seconds' work, and about a GiB
# From glibc's malloc.c and arena.c: a chunk's size is its second word, with flags in the low bits.
HEADER, SMALLEST_CHUNK, PREVIOUS_IN_USE, MAPPED, FLAGS = 16, 32, 1, 2, 15
ARENA_BYTES = 2208  # a malloc_state, aligned
# From CPython's obmalloc: the words of a pool's header that are used here.
POOL, POOL_HEADER, SIZE_STEP, SIZE_CLASSES = 16384, 48, 16, 32
COUNT, FIRST_FREE, SIZE_CLASS, OFFSETS = 0, 1, 4, 5
LOW_HALF = 2**32 - 1


class Use(Enum):
    CHUNKS = auto()  # what lies between its blocks is free
    OTHER = auto()  # what lies outside its blocks and pools may point anywhere


class LiveBlocks:
    """In order of address. Unlike lists of NumPy's, these arrays grow in place."""

    def __init__(self) -> None:
        self.starts, self.sizes = array("q"), array("I")  # that a pointer may point into
        self.headed = array("B")  # malloc's, which have a header
        self.windows: list[tuple[int, int, Use]] = []

    def add(self, starts: Words, sizes: Words, headed: NDArray[np.bool_]) -> None:
        if len(self.starts) > MOST_BLOCKS:
            raise ProbeFailed("its heap is too large to scan")
        self.starts.frombytes(starts.tobytes())
        self.sizes.frombytes(sizes.clip(max=LOW_HALF - PAGE).astype(np.uint32).tobytes())
        self.headed.frombytes(headed.tobytes())


def pools_in(words: Words, start: int) -> tuple[int, Words, NDArray[np.bool_]]:
    """The words that come before the first whole pool, a row for each, and which are pools."""
    skipped = min(len(words), -start % POOL // WORD)
    whole = (len(words) - skipped) // (POOL // WORD)
    rows = words[skipped : skipped + whole * POOL // WORD].reshape(whole, POOL // WORD)
    size, carved = ((rows[:, SIZE_CLASS] >> 32) + 1) * SIZE_STEP, rows[:, OFFSETS] & LOW_HALF
    fits = (size > 0) & (size <= SIZE_CLASSES * SIZE_STEP) & (rows[:, OFFSETS] >> 32 == POOL - size)
    return skipped, rows, fits & (carved > POOL_HEADER) & (carved <= POOL)


def _pool_blocks(words: Words, start: int) -> tuple[Words, Words]:
    skipped, rows, are_pools = pools_in(words, start)
    used = np.flatnonzero(are_pools & (rows[:, COUNT] & LOW_HALF > 0))
    pools, size = (
        start + skipped * WORD + used * POOL,
        ((rows[used, SIZE_CLASS] >> 32) + 1) * SIZE_STEP,
    )
    counts = ((rows[used, OFFSETS] & LOW_HALF) - POOL_HEADER) // size
    sizes, firsts = np.repeat(size, counts), counts.cumsum() - counts
    starts = np.repeat(pools + POOL_HEADER - firsts * size, counts) + np.arange(len(sizes)) * sizes
    free, heads = np.zeros(len(words), bool), rows[used, FIRST_FREE]
    while len(heads):  # every pool's free list, a step at a time
        inside = (heads >= pools + POOL_HEADER) & (heads < pools + POOL)
        at, pools = (heads[inside] - start) // WORD, pools[inside]
        fresh = ~free[at]
        free[at], heads, pools = True, words[at[fresh]], pools[fresh]
    live = ~free[(starts - start) // WORD]
    return starts[live], sizes[live]


def _chunks(memory: Memory, heap: Region, first: int, blocks: LiveBlocks) -> int:
    """Walks one heap, and gives the address up to which it could."""
    fields, at = array("q"), first
    for start, end in windows(heap.start, heap.end):
        words, index = memory.words(start, end).data, (at - start) // WORD + 1
        length = len(words)
        while (
            index < length
            and SMALLEST_CHUNK <= (size := words[index]) < heap.end - heap.start + HEADER
        ):
            fields.append(size)
            index += (size & ~FLAGS) >> 3
        at = start + (index - 1) * WORD
        if index < length:
            break
    sizes = np.frombuffer(fields, np.int64) & ~FLAGS
    starts = first + HEADER + sizes.cumsum() - sizes
    # Only the next chunk says whether one is in use. The last is the heap's free top, or a fence.
    used = np.frombuffer(fields, np.int64)[1:] & PREVIOUS_IN_USE > 0
    blocks.add(starts[:-1][used], sizes[:-1][used] - HEADER, used[used])
    # After a chunk that changed under the walk, nothing is known.
    whole = 0 <= heap.end - at <= SMALLEST_CHUNK
    return heap.end if whole else int(starts[-1]) - HEADER if len(starts) else heap.start


def _heaps(memory: Memory, region: Region, main: int) -> Iterator[tuple[Region, int]]:
    """Each glibc heap in the region, with its first chunk."""
    if region.start <= main < region.end:
        yield Region(main, region.end), main
        return
    for start in range(region.start + -region.start % THREAD_HEAP, region.end, THREAD_HEAP):
        arena, size = memory.word(start), memory.word(start + 2 * WORD)
        header = arena % THREAD_HEAP  # an arena follows the header of its first heap
        if arena and header in (32, 48) and 0 < size <= region.end - start and not size % PAGE:
            first = start + header + ARENA_BYTES * (arena - header == start)
            yield Region(start, start + size), first


def _other(memory: Memory, region: Region, blocks: LiveBlocks) -> None:
    """Large chunks, each mapped apart, and pymalloc's pools, among whatever else is there."""
    taken = 0
    for touched in memory.touched(region.start, region.end, POOL):
        for start, end in windows(*touched):
            blocks.windows.append((start, end, Use.OTHER))
            if not region.anonymous:
                continue
            words, found = memory.words(start, end), []
            pages = words.reshape(-1, PAGE // WORD)
            for page in np.flatnonzero(
                (pages[:, 0] == 0) & (pages[:, 1] % PAGE == MAPPED)
            ).tolist():
                at, size = start + page * PAGE, int(pages[page, 1]) - MAPPED
                if at >= taken and PAGE <= size <= region.end - at:
                    found.append((at + HEADER, size - HEADER))
                    taken = at + size
            both = np.hstack(
                [np.array(found, np.int64).reshape(-1, 2).T, _pool_blocks(words, start)]
            )
            order = np.argsort(both[0], kind="stable")
            blocks.add(both[0][order], both[1][order], order < len(found))


def find_blocks(memory: Memory) -> LiveBlocks:
    blocks, main = LiveBlocks(), memory.heap_start()
    for region in memory.regions():
        at = region.start
        for heap, first in _heaps(memory, region, main) if region.anonymous else ():
            _other(memory, Region(at, heap.start), blocks)
            walked = _chunks(memory, heap, first, blocks)
            at = walked - walked % PAGE
            blocks.windows += [(*each, Use.CHUNKS) for each in windows(heap.start, at)]
        _other(memory, region._replace(start=at), blocks)
    return blocks
