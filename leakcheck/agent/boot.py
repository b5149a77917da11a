"""Entry script for a target process.

The target's environment need not have leakcheck, and must not see the controller's packages,
so the agent is loaded by path under a name of its own.
"""

import importlib
import os
import sys
import types

PACKAGE = "_leakcheck_agent"


def load(module: str) -> types.ModuleType:
    package = sys.modules.setdefault(PACKAGE, types.ModuleType(PACKAGE))
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    return importlib.import_module(f"{PACKAGE}.{module}")


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("leakcheck needs Python 3.10 or later in the target, not " + sys.version)
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    load(sys.argv[1]).main(*sys.argv[2:])
