"""Loads the user's functions."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import AsyncGeneratorType, CoroutineType, GeneratorType, ModuleType
from typing import Any

LAZY = frozenset({GeneratorType, AsyncGeneratorType, CoroutineType})


class BadTarget(Exception):
    """The target's name is wrong, as opposed to its code."""

    def __init__(self, message: str, word: str = "", valid: list[str] | None = None) -> None:
        super().__init__(message)
        self.details = {"message": message, "word": word, "valid": valid or []}


def require_run(role: str, result: Any) -> None:
    """Calling a generator or a coroutine function runs none of its body."""
    if type(result) in LAZY and not (
        inspect.isgenerator(result) and inspect.getgeneratorstate(result) != inspect.GEN_CREATED
    ):
        getattr(result, "close", int)()  # or Python would warn of the same
        kind = type(result).__name__.replace("_", " ")
        raise BadTarget(
            f"The {role} only returned a {kind}, whose body never ran."
            f" {'Await' if inspect.iscoroutine(result) else 'Loop over'} it in the {role}."
        )


def _import_file(path: Path) -> ModuleType:
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").exists():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    sys.path.append(str(path.parent))
    # Under its own name, so that its child processes can import it too.
    name = ".".join(parts)
    if len(parts) > 1:
        return importlib.import_module(name)
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name = f"leakcheck_target_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not (spec and spec.loader):
        raise BadTarget(f"{path} is not a Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        nearby = [path.stem for path in Path().iterdir()]
        raise BadTarget(f"{sys.executable} has no module {name!r}.", name, nearby) from None


def resolve(reference: str) -> Callable[..., Any]:
    source, _, attributes = reference.rpartition(":")
    found: Any = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    for name in attributes.split("."):
        if not hasattr(found, name):
            valid = [each for each in dir(found) if not each.startswith("__")]
            raise BadTarget(f"{source} has no {attributes!r}.", name, valid)
        found = getattr(found, name)
    if not callable(found):
        raise BadTarget(f"{reference} is of type {type(found).__name__}, not a function.")
    return found  # type: ignore[no-any-return]


def load(references: dict[str, str], path: list[str]) -> dict[str, Callable[..., Any]]:
    """The functions by role: job, and perhaps setup and teardown."""
    sys.path[:0] = path
    return {role: resolve(name) for role, name in references.items()}
