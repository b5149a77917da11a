"""Watches the two sides of chosen comparisons as the program evaluates them.

As pytest does for `assert`, a function is compiled again with those operands captured. Nothing is
evaluated twice, and no result changes.
"""

import ast
import datetime
import math
import operator
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from ..clock import monotonic
from ..places import cell_of
from .trimming import FUNCTIONS, Spot, spot

OPERATORS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.Mod: operator.mod,
}
NUMBERS, TIMES = (int, float), (datetime.datetime, datetime.timedelta)


class Watch:
    """One comparison. Methods share their code, so what it sees is kept apart by `self`."""

    def __init__(self, operation: Any) -> None:
        self._operation = operation
        self.owners: dict[int, type] = {}
        self.nearest: dict[int, tuple[float, float]] = {}  # a gap and its time, by owner or 0
        self.outcomes: set[tuple[int, bool]] = set()
        self.size: int | None = None
        self.whole = True  # whether its sides are whole numbers, as sizes are and times are not

    def see(self, left: Any, right: Any, owner: object) -> Any:
        result = self._operation(left, right)
        if type(left) in NUMBERS and type(right) in NUMBERS:
            gap = abs(right - (result if self._operation is operator.mod else left))
        elif (
            type(left) is type(right) and type(left) in TIMES and self._operation is not operator.eq
        ):
            gap = abs(right - left).total_seconds()
        else:
            return result
        key = id(owner) if type(owner) in self.owners.values() else 0
        if not key or key in self.owners:
            self.outcomes.add((key, bool(result)))
            if gap < self.nearest.get(key, (math.inf,))[0]:
                self.nearest[key], self.whole = (gap, monotonic()), type(left) is int
        return result

    def keeps(self, size: Any) -> Any:
        """The operand of a negative slice, which is how many entries stay."""
        self.size = size if type(size) is int else None
        return -size


class _Capture(ast.NodeTransformer):
    def __init__(self, file: str, spots: set[Spot], watches: dict[Spot, Watch]) -> None:
        self._file, self._spots, self._watches = file, spots, watches
        self._has_self = False

    def visit(self, node: Any) -> Any:
        had_self, place = self._has_self, hasattr(node, "lineno") and spot(self._file, node)
        if isinstance(node, FUNCTIONS):
            self._has_self = [each.arg for each in node.args.args[:1]] == ["self"]
        self.generic_visit(node)
        self._has_self = had_self
        if place not in self._spots:
            return node
        owner = ast.Name("self", ast.Load()) if self._has_self else ast.Constant(None)
        if isinstance(node, ast.Compare):
            sign, arguments = node.ops[0], [node.left, node.comparators[0], owner]
        elif isinstance(node, ast.BinOp):
            sign, arguments = node.op, [node.left, node.right, owner]  # type: ignore[assignment]
        else:
            sign, arguments = node.op, [node.operand]
        operation, method = OPERATORS.get(type(sign)), "see" if arguments[1:] else "keeps"
        if not (operation or isinstance(sign, ast.USub)):
            return node
        self._watches.setdefault(place, Watch(operation))
        # The constant is swapped for the watch once it is compiled.
        call = ast.Call(ast.Attribute(ast.Constant(repr(place)), method, ast.Load()), arguments, [])
        return ast.fix_missing_locations(ast.copy_location(call, node))


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if type(each) is CodeType:
            yield from codes_in(each)


def _with_watches(code: CodeType, watches: dict[str, Watch]) -> CodeType:
    constants = tuple(
        _with_watches(c, watches)
        if type(c) is CodeType
        else watches.get(c, c)
        if type(c) is str
        else c
        for c in code.co_consts
    )
    return code.replace(co_consts=constants)


def _key(code: CodeType) -> tuple[object, ...]:
    return code.co_name, code.co_firstlineno, code.co_freevars


class Guards:
    def __init__(self) -> None:
        self.watches: dict[Spot, Watch] = {}
        self._originals: dict[FunctionType, CodeType] = {}

    def watch(
        self, file: str, source: str, spots: set[Spot], functions: Iterable[FunctionType]
    ) -> None:
        if spots <= self.watches.keys():
            return
        tree = ast.parse(source)
        # A notebook compiles each statement by itself, which changes how methods are called.
        units = [tree, *(ast.Module([each], []) for each in tree.body if cell_of(file))]
        plain = {c for u in units for c in codes_in(compile(u, file, "exec", dont_inherit=True))}
        tree = _Capture(file, spots | self.watches.keys(), self.watches).visit(tree)
        marks = {repr(place): watch for place, watch in self.watches.items()}
        compiled = _with_watches(compile(tree, file, "exec", dont_inherit=True), marks)
        watching = {
            _key(code): code
            for code in codes_in(compiled)
            if any(type(c) is Watch for inner in codes_in(code) for c in inner.co_consts)
        }
        for function in functions:
            code = self._originals.get(function, function.__code__)
            # The file may have been edited since it was loaded.
            if code.co_filename == file and _key(code) in watching and code in plain:
                self._originals[function] = code
                function.__code__ = watching[_key(code)]

    def restore(self) -> None:
        while self._originals:
            function, code = self._originals.popitem()
            function.__code__ = code
