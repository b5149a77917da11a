"""Exit codes, and the errors that lead to them."""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    PASSED = 0
    GATE_FAILED = 1
    USAGE = 2
    INCONCLUSIVE = 3
    UNMEASURED = 4
    OWN_FAULT = 5
    SIGNAL_BASE = 128


class UsageError(ValueError):
    """A wrong path, option or profile. Nothing was measured."""


class WorkloadError(Exception):
    """The workload did not start, died or hung. Its own `words` are kept out of the message."""

    def __init__(self, message: object, words: str = "") -> None:
        super().__init__(message)
        self.words = words


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid spelling, or nothing where none is near."""
    spellings = {spelling.lower(): spelling for spelling in valid}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.5)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
