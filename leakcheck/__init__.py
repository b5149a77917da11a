"""Memory is rising: is it a leak, saturation, or a cache?"""

import sys
from importlib import import_module

TYPE_CHECKING = False  # importing typing would slow `leakcheck --help`
if TYPE_CHECKING:
    from leakcheck.api import Diagnosis, analyze, compare, rehearse, run, soak, step, watch
    from leakcheck.model.errors import UsageError
    from leakcheck.production.admission import Admission, Overloaded
    from leakcheck.production.attempt import mark_step
    from leakcheck.production.celery import record_celery
    from leakcheck.production.recorder import JobLog

__all__ = [
    "Admission",
    "Diagnosis",
    "JobLog",
    "Overloaded",
    "UsageError",
    "analyze",
    "compare",
    "mark_step",
    "record_celery",
    "rehearse",
    "run",
    "soak",
    "step",
    "watch",
]

# These must not bring pandas into a user's worker. The rest come from `api`.
_LIGHT = {
    "Admission": "production.admission",
    "Overloaded": "production.admission",
    "JobLog": "production.recorder",
    "mark_step": "production.attempt",
    "record_celery": "production.celery",
    "UsageError": "model.errors",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'leakcheck' has no attribute {name!r}")
    found: object = getattr(import_module(f"leakcheck.{_LIGHT.get(name, 'api')}"), name)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if name in ("run", "soak", "step", "watch") and hasattr(shell, "kernel"):
        found = import_module("leakcheck.notebook").with_progress(found)
    return found
