"""A heap as a tree of its containers and large objects, each under its nearest holder."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakcheck.model.units import KIB

Nodes = NDArray[np.int32]
Mask = NDArray[np.bool_]
ROOT, LOST = -1, -2  # as a parent
RAW = 0  # as a type: memory that is no object, and belongs to the object above it
LARGE = KIB  # a smaller object that can hold no others counts as a part of its holder
LONGEST_CHAIN = 40
ONE_IN = 13  # small objects, by which a holder's commonest type is found
AT_A_TIME = 2**17  # nodes, which keeps the working arrays small and in the processor's cache


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + AT_A_TIME) for start in range(0, count, AT_A_TIME))


def nearest(parents: Nodes, marked: Mask) -> Nodes:
    """For each node, itself or its nearest ancestor that is marked, or else below 0."""
    up = parents.copy()
    for part in _parts(len(up)):
        own = np.flatnonzero(marked[part]) + part.start
        up[own] = own
    climbing = [
        (np.flatnonzero((up[part] >= 0) & ~marked[up[part]]) + part.start).astype(np.int32)
        for part in _parts(len(up))
    ]
    # Each pass doubles the distance that is covered, if every part takes it: a chain spans them.
    while climbing := [nodes for nodes in climbing if len(nodes)]:
        for number, nodes in enumerate(climbing):
            up[nodes] = above = up[up[nodes]]
            climbing[number] = nodes[(above >= 0) & ~marked[above]]
    return up


def sums(groups: NDArray[np.integer], weights: NDArray[Any], count: int) -> NDArray[np.float64]:
    """Groups below 0 are left out."""
    totals = np.zeros(count + 1)
    for part in _parts(len(groups)):
        np.add.at(totals, groups[part].clip(-1), weights[part].astype(float))
    return totals[:-1]


@dataclass(frozen=True, eq=False)
class Blocks:
    """All of a heap, as its runtime found it."""

    ids: NDArray[np.int64]  # in order, and the same for as long as a block lives
    sizes: NDArray[np.uint32]
    parents: Nodes
    types: NDArray[np.uint16]
    containers: Mask


class HeapTree:
    def __init__(self, blocks: Blocks, type_names: Sequence[str]) -> None:
        """A later tree of the same heap only adds to `type_names`."""
        self.type_names, kinds = type_names, len(type_names)
        parents, types, is_object = blocks.parents, blocks.types, blocks.types != RAW
        objects = nearest(parents, is_object)
        sizes = sums(objects, blocks.sizes, len(objects))
        sizes[objects < 0] = blocks.sizes[objects < 0]
        counted, lost = is_object | (objects < 0), parents == LOST
        # Rows of counts and of bytes, by type.
        self.totals = np.array([sums(types, each, kinds) for each in (counted, sizes)])
        self.lost = np.array([sums(types[lost], each[lost], kinds) for each in (counted, sizes)])
        kept = is_object & ~lost & (blocks.containers | (sizes >= LARGE))
        sizes = sizes[kept]
        del objects, counted, lost

        numbers, holders = kept.cumsum(dtype=np.int32), nearest(parents, kept)
        numbers -= 1
        for part in _parts(len(holders)):
            holders[part] = np.where(holders[part] >= 0, numbers[holders[part]], ROOT)
        del numbers
        self.ids, self.types, above = blocks.ids[kept], types[kept], parents[kept]
        self.parents: Nodes = np.where(above >= 0, holders[above], ROOT)
        self.in_a_table: Mask = (above >= 0) & ~is_object[above]
        self.sizes = sums(holders, blocks.sizes, len(self.ids))
        # What each mostly consists of: itself, or the small objects that it holds.
        self.fillings, small = self.types.copy(), is_object & ~kept & (holders >= 0)
        self.fillings[holders[small]] = types[small]
        sample = np.flatnonzero(small)[::ONE_IN]
        pairs, counts = np.unique(
            holders[sample].astype(int) * kinds + types[sample], return_counts=True
        )
        commonest_last = pairs[np.argsort(counts)]
        self.fillings[commonest_last // kinds] = commonest_last % kinds
        np.copyto(self.fillings, self.types, where=self.sizes < 2 * sizes)

    def find(self, ids: Iterable[int] | NDArray[np.int64]) -> Nodes:
        """The nodes of those ids, or -1."""
        wanted = np.asarray(ids if isinstance(ids, np.ndarray) else list(ids), np.int64)
        at = np.searchsorted(self.ids[:-1], wanted).astype(np.int32)
        at[self.ids[at] != wanted] = -1
        return at

    def chain(self, node: int) -> list[int]:
        """The nodes from a root down to that one."""
        chain = [node]
        while len(chain) < LONGEST_CHAIN and (above := int(self.parents[chain[-1]])) >= 0:
            chain.append(above)
        return chain[::-1]

    def labels(self, groups: Sequence[Iterable[int]]) -> NDArray[np.int16]:
        """For each node, the group of ids whose member is nearest above it, counted from 1."""
        own = np.zeros(len(self.ids) + 1, np.int16)  # the last is for what has none
        for number, ids in enumerate(groups, 1):
            own[self.find(ids)] = number
        own[-1] = 0
        return own.take(nearest(self.parents, own[:-1] > 0))
