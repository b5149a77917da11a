"""Gets the user's functions to the target: by name, or pickled by value."""

import base64
import io
import marshal
import os
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import cloudpickle

from leakcheck import profile
from leakcheck.model.errors import UsageError


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file name, which a site needs
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _importable(function: Callable[..., object]) -> str:
    module = sys.modules.get(getattr(function, "__module__", ""))
    name, file = profile.name_of(function), getattr(module, "__file__", None)
    if not file or getattr(module, name, None) is not function:
        raise UsageError(f"--python needs a function at the top of a module, and {name} is not.")
    return f"{file}:{name}"


def pack(target: profile.Target) -> dict[str, object]:
    """The arguments for the agent's `workload.load`."""
    given = {"job": target.function, "setup": target.setup, "teardown": target.teardown}
    references = {role: value for role, value in given.items() if isinstance(value, str)}
    functions = {role: value for role, value in given.items() if callable(value)}
    pickled = io.BytesIO()
    if target.python:
        references |= {role: _importable(function) for role, function in functions.items()}
    elif functions:
        try:
            Pickler(pickled).dump(functions)
        except Exception as error:
            raise UsageError(
                f"{target.label} cannot be sent to a child process: {error}."
                " Create that object in a set-up function, or at the top of an importable module."
            ) from error
    return {
        "references": references,
        "pickled": base64.b64encode(pickled.getvalue()).decode(),
        "path": [os.getcwd(), *([] if target.python else sys.path)],
    }
