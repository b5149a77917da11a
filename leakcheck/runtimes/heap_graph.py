"""From a heap's pointers to each node's holder: its parent on the shortest path from a root."""

from array import array
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import breadth_first_order

from leakcheck.runtimes.heap_tree import LOST, ROOT, Nodes


def _search(offsets: Nodes, targets: Nodes, start: int) -> Nodes:

    weights = np.broadcast_to(1.0, len(targets))
    graph = csr_array((weights, targets, offsets), shape=(len(offsets) - 1,) * 2)
    return breadth_first_order(graph, start)[1]  # type: ignore[no-any-return]


class Edges(NamedTuple):
    """The pointers in one part of a heap."""

    sources: Nodes  # in order
    targets: Nodes
    doubtful: Nodes  # a row of sources, and a row of targets
    roots: Nodes


class Graph:
    def __init__(self, count: int) -> None:
        self._count, self._targets = count, array("i")
        self._offsets = np.zeros(count + 3, np.int32)  # where each node's targets begin
        self._doubtful, self._roots = list[Nodes](), list[Nodes]()

    def add(self, edges: Edges) -> None:
        """In order of their sources."""
        if len(sources := edges.sources):
            counts = np.bincount(sources - sources[0]).astype(np.int32)
            self._offsets[sources[0] + 1 : sources[-1] + 2] += counts
        self._targets.frombytes(edges.targets.tobytes())
        self._doubtful.append(edges.doubtful)
        self._roots.append(edges.roots)

    def _by_doubtful(self, found: Nodes, targets: Nodes) -> None:
        """Gives a parent to what only a doubtful pointer leads to."""
        left = np.flatnonzero(found < 0).astype(np.int32)
        counts = self._offsets[left + 1] - self._offsets[left]
        at = np.repeat(self._offsets[left] - counts.cumsum() + counts, counts)
        edges = [np.stack([np.repeat(left, counts), targets[at + np.arange(len(at))]])]
        sources, ends = np.hstack([e[:, found[e[1]] < 0] for e in edges + self._doubtful])
        # In this smaller graph, one last node stands for all that was reached.
        near = np.where(found[sources] < 0, np.searchsorted(left, sources), len(left))
        offsets = np.append(0, np.bincount(near, minlength=len(left) + 1).cumsum())
        ordered = np.searchsorted(left, ends).take(np.argsort(near, kind="stable"))
        above = _search(offsets.astype(np.int32), ordered.astype(np.int32), len(left))[:-1]
        entering = near == len(left)
        found[ends[entering]] = sources[entering]
        within = (above >= 0) & (above < len(left))
        found[left[within]] = left[above[within]]

    def parents(self, named: Nodes) -> Nodes:
        """Named roots come first, since a stack may point anywhere. A node stands for each kind."""
        count, offsets, others = self._count, self._offsets, np.concatenate(self._roots)
        self._targets.frombytes(np.append(named, others).tobytes())
        offsets[-2:] = len(named), len(others)
        targets = np.frombuffer(self._targets, np.int32)
        found = _search(np.cumsum(offsets, out=offsets), targets, count)[:count]
        np.copyto(found, _search(offsets, targets, count + 1)[:count], where=found < 0)
        self._by_doubtful(found, targets)
        found[found < 0] = LOST
        found[found >= count] = ROOT
        return found
