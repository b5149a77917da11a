"""Names the holders in a V8 heap, and says what can trim them."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import urlsplit

from leakcheck.agent.probes.paths import ANY_KEY
from leakcheck.model.evidence import Holding, Trimming
from leakcheck.runtimes.heap_tree import HeapTree
from leakcheck.runtimes.holdings import Holdings, Named
from leakcheck.runtimes.runtime import Findings
from leakcheck.runtimes.v8.scripts import LISTENS, Handling, Place, Script, find, handling, is_own
from leakcheck.runtimes.v8.snapshot import CONTEXT, Snapshot

LONGEST_WAY = 60
NODES_OWN = re.compile(r"_[a-z]\w*")  # properties whose source is inside Node
PRIVATE = re.compile(r"(#[\w$]+)|<symbol (k[A-Z]\w*)>")  # which are never made of data


class Holders:
    """Of one heap. `scripts` gives those of the user, with any of the files that are asked for."""

    def __init__(self, gauge: str, scripts: Callable[[set[str]], list[Script]]) -> None:
        self._gauge, self._scripts = gauge, scripts
        self._type_names, self._holdings = ["V8's own"], Holdings(self._name)
        self.adders: dict[str, list[Place]] = {}  # by the holder's path

    def census(self, text: bytes) -> Findings:
        self._snapshot = Snapshot(text, self._type_names)
        self._own = set(filter(is_own, filter(None, self._snapshot.scopes.values())))
        try:
            found = self._holdings.update(HeapTree(self._snapshot.blocks(), self._type_names))
        finally:
            del self._snapshot
        return replace(found, holdings=[each for each in found.holdings if not each.lost])

    def _files(self, way: list[tuple[int, str, str]]) -> set[str]:
        """That of its root, and those of the classes on the way."""
        heap = self._snapshot
        makers = (heap.follow(heap.follow(node, "__proto__"), "constructor") for node, _, _ in way)
        return {heap.scopes.get(way[0][0], ""), *map(heap.script_of, makers)} - {""}

    def _labels(self, way: list[tuple[int, str, str]], scripts: list[Script]) -> list[str]:
        """A property is named only if the source spells it out, since it may be a key."""
        heap, top = self._snapshot, way[0][0]
        file, of_a_page = heap.scopes.get(top), self._gauge == "page_heap"
        closures = [n for n, (_, *edge) in enumerate(way) if edge == ["internal", "context"]]
        # Any library's module may lead to a closure, so that is named by where it was written.
        if file and not is_own(file) and closures:
            file, way = heap.script_of(way[closures[-1] - 1][0]) or file, way[closures[-1] :]
        everywhere = "window" if of_a_page else "globalThis"
        name = PurePath(urlsplit(file).path).stem or "page" if file else everywhere
        labels = [name if top in heap.scopes else "<V8>"]
        for node, kind, name in way[1:]:
            if kind == "context":
                labels.append(f".{name}")
            elif kind == "property" and (private := PRIVATE.fullmatch(name)):
                labels.append(f".{private[1] or private[2]}")
            elif kind == "property" and re.fullmatch(r"[A-Za-z_$][\w$]*", name):
                word = re.compile(rf"(?<![\w$]){re.escape(name)}(?![\w$])")
                spelt = NODES_OWN.fullmatch(name) or any(word.search(s.text) for s in scripts)
                labels.append(f".{name}" if spelt else ANY_KEY)
            elif kind in ("property", "element") or (
                name.isdecimal() and heap.type_of(node) != self._type_names[0]
            ):
                labels.append(ANY_KEY)
        return labels

    def _timers(self, node: int, way: list[tuple[int, str, str]], scripts: list[Script]) -> Holding:
        """Node keeps a list for each delay, under its milliseconds."""
        heap, delay = self._snapshot, way[-1][2]
        repeats = heap.follow(heap.follow(node, "_idleNext"), "_repeat") < 0  # a number has no edge
        path = "pending intervals" if repeats else "pending timers"
        own = [each for each in scripts if is_own(each.file)]
        self.adders[path] = find(r"\bsetInterval\(" if repeats else r"\bsetTimeout\(", own)
        if repeats or not delay.isdecimal():
            return Holding(
                path, "Timeout", 0, 0, trimming=Trimming.BY_KEY if repeats else Trimming.UNKNOWN
            )
        return Holding(path, "Timeout", 0, 0, delay=int(delay) / 1000, bound_by="setTimeout")

    def _handling(self, labels: list[str], scripts: list[Script], listens: bool) -> Handling:
        names = [label.lstrip(".") for label in labels]
        if listens:
            return Handling(Trimming.BY_KEY, adders=find(r"\baddEventListener\(", scripts))
        if "_events" in names[-2:-1]:
            adders = find(rf"(?<![\w$]){re.escape(names[-3])}{LISTENS}", scripts)
            return Handling(Trimming.BY_KEY, adders=adders)
        return handling(names[-1], scripts) if labels[-1].startswith(".") else Handling()

    def _describe(self, node: int, newest: str) -> Holding:
        heap = self._snapshot
        way = [step for _, step in zip(range(LONGEST_WAY), heap.way_to(node), strict=False)][::-1]
        scripts, kind = self._scripts(self._own | self._files(way)), heap.type_of(node)
        if kind == "TimersList":
            return self._timers(node, way, scripts)
        labels, listens = self._labels(way, scripts), newest.endswith("EventListener")
        path = "".join(labels) + "'s listeners" * listens
        found = self._handling(labels, scripts, listens)
        self.adders[path] = found.adders
        keyed = kind != "Array" and not listens
        return Holding(
            path,
            kind,
            0,
            0,
            keyed=keyed,
            trimming=found.trimming,
            capacity=found.capacity,
            bound_by=found.bound_by,
        )

    def _name(self, tree: HeapTree, anchors: list[int], newest: dict[int, int]) -> list[Named]:
        heap, groups = self._snapshot, dict[str, Named]()
        alike: dict[tuple[object, ...], Holding] = {}
        for anchor in anchors:
            latest = tree.type_names[tree.types[newest[anchor]]] if anchor in newest else ""
            # A variable that is given a larger value each time is the holder, and not its scope.
            in_a_scope = latest and tree.type_names[tree.types[anchor]] == CONTEXT
            identity = int(tree.ids[newest[anchor] if in_a_scope else anchor])
            node, chain = heap.node(identity), tree.chain(anchor)
            # There may be one for each user, and reading the source for each would be slow.
            place = (
                tree.ids[chain[0]],
                *tree.types[chain],
                next(heap.way_to(node))[2].strip("0123456789"),
            )
            if place not in alike or len(anchors) < LONGEST_WAY:
                alike[place] = self._describe(node, latest)
            holding, count = replace(alike[place], gauge=self._gauge), heap.entries(node)
            known = groups.get(holding.path) or Named(holding, [], [])
            counts = [each for each in (count, known.holding.entries) if each is not None]
            entries = sum(counts) if counts else None
            groups[holding.path] = Named(
                replace(known.holding, entries=entries),
                [*known.anchors, anchor],
                [*known.ids, identity],
            )
        return list(groups.values())
