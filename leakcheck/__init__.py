"""Memory is rising: is it a leak, saturation, or a cache?"""

import sys
from importlib import import_module

TYPE_CHECKING = False  # importing typing would slow `leakcheck --help`
if TYPE_CHECKING:
    from leakcheck.api import Diagnosis, UsageError, analyze, compare, run, soak, step, watch

__all__ = ["Diagnosis", "UsageError", "analyze", "compare", "run", "soak", "step", "watch"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'leakcheck' has no attribute {name!r}")
    found: object = getattr(import_module("leakcheck.api"), name)
    if name in ("run", "soak", "step", "watch") and "ipykernel" in sys.modules:
        found = import_module("leakcheck.notebook").with_progress(found)
    return found
