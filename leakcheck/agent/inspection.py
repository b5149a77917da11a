"""The questions that a controller may ask of any Python process with an agent."""

import contextlib
import ctypes
import functools
import struct
import sys
from collections.abc import Callable
from typing import Any

from .counters import Heap
from .objects import instances
from .places import with_its_cell
from .written_files import written_files

POLLIN = 1
LONGEST_HOLD_MS = 2000  # well within what a supervisor allows a worker between heartbeats


def _playwright_objects() -> int | None:
    """Playwright keeps an object for each request and response of a page that stays open."""
    names = ("playwright._impl.connection", "playwright._impl._connection")  # by its version
    kind = getattr(sys.modules.get(names[0]) or sys.modules.get(names[1]), "Connection", None)
    connections = instances([kind])
    return sum(len(getattr(each, "_objects", ())) for each in connections) if connections else None


def _hold_still(commands: int) -> None:
    """Keeps the GIL until the controller writes again, so that it scans a heap at rest."""
    waited_for = ctypes.create_string_buffer(struct.pack("ihh", commands, POLLIN, 0))
    ctypes.PyDLL(None).poll(waited_for, ctypes.c_ulong(1), LONGEST_HOLD_MS)


def handlers(
    commands: int, job: object = None, tidy: Callable[[], None] = lambda: None
) -> dict[str, Callable[..., Any]]:
    from .probes import timers
    from .probes.holders import Holders

    heap, written, holders = Heap(), written_files(), Holders(job)

    @functools.cache
    def sites() -> Any:
        from .probes.sites import Sites  # with imports that gevent has to patch first

        return Sites(heap.malloc_bytes, holders)

    def read() -> dict[str, object]:
        objects, counts = _playwright_objects(), heap.read()
        runtime = "playwright" if objects else "cpython" if counts["counts_malloc"] else "unknown"
        return {"playwright_objects": objects or 0, "runtime": runtime, **counts}

    def collect() -> list[str]:
        for stream in (sys.stdout, sys.stderr):
            # Buffered text is live memory. The workload may have closed or replaced a stream.
            with contextlib.suppress(Exception):
                stream.flush()
        tidy()
        heap.collect()
        return written.take()

    def close() -> None:
        holders.close()
        if sites.cache_info().currsize:
            sites().finish()

    return {
        "read": read,
        "collect": collect,
        "roots": holders.roots,
        "hold_still": lambda: _hold_still(commands),
        "describe_holders": holders.describe,
        "collect_garbage": heap.collect,
        "timers": lambda wakings: [(t.place, t.due) for t in timers.pending(dict(wakings))],
        "start_tracing": lambda **arguments: sites().start(**arguments),
        "mark_tracing": lambda: sites().mark(),
        "finish_tracing": lambda: [*map(with_its_cell, sites().finish())],
        "close": close,
    }


def answer(
    handlers: dict[str, Callable[..., Any]], name: str, arguments: dict[str, Any]
) -> dict[str, object]:
    try:
        return {"reply": handlers[name](**arguments)}
    except Exception as error:
        return {"crashed": {"message": type(error).__name__, "words": repr(error)}}
