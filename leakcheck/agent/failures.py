"""Numbers the kinds of failure, in memory that does not grow with their count."""

import threading
import traceback

from .classify import classify

MAX_KINDS = 64
MAX_MESSAGE = 4000


def describe(error: BaseException) -> str:
    """The traceback from the user's code down."""
    frames = error.__traceback__
    while frames and str(frames.tb_frame.f_globals.get("__name__")).startswith(
        (str(__package__), "importlib", "_frozen_importlib", "concurrent.futures")
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))[-MAX_MESSAGE:].strip()


class Failures:
    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, str], int] = {}
        self._unreported: dict[int, dict[str, str]] = {}
        self._lock = threading.Lock()

    def outcome(self, error: BaseException) -> int:
        """A number from 1 for this kind of error. Kinds past the last share its number."""
        kind = classify(error)
        if kind not in self._outcomes:
            with self._lock:
                if kind not in self._outcomes and len(self._outcomes) < MAX_KINDS:
                    self._outcomes[kind] = number = len(self._outcomes) + 1
                    self._unreported[number] = {
                        "code": kind[0],
                        "category": kind[1],
                        "message": describe(error),
                    }
        return self._outcomes.get(kind, MAX_KINDS)

    def take_new(self) -> dict[int, dict[str, str]]:
        new, self._unreported = self._unreported, {}
        return new
