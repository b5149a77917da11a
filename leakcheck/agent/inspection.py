"""The questions that a controller may ask of any Python process with an agent."""

import contextlib
import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

from .caches import Caches
from .counters import Heap
from .written_files import written_files


def _playwright_objects() -> int:
    """Playwright keeps an object for each request and response of a page that stays open."""
    names = ("playwright._impl.connection", "playwright._impl._connection")  # by its version
    kind = getattr(sys.modules.get(names[0]) or sys.modules.get(names[1]), "Connection", None)
    connections = [each for each in gc.get_objects() if type(each) is kind] if kind else []
    return sum(len(getattr(connection, "_objects", ())) for connection in connections)


def handlers(
    job: object = None, tidy: Callable[[], None] = lambda: None
) -> dict[str, Callable[..., Any]]:
    heap, caches, written = Heap(), Caches(), written_files()

    @functools.cache
    def sites() -> Any:
        from .sites import Sites  # imports threading, which gevent must be able to patch first

        return Sites(heap.malloc_bytes, job)

    def collect() -> list[str]:
        for stream in (sys.stdout, sys.stderr):
            # Buffered text is live memory. The workload may have closed or replaced a stream.
            with contextlib.suppress(Exception):
                stream.flush()
        tidy()
        heap.collect()
        return written.take()

    return {
        "read": lambda: {"playwright_objects": _playwright_objects(), **heap.read()},
        "collect": collect,
        "survey_caches": caches.survey,
        "compare_caches": caches.compare,
        "keep_caches": caches.keep,
        "clear_cache": caches.clear,
        "start_tracing": lambda **arguments: sites().start(**arguments),
        "traced_bytes": lambda: sites().traced_bytes(),
        "mark_tracing": lambda: sites().mark(),
        "finish_tracing": lambda seconds: sites().finish(seconds),
        "stop_tracing": lambda: sites.cache_info().currsize and sites().finish(0),
    }


def answer(
    handlers: dict[str, Callable[..., Any]], name: str, arguments: dict[str, Any]
) -> dict[str, object]:
    try:
        return {"reply": handlers[name](**arguments)}
    except Exception as error:
        return {"crashed": {"message": type(error).__name__, "words": repr(error)}}
