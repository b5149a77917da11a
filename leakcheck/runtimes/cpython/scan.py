"""A CPython process's heap as a tree.

A block is lost only if no word could point into it. Its holder is found from the words that surely
do, since padding and spare capacity are full of stale pointers.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from leakcheck.runtimes.cpython.blocks import HEADER, POOL, Use, find_blocks, pools_in
from leakcheck.runtimes.cpython.buffers import BUFFERS, FIELDS
from leakcheck.runtimes.cpython.memory import WORD, Memory, Words
from leakcheck.runtimes.cpython.types import GC_HEADER, TYPE, Types
from leakcheck.runtimes.heap_graph import Edges, Graph
from leakcheck.runtimes.heap_tree import RAW, Blocks, Nodes
from leakcheck.runtimes.runtime import ProbeFailed

SMALLEST_CLASS = 800  # bytes
LARGEST_CACHED = 1024  # freed chunks up to this size wait in lists, whose links glibc scrambles
OFFSETS = (0, GC_HEADER, 2 * GC_HEADER)
LENGTH = REFERENT = 2  # the word with a sequence's length, or with a weak reference's object
NOT_OF_A_COUNT = 0xFFFF << 32  # bits that an address has; above them, from 3.14, are flags
ALIGNED = 64  # bytes into a buffer, up to which its owner may point


class Scan:
    def __init__(self, memory: Memory, types: Types) -> None:
        self._memory, blocks = memory, find_blocks(memory)
        self._windows = blocks.windows
        if not blocks.starts:
            raise ProbeFailed("the scan does not know its allocator")
        self.starts = np.frombuffer(blocks.starts, np.int64)
        self.sizes = np.frombuffer(blocks.sizes, np.uint32)
        self._headed = np.frombuffer(blocks.headed, bool)
        self.kinds = np.zeros(len(self.starts), np.uint16)
        self.offsets = np.zeros(len(self.starts), np.uint8)
        # The bytes of each block in which a pointer is sure.
        self._used_from, self._in_use = np.zeros(len(self.starts), np.uint16), self.sizes.copy()
        # One stale pointer to a container's buffer would otherwise take all that is in it.
        self._owned = np.zeros(len(self.starts), bool)
        self._types = self._find_types(types)
        self._names, self._is_weak = types.names, np.zeros(len(types.names), bool)
        self._has_buffers = np.zeros(len(types.names), bool)
        self._recognise_all()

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

    def _recognise(self, window: tuple[int, int, Use]) -> Words:
        """Notes each block's type. Gives a row of buffers, and two of their bytes in use."""
        start, end, _ = window
        words, here = self._memory.words(start, end), self._within(start, end)
        addresses, numbers, offsets, sizes, items, weak, layouts, _ = self._types
        nodes, buffers = np.arange(here.start, here.stop), [np.zeros((3, 0), np.int64)]
        for offset in OFFSETS:
            at = (self.starts[nodes] + offset - start) // WORD
            fits = (at + 1 < len(words)) & (self.sizes[nodes] >= offset + 2 * WORD)
            nodes, at = nodes[fits], at[fits]
            kind = np.searchsorted(addresses, words[at + 1]).clip(max=len(addresses) - 1)
            # An object begins with its count of references. An array of types does not, and nor
            # does a buffer that still has a freed object's type, after the free list's link.
            count = words[at]
            found = (addresses[kind] == words[at + 1]) & (offsets[kind] == offset)
            found &= (count != 0) & (count & NOT_OF_A_COUNT == 0)
            known, nodes, at, kind = nodes[found], nodes[~found], at[found], kind[found]
            self.kinds[known], self.offsets[known] = numbers[kind], offset
            self._is_weak[numbers[weak > 0]] = True
            self._has_buffers[numbers[layouts >= 0]] = True
            length = words.take(at + LENGTH, mode="clip").clip(0, 2**32)
            own = offset + sizes[kind] + items[kind] * length
            self._in_use[known] = np.minimum(own, self.sizes[known])
            for layout, parts in enumerate(BUFFERS.values()):
                if len(owners := at[layouts[kind] == layout]):
                    fields = words.take(np.arange(FIELDS)[:, None] + owners, mode="clip")
                    own_parts = parts(fields, self._memory)
                    buffers += (np.array(np.broadcast_arrays(*each)) for each in own_parts)
        return np.hstack(buffers)

    def _edges(self, window: tuple[int, int, Use]) -> Edges:
        start, end, use = window
        words, here = self._memory.words(start, end), self._within(start, end)
        lowest, highest = self.starts[0], self.starts[-1] + self.sizes[-1]
        small = self.starts[here][self._headed[here] & (self.sizes[here] <= LARGEST_CACHED)]
        links = words[(small - start) // WORD] ^ (small >> 12)
        links = links[(links % HEADER == 0) & (links >= lowest) & (links < highest)]
        cached = self.nodes(np.append(links, links + HEADER))
        at = np.flatnonzero((words >= lowest) & (words < highest))
        targets = (np.searchsorted(self.starts, words[at], side="right") - 1).astype(np.int32)
        depth = words[at] - self.starts[targets]
        real = depth < self.sizes[targets]
        at, targets, depth = at[real], targets[real], depth[real]
        sure = np.where(self.kinds[targets], depth == self.offsets[targets], depth <= ALIGNED)
        # A block that began in an earlier window may reach into this one.
        first, places = max(0, here.start - 1), start + at * WORD
        before = np.searchsorted(self.starts[first : here.stop], places, side="right") - 1
        sources = (before.clip(0) + first).astype(np.int32)
        reach = places - self.starts[sources]
        # A chunk in use has the first word of the next one too.
        inside = (reach >= 0) & (reach < self.sizes[sources] + WORD * (use == Use.CHUNKS))
        owned = self._owned[targets]
        sure &= ~owned | self._has_buffers[self.kinds[sources]] | self._owned[sources]
        is_root = ~inside & ~owned & (use == Use.OTHER)
        if is_root.any():
            skipped, _, are_pools = pools_in(words, start)
            pool = (at - skipped) // (POOL // WORD)
            is_root &= ~np.append(are_pools, False)[pool.clip(-1, len(are_pools))]
        # The collector's own list, just before an object, keeps nothing alive.
        field, in_use = reach - self.offsets[sources], self._in_use[sources]
        inside &= (field >= 0) | (field < -GC_HEADER)
        inside &= (field != REFERENT * WORD) | ~self._is_weak[self.kinds[sources]]
        sure &= (
            inside
            & (reach >= self._used_from[sources])
            & ((reach < in_use) | (in_use == self.sizes[sources]))
        )
        doubtful = inside & ~sure
        return Edges(
            sources[sure],
            targets[sure],
            np.stack([sources[doubtful], targets[doubtful]]),
            np.append(targets[is_root], cached),
        )

    def _recognise_all(self) -> None:
        with_blocks = [w for w in self._windows if len(self.starts[self._within(*w[:2])])]
        with ThreadPoolExecutor(2) as pool:
            for buffers, first, last in pool.map(self._recognise, with_blocks):
                at = np.searchsorted(self.starts, buffers).clip(max=len(self.starts) - 1)
                found = self.starts[at] == buffers
                self._owned[at[found]] = True
                np.maximum.at(self._used_from, at[found], first[found].astype(np.uint16))
                np.minimum.at(self._in_use, at[found], last[found].astype(np.uint32))

    def _of_kind(self, kind: str) -> Nodes:
        number = self._names.index(kind) if kind in self._names else -1
        return np.flatnonzero(self.kinds == number).astype(np.int32)

    def instances(self, kind: str) -> list[int]:
        at = self._of_kind(kind)
        return list((self.starts[at] + self.offsets[at]).tolist())

    def _parents(self, named_roots: list[int]) -> Nodes:
        graph = Graph(len(self.starts))
        with ThreadPoolExecutor(2) as pool:
            for edges in pool.map(self._edges, self._windows):
                graph.add(edges)
        del self._in_use, self._used_from, self._owned
        return graph.parents(self.nodes(named_roots))

    def blocks(self, named_roots: list[int]) -> Blocks:
        """The scan is spent after this."""
        parents = self._parents(named_roots)
        # From 3.15, a bytearray's buffer is a bytes object.
        held = self._of_kind("bytes")
        self.kinds[held[np.isin(parents[held], self._of_kind("bytearray"))]] = RAW
        np.add(self.sizes, HEADER, out=self.sizes, where=self._headed)
        self.starts += self.offsets  # so that an object's id is its block's
        return Blocks(self.starts, self.sizes, parents, self.kinds, self.offsets > 0)

    def nodes(self, addresses: list[int] | Words) -> Nodes:
        at = np.searchsorted(self.starts, addresses, side="right") - 1
        inside = np.array(addresses) < self.starts[at] + self.sizes[at]
        return np.asarray(at[inside & (at >= 0)], np.int32)
