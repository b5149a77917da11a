"""Starts an agent in each Python process of a launched service, through PYTHONPATH."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    if sys.version_info >= (3, 10) and "LEAKCHECK_SOCKET" in os.environ:
        boot = {"__name__": "boot", "__file__": os.path.join(os.path.dirname(here), "boot.py")}
        with open(boot["__file__"]) as source:
            exec(source.read(), boot)
        boot["load"]("resident").start(os.environ["LEAKCHECK_SOCKET"])  # type: ignore[operator]
    # This file shadows any sitecustomize of the service's own, which must still run.
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


_start()
