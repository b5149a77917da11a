"""CPython with no agent. Its heap is read through /proc, and it is never paused or signalled."""

from itertools import pairwise

from leakcheck.agent.places import distance
from leakcheck.agent.probes.paths import ANY_KEY
from leakcheck.model.evidence import Holding
from leakcheck.runtimes.cpython.layout import Layout
from leakcheck.runtimes.cpython.memory import Memory
from leakcheck.runtimes.cpython.scan import Scan
from leakcheck.runtimes.cpython.types import Types
from leakcheck.runtimes.heap_tree import HeapTree
from leakcheck.runtimes.holdings import Holdings, Named
from leakcheck.runtimes.runtime import CENSUS, Findings, ProbeFailed, Runtime
from leakcheck.sampling.tree import runs

RIGHTS = (
    "naming a holder needs the right to trace the process: root, CAP_SYS_PTRACE (in Docker,"
    " --cap-add SYS_PTRACE), or the same user where kernel.yama.ptrace_scope is 0"
)
UNNAMED = ("cell", "functools._lru_list_elem")  # which say nothing of where a thing is held


class ObservedPython(Runtime):
    probes = (CENSUS,)

    def __init__(self, pid: int, minor: int) -> None:
        self._pid, self._minor = pid, minor
        self._types, self._holdings = Types(), Holdings(self._name)
        self._modules: dict[int, tuple[str, str]] = {}  # by the address of the dictionary

    def _labels(self, tree: HeapTree, chain: list[int]) -> list[str]:
        layout, ids = self._layout, tree.ids[chain].tolist()
        kinds = [tree.type_names[each] for each in tree.types[chain]]
        is_namespace = ids[0] in self._modules
        labels = [self._modules[ids[0]][0] if is_namespace else f"<{kinds[0]}>"]
        for (holder, held), kind in zip(pairwise(ids), kinds, strict=False):
            if is_namespace:
                name, is_namespace = layout.name_among(layout.items(holder), held), False
            elif is_namespace := layout.dictionary_of(holder) == held:
                continue
            else:
                name = layout.attribute(holder, held)
            keyed = layout.entries(holder, kind) is not None and kind not in UNNAMED
            labels.append(f".{name}" if name else ANY_KEY * keyed)
        return labels

    def _name(self, tree: HeapTree, anchors: list[int], newest: dict[int, int]) -> list[Named]:
        groups: dict[str, tuple[list[int], set[int]]] = {}
        for anchor in anchors:
            chain = tree.chain(anchor)
            # A value that is replaced by a larger one each time is the holder, and not its module.
            if len(chain) == 1 and anchor in newest and tree.ids[anchor] in self._modules:
                chain.append(newest[anchor])
            found, nodes = groups.setdefault("".join(self._labels(tree, chain)), ([], set()))
            found.append(anchor)
            nodes.add(chain[-1])
        named = []
        for path, (found, nodes) in groups.items():
            ids, kind = tree.ids[list(nodes)].tolist(), tree.type_names[tree.types[min(nodes)]]
            counts = [self._layout.entries(each, kind) for each in ids]
            entries = None if None in counts else sum(filter(None, counts))
            named.append(Named(Holding(path, kind, 0, 0, entries=entries), found, ids))
        return named

    def _roots(self, scan: Scan) -> list[int]:
        """The modules' dictionaries, the user's own first."""
        found = filter(None, map(self._layout.dictionary_of, scan.instances("module")))
        modules = {each: self._modules.get(each) or self._layout.module(each) for each in found}
        self._modules = {each: known for each, known in modules.items() if known[0]}
        if "sys" not in (name for name, _ in self._modules.values()):
            raise ProbeFailed("the scan does not know this Python's objects")
        return sorted(self._modules, key=lambda each: distance(self._modules[each][1] or "<"))

    def census(self) -> Findings:
        try:
            with Memory(self._pid) as memory:
                self._layout, scan = Layout(memory, self._minor), Scan(memory, self._types)
                tree = HeapTree(scan.blocks(self._roots(scan)), self._types.names)
                return self._holdings.update(tree)
        except PermissionError:
            raise ProbeFailed(RIGHTS) from None
        except (OSError, ProbeFailed) as error:
            if not runs(self._pid):
                return Findings([], [])
            raise ProbeFailed(getattr(error, "strerror", None) or str(error)) from None
