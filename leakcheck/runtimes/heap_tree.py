"""A heap as a tree, where each node hangs from its nearest holder, and the growth between two."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leakcheck.model.evidence import TypeGrowth

Nodes = NDArray[np.int32]
ROOT, LOST = -1, -2  # as a parent
RAW = 0  # as a type: memory that is no object, and belongs to the object above it
LONGEST_CHAIN = 40
TELLING = 0.02  # of the bytes


@dataclass(frozen=True, eq=False)
class HeapTree:
    ids: NDArray[np.int64]  # in order, and the same for as long as a node lives
    sizes: NDArray[np.uint32]
    parents: Nodes
    types: NDArray[np.uint16]
    type_names: Sequence[str]  # to which a later tree of the same heap only adds

    def find(self, ids: Iterable[int] | NDArray[np.int64]) -> Nodes:
        """The nodes of those ids, or -1."""
        wanted = np.asarray(ids if isinstance(ids, np.ndarray) else list(ids), np.int64)
        at = np.searchsorted(self.ids, wanted).clip(max=len(self.ids) - 1).astype(np.int32)
        at[self.ids[at] != wanted] = -1
        return at

    def nearest(self, marked: NDArray[np.bool_]) -> Nodes:
        """For each node, itself or its nearest ancestor that is marked, or else below 0."""
        up = self.parents.copy()
        up[marked] = np.flatnonzero(marked)
        climbing = np.flatnonzero((up >= 0) & ~marked[up]).astype(np.int32)
        while len(climbing):  # each pass doubles the distance that is covered
            up[climbing] = above = up[up[climbing]]
            climbing = climbing[(above >= 0) & ~marked[above]]
        return up

    @functools.cached_property
    def objects(self) -> Nodes:
        """The object that each node is, or is a part of."""
        return self.nearest(self.types != RAW)

    def holder_of(self, nodes: Nodes) -> Nodes:
        above = self.parents[nodes]
        return np.where(above >= 0, self.objects[above], above)

    def chain(self, node: int) -> list[int]:
        """The objects from a root down to that one."""
        chain = [node]
        while len(chain) < LONGEST_CHAIN and (above := self.parents[chain[-1]]) >= 0:
            if (holder := int(self.objects[above])) < 0:
                break
            chain.append(holder)
        return chain[::-1]

    def labels(self, groups: Sequence[Iterable[int]]) -> NDArray[np.int16]:
        """For each node, the group of ids whose member is nearest above it, counted from 1."""
        own = np.zeros(len(self.ids) + 1, np.int16)  # the last is for what has none
        for number, ids in enumerate(groups, 1):
            own[self.find(ids)] = number
        own[-1] = 0
        return own.take(self.nearest(own[:-1] > 0).clip(-1))

    def by_type(self, chosen: NDArray[np.bool_] | slice, width: int) -> NDArray[np.float64]:
        """Counts, and bytes with the objects' parts."""
        objects = self.objects[chosen]
        kinds = np.where(objects >= 0, self.types[objects], RAW)
        counted = (self.types[chosen] != RAW) | (objects < 0)
        return np.array([np.bincount(kinds, w, width) for w in (counted, self.sizes[chosen])])


class HeapGrowth:
    """Memory that is new hangs from an object that is not. That object is where the heap grows."""

    def __init__(self, before: HeapTree, after: HeapTree, young: NDArray[np.bool_] | None) -> None:
        """`young` has the nodes that were new in `before`, and may have been completed since."""
        self.before, self.after = before, after
        was = before.find(after.ids)
        self.same = same = (was >= 0) & (before.types[was] == after.types)
        same &= before.sizes[was] == after.sizes
        self.lost = same & (after.parents == LOST) & (before.parents[was] == LOST)
        # An entry at an address that was freed and used again is in another container's table.
        now = np.flatnonzero(same & (after.types[after.parents] == RAW)).astype(np.int32)
        holders = after.holder_of(now), before.holder_of(was[now])
        same[now] = np.where(holders[0] >= 0, was[holders[0]], holders[0]) == holders[1]
        old = same if young is None else same & ~young[was]
        stayed, was_old = np.zeros((2, len(before.ids)), bool)
        stayed[was[same]] = was_old[was[old]] = True
        gained = self._changes(after, ~same, old)
        self.anchors = np.flatnonzero(gained > 0)
        given_back = self._changes(before, ~stayed, was_old)
        self.gains = gained[self.anchors] - given_back[was[self.anchors]]

    @staticmethod
    def _changes(
        tree: HeapTree, changed: NDArray[np.bool_], old: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        anchors = tree.nearest(old & (tree.types != RAW))[changed]
        sums = np.bincount(anchors[anchors >= 0], tree.sizes[changed][anchors >= 0], len(old))
        return sums.astype(np.float32)

    def growing(self, most: int) -> list[tuple[int, float]]:
        """The objects that gained most, with their gains."""
        order = np.argsort(-self.gains)[:most]
        return [(int(self.anchors[n]), float(self.gains[n])) for n in order if self.gains[n] > 0]

    def newest_under(self, anchors: Sequence[int]) -> dict[int, int]:
        """For each, the new object that it holds directly and that keeps most alive."""
        tree, new = self.after, np.flatnonzero(~self.same & (self.after.types != RAW))
        holders = tree.holder_of(new.astype(np.int32))
        new, holders = new[direct := np.isin(holders, anchors)], holders[direct]
        marked = np.zeros(len(tree.ids), bool)
        marked[new] = True
        top = tree.nearest(marked)
        weights = np.bincount(top[top >= 0], tree.sizes[top >= 0], len(top))[new]
        order = np.argsort(weights)
        return dict(zip(holders[order].tolist(), new[order].tolist(), strict=True))

    def types(self, most: int) -> list[TypeGrowth]:
        names = self.after.type_names
        counts, sizes = self.after.by_type(slice(None), len(names)) - self.before.by_type(
            slice(None), len(names)
        )
        largest = np.argsort(-np.abs(sizes))[:most]
        return [TypeGrowth(names[n], counts[n], sizes[n]) for n in largest if sizes[n]]

    def mostly(self, chosen: NDArray[np.bool_], but: str = "") -> str:
        """The type that has most of those nodes' bytes."""
        names = self.after.type_names
        sizes = self.after.by_type(chosen, len(names))[1]
        # An object says more than its buffer, unless it is only a stale word in one.
        ranked = [names[n] for n in np.argsort(-sizes)[:3] if sizes[n] > sizes.sum() * TELLING]
        return next((n for n in ranked if n not in (but, names[RAW])), "".join(ranked[:1]))
