"""Follows each holder of a heap's growth from one census to the next."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leakcheck.model.evidence import Holding, Trimming
from leakcheck.model.units import KIB
from leakcheck.runtimes.heap_growth import HeapGrowth
from leakcheck.runtimes.heap_tree import HeapTree, Mask, sums
from leakcheck.runtimes.runtime import Findings

MOST_ANCHORS = 2000  # objects that are named at each census; there may be one for each user
MOST_HOLDERS = 24
LEAST_GAIN = KIB // 2  # of a holder that is followed; a counter or a free list moves by less
MUCH_GAIN, MUCH_SHARE = 8 * KIB, 0.05  # of all the growth
SHOWN_TYPES = 24
NAMELESS = re.compile("<|a ")  # how a path begins when none was found from a root
NOWHERE = "(nothing points to it)"
Place = tuple[int, ...]  # a root, and the types on the way down from it


@dataclass(frozen=True)
class Named:
    """A holder as its runtime describes it. Its bytes are yet to be filled in."""

    holding: Holding
    anchors: list[int]  # the nodes asked about that are this holder
    ids: list[int]  # of the objects whose weight is its own
    weakly: Sequence[int] = ()  # some objects whose end takes an entry out of it


# From a tree, its nodes in question, and the newest object under some of them.
Namer = Callable[[HeapTree, list[int], dict[int, int]], list[Named]]


@dataclass
class Holdings:
    name: Namer
    before: HeapTree | None = None
    followed: dict[str, tuple[Named, list[int]]] = field(default_factory=dict)  # with anchors' ids
    young: Mask | None = None
    gaining: set[Place] = field(default_factory=set)

    def _lost(self, growth: HeapGrowth) -> Holding:
        (count, size), was = growth.after.lost.sum(axis=1), growth.before.lost[1].sum()
        return Holding(NOWHERE, growth.mostly_lost(), size, size - was, entries=count, lost=True)

    def _worth_naming(self, growth: HeapGrowth) -> dict[int, float]:
        """What gains much, or gains again. Naming allocates too, and must not chase itself."""
        tree, alike = growth.after, dict[Place, dict[int, float]]()
        # There may be one for each user, which counts only with the others in its place.
        for node, gain in growth.changing(MOST_ANCHORS):
            chain = tree.chain(node)
            alike.setdefault((tree.ids[chain[0]], *tree.types[chain]), {})[node] = gain
        much, before = max(MUCH_GAIN, MUCH_SHARE * growth.gains.sum()), self.gaining
        # Entries that replace each other gain and lose alike.
        self.gaining = {
            place
            for place, gains in alike.items()
            if sum(gains.values()) >= max(LEAST_GAIN, sum(map(abs, gains.values())) / 2)
        }
        chosen = (p for p in self.gaining if p in before or max(alike[p].values()) >= much)
        return {node: gain for place in chosen for node, gain in alike[place].items() if gain > 0}

    def _by_its_first_name(self, named: Named) -> Named:
        """Of several paths to one object, any may be found."""
        if named.holding.path not in self.followed:
            for path, (known, _) in self.followed.items():
                same = (known.ids, known.holding.type) == (named.ids, named.holding.type)
                if same and not NAMELESS.match(path):
                    return replace(named, holding=replace(named.holding, path=path))
        return named

    def _held(self, growth: HeapGrowth) -> list[Holding]:
        tree, gains = growth.after, self._worth_naming(growth)
        known = tree.find(each for _, ids in self.followed.values() for each in ids)
        asked = list(dict.fromkeys([*gains, *known[known >= 0].tolist()]))
        found = self.name(tree, asked, growth.newest_under(asked)) if asked else []
        found = list({n.holding.path: n for n in map(self._by_its_first_name, found)}.values())

        def gain(named: Named) -> float:
            return sum(gains.get(anchor, 0) for anchor in named.anchors)

        new = [n for n in found if n.holding.path not in self.followed and gain(n) >= LEAST_GAIN]
        kept = [named for named in found if named.holding.path in self.followed]
        kept += sorted(new, key=gain, reverse=True)[: max(1, MOST_HOLDERS - len(kept))]
        # One that was swapped for another object is weighed then as it was then.
        earlier = [self.followed.get(n.holding.path, (n,))[0].ids + n.ids for n in kept]
        then, now = growth.before.labels(earlier), tree.labels([named.ids for named in kept])
        was, weights = (
            sums(labels, each.sizes, len(kept) + 1)
            for labels, each in ((then, growth.before), (now, tree))
        )
        holdings = []
        for number, named in enumerate(kept, 1):
            holding = named.holding
            gained = weights[number] - was[number] if was[number] else gain(named)
            mostly = growth.mostly_added(now == number, but=holding.type) if gained > 0 else ""
            chain = (mostly,) * bool(mostly)
            keepers = now[keys[keys >= 0]] if len(keys := tree.find(named.weakly)) else keys
            if len(keepers) and (keeper := int(np.bincount(keepers).argmax())) == number:
                holding = replace(
                    holding, trimming=Trimming.NOTHING, keyed=False
                )  # its values keep its keys
            elif len(keepers) and keeper:
                holding = replace(holding, follows=kept[keeper - 1].holding.path)
            holdings.append(replace(holding, bytes=weights[number], gained=gained, chain=chain))
            self.followed[holding.path] = named, tree.ids[named.anchors].tolist()
        # One that stayed as it was makes room for others.
        for holding in holdings:
            idle = not holding.gained and holding.trimming == Trimming.NOTHING
            if idle and len(self.followed) >= MOST_HOLDERS:
                del self.followed[holding.path]
        return holdings

    def update(self, tree: HeapTree) -> Findings:
        before, self.before = self.before, tree
        if before is None:
            return Findings([], [])
        growth = HeapGrowth(before, tree, self.young)
        self.young = ~growth.same
        return Findings([self._lost(growth), *self._held(growth)], growth.types(SHOWN_TYPES))
