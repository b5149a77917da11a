"""From a heap's pointers to each node's holder: its parent on the shortest path from a root."""

import numpy as np

from leakcheck.runtimes.heap_tree import LOST, ROOT, Nodes

HEAD_START = 64  # steps, which the roots that have names get over the others


def _search(offsets: Nodes, targets: Nodes, start: int) -> Nodes:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    weights = np.broadcast_to(1.0, len(targets))
    graph = csr_array((weights, targets, offsets), shape=(len(offsets) - 1,) * 2)
    return breadth_first_order(graph, start)[1]  # type: ignore[no-any-return]


class Graph:
    def __init__(self, offsets: Nodes, targets: list[Nodes]) -> None:
        """`offsets` says where each node's targets begin. They come in parts, which it takes."""
        self._offsets, self._parts, self._count = offsets, targets, len(offsets) - 1

    def _by_doubtful(self, found: Nodes, targets: Nodes, doubtful: Nodes) -> None:
        """Gives a parent to what only a doubtful pointer leads to."""
        left = np.flatnonzero(found < 0).astype(np.int32)
        counts = self._offsets[left + 1] - self._offsets[left]
        at = np.repeat(self._offsets[left] - counts.cumsum() + counts, counts)
        edges = np.hstack([doubtful, [np.repeat(left, counts), targets[at + np.arange(len(at))]]])
        sources, ends = edges[:, found[edges[1]] < 0]
        # In this smaller graph, one last node stands for all that was reached.
        near = np.where(found[sources] < 0, np.searchsorted(left, sources), len(left))
        offsets = np.append(0, np.bincount(near, minlength=len(left) + 1).cumsum())
        ordered = np.searchsorted(left, ends).take(np.argsort(near, kind="stable"))
        above = _search(offsets.astype(np.int32), ordered.astype(np.int32), len(left))[:-1]
        entering = near == len(left)
        found[ends[entering]] = sources[entering]
        within = (above >= 0) & (above < len(left))
        found[left[within]] = left[above[within]]

    def parents(self, named: Nodes, others: Nodes, doubtful: Nodes) -> Nodes:
        # Further nodes make a path from the named roots' holder to that of the others.
        count = self._count
        path = np.arange(count + 1, count + HEAD_START + 1, dtype=np.int32)
        ends = len(named) + np.append(np.arange(1, HEAD_START + 1), HEAD_START + len(others))
        targets = np.concatenate([*self._parts, named, path, others], dtype=np.int32)
        self._parts.clear()
        offsets = np.append(self._offsets, (self._offsets[-1] + ends).astype(np.int32))
        found = _search(offsets, targets, count)[:count]
        self._by_doubtful(found, targets, doubtful)
        found[found < 0] = LOST
        found[found >= count] = ROOT
        return found
