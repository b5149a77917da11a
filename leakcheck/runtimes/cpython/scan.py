"""A CPython process's heap as a tree. Any word that could point into a block is taken to."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from leakcheck.runtimes.cpython.blocks import HEADER, POOL, Use, find_blocks, pools_in
from leakcheck.runtimes.cpython.memory import WORD, Memory, Words
from leakcheck.runtimes.cpython.types import GC_HEADER, TYPE, Types
from leakcheck.runtimes.heap_tree import HeapTree, Nodes, parents
from leakcheck.runtimes.runtime import ProbeFailed

MOST_BLOCKS = 24_000_000  # some seconds' work, and under a GiB
SMALLEST_CLASS = 800  # bytes
LARGEST_CACHED = 1024  # freed chunks up to this size wait in lists, whose links glibc scrambles
OFFSETS = (0, GC_HEADER, 2 * GC_HEADER)
REFERENT = 2  # the word of a weak reference that points to its object


class Scan:
    def __init__(self, memory: Memory, types: Types) -> None:
        self._memory, blocks = memory, find_blocks(memory)
        self._windows = blocks.windows
        if not 0 < sum(map(len, blocks.starts)) <= MOST_BLOCKS:
            raise ProbeFailed("its heap is too large, or its allocator is not known")
        # Large chunks were listed after the pools around them.
        starts = np.concatenate(blocks.starts)
        order = np.argsort(starts, kind="stable")
        self.starts, self.sizes = starts[order], np.concatenate(blocks.sizes)[order]
        self._headed = np.concatenate(blocks.headed)[order]
        del blocks, starts, order
        self.kinds = np.zeros(len(self.starts), np.uint16)
        self.offsets = np.zeros(len(self.starts), np.uint8)
        self._counts = np.zeros(len(self.starts) + 1, np.int32)
        self._types = self._find_types(types)

    def _within(self, start: int, end: int) -> slice:
        return slice(*np.searchsorted(self.starts, [start, end]))

    def _find_types(self, types: Types) -> Words:
        files = [region for region in self._memory.regions() if not region.anonymous]
        statics, objects, kinds = [], [], []
        for start, end, use in self._windows:
            if use == Use.CHUNKS:
                here = self._within(start, end - 2 * GC_HEADER)
                large = self.starts[here][self.sizes[here] >= SMALLEST_CLASS] + GC_HEADER
                objects.append(large)
                kinds.append(self._memory.words(start, end)[(large + TYPE - start) // WORD])
            # A program's zeroed data follows its file's.
            elif any(region.start <= start <= region.end for region in files):
                statics.append((start, self._memory.words(start, end)))
        table = types.table(
            self._memory, statics, *(np.concatenate([*e, [0]]) for e in (objects, kinds))
        )
        if not table.size:
            raise ProbeFailed("no Python type was found in it")
        return table

    def _recognise(self, words: Words, start: int, here: slice) -> None:
        """Notes each block's type, and blanks the pointers that keep nothing alive."""
        addresses, numbers, offsets, weak = self._types
        nodes = np.arange(here.start, here.stop)
        for offset in OFFSETS:
            at = (self.starts[nodes] + offset - start) // WORD
            fits = (at + REFERENT < len(words)) & (self.sizes[nodes] >= offset + 2 * WORD)
            nodes, at = nodes[fits], at[fits]
            kind = np.searchsorted(addresses, words[at + 1]).clip(max=len(addresses) - 1)
            # An object begins with its count of references, which no array of types does.
            count = words[at]
            found = (addresses[kind] == words[at + 1]) & (offsets[kind] == offset)
            found &= (count != 0) & ((count < 2**32) | (count.astype(np.int32) < 0))
            self.kinds[nodes[found]], self.offsets[nodes[found]] = numbers[kind[found]], offset
            words[at[found & (weak[kind] > 0)] + REFERENT] = 0
            if offset:  # the collector's own list
                words[at[found] - 1] = words[at[found] - 2] = 0
            nodes = nodes[~found]

    def _pointers(self, window: tuple[int, int, Use]) -> tuple[Nodes, Nodes, Nodes]:
        """The blocks that point, the blocks that they point to, and those that roots do."""
        start, end, use = window
        words, here = self._memory.words(start, end).copy(), self._within(start, end)
        self._recognise(words, start, here)
        lowest, highest = self.starts[0], self.starts[-1] + self.sizes[-1]
        small = self.starts[here][self._headed[here] & (self.sizes[here] <= LARGEST_CACHED)]
        links = words[(small - start) // WORD] ^ (small >> 12)
        cached = (links % HEADER == 0) & (links >= lowest) & (links < highest)
        at = np.flatnonzero((words >= lowest) & (words < highest))
        values = np.concatenate([words[at], links[cached], links[cached] + HEADER])
        targets = np.searchsorted(self.starts, values, side="right") - 1
        real = values < self.starts[targets] + self.sizes[targets]
        at, targets = at[real[: len(at)]], targets[real]
        # A block that began in an earlier window may reach into this one.
        first, places = max(0, here.start - 1), start + at * WORD
        sources = np.searchsorted(self.starts[first : here.stop], places, side="right") - 1
        sources = sources.clip(0) + first
        reach = places - self.starts[sources]
        # A chunk in use has the first word of the next one too.
        inside = (reach >= 0) & (reach < self.sizes[sources] + WORD * (use == Use.CHUNKS))
        is_root = ~inside & (use == Use.OTHER)
        if is_root.any():
            skipped, _, are_pools = pools_in(words, start)
            pool = (at - skipped) // (POOL // WORD)
            is_root &= ~np.append(are_pools, False)[pool.clip(-1, len(are_pools))]
        roots = np.append(targets[: len(at)][is_root], targets[len(at) :])
        held = targets[: len(at)][inside]
        return sources[inside].astype(np.int32), held.astype(np.int32), roots.astype(np.int32)

    def tree(self, named_roots: Callable[["Scan"], Nodes], types: Types) -> HeapTree:
        targets, roots = [], []
        with ThreadPoolExecutor(2) as pool:
            for sources, held, rooted in pool.map(self._pointers, self._windows):
                if len(sources):
                    counts = np.bincount(sources - sources[0])
                    self._counts[sources[0] + 1 : sources[-1] + 2] += counts.astype(np.int32)
                targets.append(held)
                roots.append(rooted)
        offsets = np.cumsum(self._counts, out=self._counts)
        above = parents(offsets, targets, named_roots(self), np.concatenate(roots))
        self.sizes[self._headed] += HEADER
        self.starts += self.offsets  # so that an object's id is its node's
        return HeapTree(self.starts, self.sizes, above, self.kinds, types.names)

    def nodes(self, addresses: list[int]) -> Nodes:
        at = np.searchsorted(self.starts, addresses, side="right") - 1
        inside = np.array(addresses) < self.starts[at] + self.sizes[at]
        return np.asarray(at[inside & (at >= 0)], np.int32)
