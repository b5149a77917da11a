"""Numbers the kinds of failure, in memory that does not grow with their count."""

import threading
import traceback
from collections.abc import Iterable
from types import TracebackType

from .classify import classify
from .places import without_strings

MAX_KINDS = 64
MAX_MESSAGE = 4000


def spell_stack(frames: Iterable[traceback.FrameSummary]) -> str:
    return "".join(
        f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n'
        + (f"    {without_strings(frame.line)}\n" if frame.line else "")
        for frame in frames
    )


def users_frames(error: BaseException) -> TracebackType | None:
    frames = error.__traceback__
    while frames and str(frames.tb_frame.f_globals.get("__name__")).startswith(
        (str(__package__), "importlib", "_frozen_importlib", "concurrent.futures")
    ):
        frames = frames.tb_next
    return frames


def describe(error: BaseException) -> dict[str, str]:
    """The traceback from the user's code down, twice.

    `message` has only types and places, and may be saved. `words` has the exception's own text.
    """
    frames, kind = users_frames(error), type(error).__name__
    if type(error).__module__.startswith(str(__package__)):
        kind += f": {error}"
    elif isinstance(error, ModuleNotFoundError) and error.name:
        kind += f": No module named {error.name!r}"
    elif isinstance(error, SyntaxError):
        kind += f" in {error.filename}, line {error.lineno}"
    return {
        "message": (spell_stack(traceback.extract_tb(frames)) + kind)[-MAX_MESSAGE:],
        "words": _whole_traceback(error, frames),
    }


def _whole_traceback(error: BaseException, frames: TracebackType | None) -> str:
    text = "".join(traceback.format_exception(type(error), error, frames))
    # Whole lines only: a secret cut in two would not be recognised.
    return (text if len(text) < MAX_MESSAGE else text[-MAX_MESSAGE:].partition("\n")[2]).strip()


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
                        **describe(error),
                    }
        return self._outcomes.get(kind, MAX_KINDS)

    def take_new(self) -> dict[int, dict[str, str]]:
        new, self._unreported = self._unreported, {}
        return new
