"""Reads the source of the code around a container, for what removes from it and what guards that.

It goes by names, so it errs towards finding a removal, which only makes the run wait.
"""

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

EVICTING = {"popitem", "popleft", "clear", "cache_clear", "heappop", "heappushpop", "heapreplace"}
EVICTING |= {"difference_update", "intersection_update", "truncate"}
BY_KEY = {"pop", "remove", "discard", "__delitem__"}
ADDING = {"append", "appendleft", "add", "extend", "insert", "setdefault", "update", "heappush"}
CHOOSING = EVICTING | {"pop", "iter", "min", "max", "sorted", "choice", "sample", "peek"}
HARMLESS = {*dir(builtins), *ADDING, "insort", "bisect", "heapify", "islice", "copy"}
ORDERING = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
OF_IDENTITY = ("isinstance", "id", "type")
CALLS_AWAY = 4
Spot = tuple[str, int, int, str]  # a node's file, line, column and kind


def tail(node: ast.AST | None) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def spot(file: str, node: Any) -> Spot:
    return file, node.lineno, node.col_offset, type(node).__name__


class Function:
    def __init__(self, file: str, node: Any, owner: str) -> None:
        self.file, self.node, self.owner = file, node, owner
        self.name: str = getattr(node, "name", "<lambda>")
        self.above: dict[ast.AST, ast.AST] = {}
        queue = [node]
        for each in queue:
            for child in (
                ast.iter_child_nodes(each)
                if each is node or not isinstance(each, FUNCTIONS)
                else ()
            ):
                self.above[child] = each
                queue.append(child)
        self.parameters = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        # What each local name is made from. A loop's variable is made from the loop.
        self.sources: dict[str, list[ast.AST]] = {}
        for name, default in zip(self.parameters[::-1], node.args.defaults[::-1], strict=False):
            self.sources[name] = [default]
        for each in self.above:
            if isinstance(each, ast.Assign | ast.AnnAssign | ast.NamedExpr) and each.value:
                for target in getattr(each, "targets", None) or [each.target]:  # type: ignore[union-attr]
                    self._assign(target, each.value)
            elif isinstance(each, ast.For | ast.comprehension):
                self._assign(each.target, each)

    def _assign(self, target: ast.AST, value: ast.AST) -> None:
        if isinstance(target, ast.Name):
            self.sources.setdefault(target.id, []).append(value)
        elif isinstance(target, ast.Tuple):
            values = value.elts if isinstance(value, ast.Tuple) else [value] * len(target.elts)
            for each, source in zip(target.elts, values, strict=False):
                self._assign(each, source)

    def origins(self, node: ast.AST) -> list[ast.AST]:
        """Every node that an expression is made from, through local names."""
        found, names = list(ast.walk(node)), set()
        for each in found:
            if isinstance(each, ast.Name) and each.id not in names:
                names.add(each.id)
                for source in self.sources.get(each.id, ()):
                    found += [source] if isinstance(source, ast.For) else ast.walk(source)
        return found

    def meanings(self, node: ast.AST) -> list[ast.AST]:
        return [node, *(self.sources.get(node.id, ()) if isinstance(node, ast.Name) else ())]

    def tests_around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Those that enclose it, and earlier ones that leave the block."""
        while node is not self.node:
            inner, node = node, self.above[node]
            if isinstance(node, ast.If | ast.While | ast.IfExp) and inner is not node.test:
                yield node.test
            body = getattr(node, "body", None)
            for earlier in (
                body[: body.index(inner)] if isinstance(body, list) and inner in body else ()
            ):
                leaves = ast.Return | ast.Break | ast.Continue | ast.Raise
                if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], leaves):
                    yield earlier.test

    def ranks(self, test: ast.AST) -> bool:
        """Whether it may depend on a size or an age."""
        return any(
            isinstance(each, ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Mod)
            or (isinstance(each, ast.Call) and tail(each.func) not in ("", *OF_IDENTITY))
            for each in ast.walk(test)
        )

    def _looks_for_an_argument(self, test: ast.AST) -> bool:
        given = set(self.parameters) - {"self", "cls"}
        return (
            isinstance(test, ast.Compare)
            and isinstance(test.ops[0], ast.Eq | ast.Is)
            and any(isinstance(e, ast.Name) and e.id in given for e in self.origins(test))
        )

    def sifts(self, site: ast.AST) -> bool:
        """Whether an assignment only leaves out entries for what they are, as dead references."""
        value = getattr(self.above[site], "value", None)
        filters = [test for each in getattr(value, "generators", ()) for test in each.ifs]
        tests = [*filters, *self.tests_around(site)]
        by_identity = (any(isinstance(n, ast.Is | ast.IsNot) for n in ast.walk(t)) for t in filters)
        return bool(filters) and all(by_identity) and not any(map(self.ranks, tests))

    def chooses(self, key: ast.AST | None, site: ast.AST) -> bool:
        """Whether a removal picks its own victim, and is not just asked for an entry by name."""
        if key is None or isinstance(key, ast.Slice | ast.UnaryOp):
            return True
        if isinstance(key, ast.Constant):
            return isinstance(key.value, int)
        tests = list(self.tests_around(site))
        if tests and self._looks_for_an_argument(tests[0]) and not any(map(self.ranks, tests)):
            return False
        repeats = any(
            isinstance(self.above[test], ast.While) and not isinstance(test, ast.Constant)
            for test in tests
        )
        by_size = any(tail(each) == "len" for test in tests for each in ast.walk(test))
        return (
            repeats
            or by_size
            or any(
                isinstance(each, ast.For | ast.comprehension | ast.Sub)
                or (isinstance(each, ast.Call) and tail(each.func) in CHOOSING)
                or (
                    isinstance(each, ast.Subscript)
                    and isinstance(each.slice, ast.Constant | ast.UnaryOp)
                )
                or (isinstance(each, ast.Attribute) and isinstance(each.value, ast.Attribute))
                for each in self.origins(key)
            )
        )


def functions_in(file: str, tree: ast.AST, owner: str = "") -> Iterator[Function]:
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, FUNCTIONS):
            yield Function(file, node, owner)
        if isinstance(node, ast.stmt | ast.expr | ast.ExceptHandler | ast.keyword):
            yield from functions_in(
                file, node, node.name if isinstance(node, ast.ClassDef) else owner
            )


def main_loop(file: str, tree: ast.Module) -> Function:
    """The loops of a script itself, as if they were a function."""
    plain = (each for each in tree.body if not isinstance(each, (*FUNCTIONS, ast.ClassDef)))
    loops = [each for each in plain if any(isinstance(node, LOOPS) for node in ast.walk(each))]
    names = [node.id for each in loops for node in ast.walk(each) if isinstance(node, ast.Name)]
    function: Any = ast.parse("@runs\ndef __main__(): global names").body[0]
    function.body[0].names = names
    function.body += loops
    return Function(file, function, "")


@dataclass(frozen=True)
class Names:
    """What the code may call a container."""

    own: frozenset[str]
    classes: frozenset[str]  # whose `self` is its owner
    subclasses: frozenset[str]  # whose `self` it is
    owners: frozenset[str]
    outer: frozenset[str]  # of the container that it is an entry of


@dataclass
class Trims:
    # Each file and function, with those that call them, and the names that nothing here calls.
    evictors: set[tuple[str, str]] = field(default_factory=set)
    unused: set[str] = field(default_factory=set)
    adders: set[tuple[str, str]] = field(default_factory=set)
    by_key: bool = False
    keyed: bool = False  # it is added to only where something is missing
    wraps: bool = False  # its keys may come round again
    escapes: bool = False  # into code that was not read
    guards: set[Spot] = field(default_factory=set)
    loops: set[Spot] = field(default_factory=set)  # guards of loops that evict until they hold


class Reader:
    def __init__(self, functions: list[Function], names: Names) -> None:
        self._functions, self._names, self.trims = functions, names, Trims()
        self._passed: set[tuple[Function, str]] = set()  # parameters that it is passed as
        self._removers: dict[str, bool] = {}  # whether each evicts

    def _is_it(self, function: Function, node: ast.AST) -> bool:
        names = self._names
        for each in function.meanings(node):
            if isinstance(each, ast.Call) and tail(each.func) == "super":
                return function.owner in names.subclasses
            if isinstance(each, ast.Subscript | ast.Call) and names.outer:
                inside = each.value if isinstance(each, ast.Subscript) else each.func
                if {tail(inside), tail(getattr(inside, "value", None))} & names.outer:
                    return True
            if tail(each) == "self" and function.owner in names.subclasses:
                return True
            of_self = tail(getattr(each, "value", None)) == "self"
            another = of_self and names.classes and function.owner not in names.classes
            if (tail(each) in names.own | names.outer and not another) or (
                function,
                tail(each),
            ) in self._passed:
                return True
        return False

    def _guard(self, function: Function, tests: list[ast.AST], depth: int = 1) -> None:
        for node in (each for test in tests for each in function.origins(test)):
            if (
                isinstance(node, ast.Compare)
                and len(node.ops) == 1
                and isinstance(node.ops[0], ORDERING)
            ):
                periodic = isinstance(getattr(node.left, "op", None), ast.Mod)
                self.trims.guards.add(spot(function.file, node.left if periodic else node))
            elif isinstance(node, ast.UnaryOp) and isinstance(
                getattr(node.operand, "op", None), ast.Mod
            ):
                self.trims.guards.add(spot(function.file, node.operand))
            elif depth and isinstance(node, ast.Name | ast.Attribute):  # such as `entry.expired()`
                for helper in (each for each in self._functions if each.name == tail(node)):
                    returned = [
                        n.value for n in helper.above if isinstance(n, ast.Return) and n.value
                    ]
                    self._guard(helper, list(returned), 0)

    def _removal(self, function: Function, site: ast.AST, evicts: bool) -> None:
        self._removers[function.name] = self._removers.get(function.name, False) or evicts
        self.trims.by_key |= not evicts
        if not evicts:
            return
        self.trims.evictors.add((function.file, function.name))
        filters = [t for n in function.above if isinstance(n, ast.comprehension) for t in n.ifs]
        self._guard(function, [*function.tests_around(site), *filters])
        for test in function.tests_around(site):
            if isinstance(function.above[test], ast.While):
                compared = (each for each in ast.walk(test) if isinstance(each, ast.Compare))
                self.trims.loops |= {spot(function.file, each) for each in compared}
        for part in ast.walk(function.above[site]):  # such as `del recent[:-100]`
            ends = (part.lower, part.upper) if isinstance(part, ast.Slice) else ()
            self.trims.guards |= {
                spot(function.file, e) for e in ends if isinstance(e, ast.UnaryOp)
            }

    def _addition(self, function: Function, site: ast.AST, key: ast.AST | None) -> None:
        tests = list(function.tests_around(site))
        self.trims.adders.add((function.file, function.name))
        self._guard(function, tests, 0)
        operators = (each for test in tests for each in ast.walk(test))
        self.trims.keyed |= any(isinstance(each, ast.In | ast.NotIn | ast.Is) for each in operators)
        self._key(function, key)

    def _key(self, function: Function, key: ast.AST | None) -> None:
        for node in function.origins(key) if key else ():
            if (
                isinstance(node, ast.BinOp)
                and isinstance(node.op, ast.Mod)
                and not isinstance(node.left, ast.Constant)
            ):
                self.trims.guards.add(spot(function.file, node))

    def _call(self, function: Function, node: ast.Call) -> None:
        verb, first = tail(node.func), node.args[0] if node.args else None
        receiver = getattr(node.func, "value", None)
        if not (receiver and self._is_it(function, receiver)):
            if self._is_it(function, node.func):  # a function whose cache it is
                return self._key(function, first)
            if not (
                passed := [n for n, each in enumerate(node.args) if self._is_it(function, each)]
            ):
                return None
            first = node.args[1] if node.args[1:] else None
            for callee in (callees := [each for each in self._functions if each.name == verb]):
                parameters = [name for name in callee.parameters if name not in ("self", "cls")]
                self._passed |= {(callee, parameters[n]) for n in passed if n < len(parameters)}
            self.trims.escapes |= not (callees or verb in HARMLESS | EVICTING | BY_KEY)
        if verb in EVICTING | BY_KEY:
            self._removal(function, node, verb in EVICTING or function.chooses(first, node))
        elif verb in ADDING:
            self._addition(function, node, first if verb in ("add", "setdefault") else None)
        return None

    def _direct(self, function: Function) -> None:
        shared = {
            n for e in function.above if isinstance(e, ast.Global | ast.Nonlocal) for n in e.names
        }
        for node, above in function.above.items():
            context = getattr(node, "ctx", None)
            if isinstance(node, ast.Call):
                self._call(function, node)
            elif isinstance(node, ast.Subscript) and self._is_it(function, node.value):
                if isinstance(context, ast.Del) or (
                    isinstance(context, ast.Store) and isinstance(node.slice, ast.Slice)
                ):
                    self._removal(function, node, function.chooses(node.slice, node))
                elif isinstance(context, ast.Store):
                    self._addition(function, node, node.slice)
            elif tail(node) in EVICTING | BY_KEY and getattr(above, "func", None) is not node:
                # A method that is handed on, as to a timer.
                if isinstance(node, ast.Attribute) and self._is_it(function, node.value):
                    self._removal(function, node, tail(node) in EVICTING)
            elif isinstance(context, ast.Store | ast.Del) and tail(node) in self._names.own:
                made_of = ast.walk(above.value) if isinstance(above, ast.Assign) else ()
                extends = isinstance(above, ast.AugAssign) or (
                    isinstance(getattr(above, "value", None), ast.BinOp | ast.Tuple)
                    and not any(isinstance(each, ast.Slice) for each in ast.walk(above))
                    and any(tail(each) == tail(node) for each in made_of)
                )
                rebinds = tail(node) in shared or (
                    isinstance(node, ast.Attribute) and self._is_it(function, node)
                )
                if (
                    rebinds
                    and not extends
                    and function.name not in ("__init__", "__setstate__", "__post_init__")
                ):
                    self._removal(function, node, evicts=not function.sifts(node))

    def _indirect(self, function: Function) -> None:
        ours = {"", "self", "cls", "super", *self._names.owners, *self._names.classes}
        called: list[tuple[str, ast.AST | None]]
        key: ast.AST | None
        for node in function.above:
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Del):
                called, key = [("__delitem__", node.value)], node.slice
            elif isinstance(node, ast.Call):
                called = [
                    (tail(e), getattr(e, "value", None)) for e in function.meanings(node.func)
                ]
                key = next((each for each in node.args if tail(each) != "self"), None)
            else:
                continue
            for name, receiver in called:
                if name in self._removers and tail(getattr(receiver, "func", receiver)) in ours:
                    self._called.add(name)
                    evicts = self._removers[name] or (
                        key is not None and function.chooses(key, node)
                    )
                    self._removal(function, node, evicts)

    def _aliases(self) -> Iterator[str]:
        """The attributes under which objects keep it."""
        for function in (each for each in self._functions if each.name == "__init__"):
            for node in function.above:
                if isinstance(node, ast.Assign) and self._is_it(function, node.value):
                    yield from (t.attr for t in node.targets if isinstance(t, ast.Attribute))

    def read(self) -> Trims:
        self._called: set[str] = set()
        self._names = replace(self._names, own=self._names.own.union(self._aliases()))
        for _ in range(2):  # again, for the functions that it was passed to
            for function in self._functions:
                self._direct(function)
        for _ in range(CALLS_AWAY if self._removers else 0):
            for function in self._functions:
                self._indirect(function)
        entered = {each.name for each in self._functions if getattr(each.node, "decorator_list", 1)}
        plain = {name for _, name in self.trims.evictors if not name.startswith("__")}
        self.trims.unused = plain - self._called - entered
        return self.trims
