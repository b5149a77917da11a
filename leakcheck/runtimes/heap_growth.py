"""Between two trees of one heap: what is new hangs from an object that is not, its anchor."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leakcheck.model.evidence import TypeGrowth
from leakcheck.runtimes.heap_tree import LARGE, RAW, HeapTree, Mask, nearest, sums

TELLING = 0.02  # of the bytes, that a type needs to stand for them
NO_COINCIDENCE = 24  # objects below one that are all in place: it was only reached by another path


def _since(now: NDArray[np.float64], then: NDArray[np.float64]) -> NDArray[np.float64]:
    """There may be more types now."""
    return now - np.pad(then, ((0, 0), (0, now.shape[1] - then.shape[1])))


class HeapGrowth:
    def __init__(self, before: HeapTree, after: HeapTree, young: Mask | None) -> None:
        """`young` has the nodes that were new in `before`, and may have been completed since."""
        self.before, self.after = before, after
        self._was = was = before.find(after.ids)
        same = (was >= 0) & (before.types[was] == after.types)
        # An object at an address that was freed and used again is in another table,
        holder_was = np.where(after.parents >= 0, was[after.parents], after.parents)
        stayed = same & (holder_was == before.parents[was])
        moved = same & ~stayed & after.in_a_table
        below = sums(nearest(after.parents, moved), stayed, len(moved))
        size_was = before.sizes[was]
        swelled = (after.sizes > size_was) & (size_was >= NO_COINCIDENCE * LARGE)
        same &= ~moved | (below >= NO_COINCIDENCE) | swelled
        del holder_was, stayed, moved, below, size_was, swelled
        # or inside a new object.
        self.same: Mask = nearest(after.parents, ~same) < 0
        old = self.same if young is None else self.same & ~young[was]
        was_old = np.zeros(len(before.ids), bool)
        was_old[was[old]] = True
        gains = sums(nearest(after.parents, old), after.sizes, len(old))
        gains[old] -= sums(nearest(before.parents, was_old), before.sizes, len(was_old))[was[old]]
        self.anchors = np.flatnonzero(gains)
        self.gains = gains[self.anchors]

    def changing(self, most: int) -> list[tuple[int, float]]:
        """The anchors that gained or lost most, with their gains."""
        order = np.argsort(-np.abs(self.gains))[:most]
        return list(zip(self.anchors[order].tolist(), self.gains[order].tolist(), strict=True))

    def newest_under(self, anchors: Sequence[int]) -> dict[int, int]:
        """For each, the new object that it holds directly and that keeps most alive."""
        tree = self.after
        tops = ~self.same & np.isin(tree.parents, anchors)
        weights = sums(nearest(tree.parents, tops), tree.sizes, len(tops))[tops]
        new = np.flatnonzero(tops)[np.argsort(weights)]
        return dict(zip(tree.parents[new].tolist(), new.tolist(), strict=True))

    def types(self, most: int) -> list[TypeGrowth]:
        names, (counts, sizes) = (
            self.after.type_names,
            _since(self.after.totals, self.before.totals),
        )
        largest = np.argsort(-np.abs(sizes))[:most]
        return [TypeGrowth(names[n], counts[n], sizes[n]) for n in largest if sizes[n]]

    def _mostly(self, sizes: NDArray[np.float64], but: str = "") -> str:
        """An object says more than its buffer, unless it is only a stale word in one."""
        names = self.after.type_names
        ranked = [names[n] for n in np.argsort(-sizes)[:3] if sizes[n] > sizes.sum() * TELLING]
        return next((name for name in ranked if name not in (but, names[RAW])), "")

    def mostly_lost(self) -> str:
        lost = _since(self.after.lost, self.before.lost)[1].clip(0)
        return self._mostly(lost) or self.after.type_names[RAW]

    def mostly_added(self, chosen: Mask, but: str) -> str:
        """The type that has most of what those nodes gained."""
        tree, earlier = self.after, self.before.sizes[self._was[chosen]] * self.same[chosen]
        added = (tree.sizes[chosen] - earlier).clip(0)
        return self._mostly(sums(tree.fillings[chosen], added, len(tree.type_names)), but)
