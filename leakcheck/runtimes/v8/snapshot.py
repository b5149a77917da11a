"""A V8 heap snapshot as a tree. Its strings are the program's data, and none is passed on."""

import json
import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from leakcheck.runtimes.heap_graph import Edges, Graph
from leakcheck.runtimes.heap_tree import LOST, RAW, ROOT, Blocks, Mask, Nodes, nearest

CONTEXT = "scope"
BY_KIND = {"closure": "function", "regexp": "RegExp", "bigint": "bigint", "symbol": "symbol"}
BY_KIND |= dict.fromkeys(("string", "concatenated string", "sliced string"), "string")
COMPILED = ("code", "object shape")  # which grows as the JIT warms up, and keeps nothing of its own
NAMED_BY_NUMBER = ("element", "hidden")
MOST_SCRIPTS, MOST_FIELDS = 5000, 64
DETACHED = 2
FEW = 8  # things that an object holds, which are its parts and not its entries
ELEMENT = re.compile(r"(Detached )?<([a-z][\w-]*)")  # whose attributes are data


def _type_name(name: str) -> str:
    if name.startswith("system / Context"):
        return CONTEXT
    if name.startswith(("system /", "Node /", "InternalNode", "Detached InternalNode", "blink::")):
        return ""
    if element := ELEMENT.match(name):
        return f"{element[0]}>"
    return "".join(re.findall(r"^(?:Detached )?[\w$]+", name)) or "Object"


def _numbers(text: bytes, key: str, width: int) -> NDArray[np.int64]:
    start = text.index(f'"{key}":['.encode()) + len(key) + 4
    numbers = np.fromstring(text[start : text.index(b"]", start)], np.int64, sep=",")
    return numbers.reshape(-1, width).T


