"""Three jobs whose memory rises, each for a different reason."""

import functools
import itertools
import threading
import time

numbers = itertools.count()
audit_log: list[bytes] = []
renderers = threading.Semaphore(6)


def leak() -> None:
    """Keeps a record of every request, for ever."""
    audit_log.append(b"%01000d" % next(numbers))
    time.sleep(0.001)


def saturation() -> None:
    """Holds an upload while it waits for one of six renderers."""
    upload = bytearray(4_000_000)
    with renderers:
        time.sleep(0.005)
    del upload


@functools.lru_cache(maxsize=2000)
def thumbnail(number: int) -> bytes:
    return b"%010000d" % number


def cache() -> None:
    """Remembers the last 2,000 thumbnails."""
    thumbnail(next(numbers))
    time.sleep(0.001)
