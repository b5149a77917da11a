"""Numbers the kinds of failure, in memory that does not grow with their count."""

import errno
import threading
import traceback

MAX_KINDS = 64
MAX_MESSAGE = 4000
EXHAUSTED = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC}
# By words in the names of the exception's classes, so that no library has to be imported.
CATEGORIES = {
    "resource": ("MemoryError",),
    "auth": ("Auth", "PermissionError"),
    "network": ("Connect", "Timeout", "URLError", "SSLError", "gaierror", "Network"),
    "validation": ("Validation", "ValueError", "AssertionError"),
}


def describe(error: BaseException) -> str:
    """The traceback from the user's code down."""
    frames = error.__traceback__
    while frames and str(frames.tb_frame.f_globals.get("__name__")).startswith(
        (str(__package__), "importlib", "_frozen_importlib", "concurrent.futures")
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))[-MAX_MESSAGE:].strip()


def _category(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in EXHAUSTED:
        return "resource"
    if isinstance(error, RuntimeError) and "start new thread" in str(error):
        return "resource"
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    matching = (name for name, words in CATEGORIES.items() if any(w in names for w in words))
    return next(matching, "unknown")


class Failures:
    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, int], int] = {}
        self._unreported: dict[int, dict[str, str]] = {}
        self._lock = threading.Lock()

    def outcome(self, error: BaseException) -> int:
        """A number from 1 for this kind of error. Kinds past the last share its number."""
        exhausted = isinstance(error, OSError) and error.errno in EXHAUSTED
        kind = (type(error).__name__, exhausted)
        if kind not in self._outcomes:
            with self._lock:
                if kind not in self._outcomes and len(self._outcomes) < MAX_KINDS:
                    self._outcomes[kind] = number = len(self._outcomes) + 1
                    self._unreported[number] = {
                        "code": kind[0],
                        "category": _category(error),
                        "message": describe(error),
                    }
        return self._outcomes.get(kind, MAX_KINDS)

    def take_new(self) -> dict[int, dict[str, str]]:
        new, self._unreported = self._unreported, {}
        return new