class Snapshot:
    def __init__(self, text: bytes, type_names: list[str]) -> None:
        """`type_names` is added to, so that a type keeps its number from one to the next."""
        meta = json.loads(text[: text.index(b'"nodes":[')].rstrip(b",\n") + b"}")["snapshot"][
            "meta"
        ]
        self._strings: list[str] = json.loads(
            text[text.index(b'"strings":[') + len('"strings":') : text.rindex(b"}")].decode(
                errors="replace"
            )
        )
        fields, self._edge_kinds = meta["node_fields"], meta["edge_types"][0]
        nodes = dict(zip(fields, _numbers(text, "nodes", len(fields)), strict=True))
        self._edge_kind, self._edge_name, targets = _numbers(text, "edges", 3)
        self._targets = (targets // len(fields)).astype(np.int32)
        self._first_edge = np.append(0, nodes["edge_count"].cumsum())
        self._sources = np.repeat(np.arange(len(nodes["id"]), dtype=np.int32), nodes["edge_count"])
        self._names, self._node_kinds, self._kind = (
            nodes["name"],
            meta["node_types"][0],
            nodes["type"],
        )
        self._type_names, self._ids = type_names, nodes["id"]
        self._order = np.argsort(self._ids, kind="stable")
        self._numbers = {name: n for n, name in enumerate(type_names)} | {"": RAW}
        self._types, compiled = self._find_types(), self._of_kind(*COMPILED)
        self._sizes = nodes["self_size"] * ~self._of_kind("code")
        self.scopes = self._top_scopes()
        self._parents, self._incoming = self._find_parents(compiled)
        self._mark_the_detached(nodes.get("detachedness", 0 * self._ids))
        owners = nearest(self._parents, self._types != RAW)[self._parents[self._parents >= 0]]
        objects = self._types[self._parents >= 0] != RAW
        self._children = np.bincount(owners[objects & (owners >= 0)], minlength=len(self._ids))

    def _of_kind(self, *kinds: str) -> Mask:
        return np.isin(self._kind, [n for n, kind in enumerate(self._node_kinds) if kind in kinds])

    def _edges_of_kind(self, *kinds: str) -> Mask:
        return np.isin(self._edge_kind, [self._edge_kinds.index(kind) for kind in kinds])

    def _number(self, name: str) -> int:
        if name not in self._numbers and len(self._type_names) < np.iinfo(np.uint16).max:
            self._numbers[name] = len(self._type_names)
            self._type_names.append(name)
        return self._numbers.get(name, RAW)

    def _find_types(self) -> NDArray[np.uint16]:
        by_kind = [self._number(BY_KIND.get(kind, "")) for kind in self._node_kinds]
        types, named = np.array(by_kind, np.uint16)[self._kind], self._of_kind("object", "native")
        names, inverse = np.unique(self._names[named], return_inverse=True)
        types[named] = np.array([self._number(_type_name(self._strings[n])) for n in names])[
            inverse
        ]
        return types

    def _mark_the_detached(self, detachedness: NDArray[np.int64]) -> None:
        """Only the top of a part of a page says whether it is still in the page."""
        tops = nearest(self._parents, detachedness > 0)
        detached = (tops >= 0) & (detachedness[tops] == DETACHED)
        for kind in np.unique(self._types[detached]).tolist():
            if (name := self._type_names[kind]).startswith("<"):
                self._types[detached & (self._types == kind)] = self._number(f"Detached {name}")

    def _is(self, name: str) -> Mask:
        return np.asarray(self._types == self._numbers.get(name, -1))

    def _linked_by(self, name: str) -> NDArray[np.intp]:
        wanted = self._strings.index(name) if name in self._strings else -1
        return np.flatnonzero((self._edge_name == wanted) & self._edges_of_kind("internal"))

    def _top_scopes(self) -> dict[int, str]:
        """The scope of each module or script, with its file, and each global object."""
        count, is_scope = len(self._ids), self._is(CONTEXT)
        above, edges = np.full(count, ROOT, np.int32), self._linked_by("previous")
        edges = edges[is_scope[self._sources[edges]] & is_scope[self._targets[edges]]]
        above[self._sources[edges]] = self._targets[edges]
        tops, edges = nearest(above, is_scope & (above < 0)), self._linked_by("context")
        edges = edges[is_scope[self._targets[edges]]]
        found, first, closures = np.unique(
            tops[self._targets[edges]], return_index=True, return_counts=True
        )
        # A function with no variables outside it has a scope like a module's, at each call.
        scopes: dict[str, int] = {}
        for at in np.lexsort((self._ids[found], -closures))[:MOST_SCRIPTS].tolist():
            scopes.setdefault(self.script_of(int(self._sources[edges[first[at]]])), int(found[at]))
        linked = self._targets[self._linked_by("global_object")].tolist()
        return {node: file for file, node in scopes.items()} | dict.fromkeys(linked, "")

    def _find_parents(self, compiled: Mask) -> tuple[Nodes, NDArray[np.int64]]:
        sources, targets = self._sources, self._targets
        strong = ~self._edges_of_kind("weak")
        doubtful = strong & compiled[sources]
        graph, sure = Graph(len(self._ids)), strong & ~doubtful
        both = np.stack([sources[doubtful], targets[doubtful]])
        graph.add(Edges(sources[sure], targets[sure], both, np.zeros(1, np.int32)))
        first = sorted(self.scopes, key=lambda node: "node_modules" in self.scopes[node])
        parents = graph.parents(np.array(first, np.int32))
        parents[parents == LOST] = ROOT
        incoming, edges = np.full(len(parents), -1), np.flatnonzero(parents[targets] == sources)
        incoming[targets[edges[::-1]]] = edges[::-1]
        # The links of a list are all its owner's entries.
        name = np.where(self._edges_of_kind("property")[incoming], self._edge_name[incoming], -1)
        linked = (parents >= 0) & (name >= 0) & (name == name[parents])
        linked &= self._types == self._types[parents]
        return parents[nearest(parents, ~linked)], incoming

    def blocks(self) -> Blocks:
        order = self._order
        place = np.empty(len(order), np.int32)
        place[order] = np.arange(len(order))
        parents = np.where(self._parents >= 0, place[self._parents], ROOT).astype(np.int32)
        containers = (self._types != RAW) & ~self._is("string")
        sizes = self._sizes.clip(max=2**32 - 1).astype(np.uint32)
        return Blocks(
            self._ids[order], sizes[order], parents[order], self._types[order], containers[order]
        )

    def node(self, identity: int) -> int:
        return int(self._order[np.searchsorted(self._ids, identity, sorter=self._order)])

    def type_of(self, node: int) -> str:
        return self._type_names[int(self._types[node])]

    def _label(self, edge: int) -> tuple[str, str]:
        kind, name = self._edge_kinds[self._edge_kind[edge]], int(self._edge_name[edge])
        return kind, str(name) if kind in NAMED_BY_NUMBER else self._strings[name]

    def _edges(self, node: int) -> range:
        return range(self._first_edge[node], self._first_edge[node + 1])

    def follow(self, node: int, *names: str) -> int:
        """By the first edge that has one of the names, or -1."""
        found = (e for e in self._edges(node)[:MOST_FIELDS] if self._label(e)[1] in names)
        return int(self._targets[edge]) if node >= 0 and (edge := next(found, -1)) >= 0 else -1

    def script_of(self, function: int) -> str:
        script = self.follow(self.follow(function, "shared"), "script", "script_or_debug_info")
        name = self._strings[self._names[script]] if script >= 0 else ""
        return name.removeprefix("system / Script").removeprefix(" / ")

    def way_to(self, node: int) -> Iterator[tuple[int, str, str]]:
        """From it up to a root: each node, and the kind and name of the edge that holds it."""
        while node >= 0:
            above, edge = int(self._parents[node]), int(self._incoming[node])
            yield node, *(self._label(edge) if above >= 0 else ("root", ""))
            node = above

    def entries(self, node: int) -> int | None:
        kind, edges = self.type_of(node), self._edges(node)
        if (table := self.follow(node, "table")) >= 0:
            # A key and its value lie side by side, and a gap follows them.
            labels = (self._label(edge)[1] for edge in self._edges(table))
            slots = np.array([int(each) for each in labels if each.isdecimal()])
            return int((np.diff(slots, prepend=-2) > 1).sum())
        if kind == "Array":
            held = int(
                (
                    self._edge_kind[edges.start : edges.stop] == self._edge_kinds.index("element")
                ).sum()
            )
            return held or int(self._sizes[self.follow(node, "elements")]) // 8
        count = (
            len(edges) if kind == "Object" and len(edges) > MOST_FIELDS else self._children[node]
        )
        return int(count) if count > FEW else None
