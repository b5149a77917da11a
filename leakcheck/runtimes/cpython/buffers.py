"""The part of an object's buffer that is in use. The rest is never cleared of stale pointers."""

from collections.abc import Callable, Iterator

from leakcheck.runtimes.cpython.memory import WORD, Words

FIELDS = 7  # words of an object, each a row of the `fields` below
Parts = Iterator[tuple[Words, Words | int, Words | int]]  # buffers, and the bytes from and to
DEQUE_BLOCK = 66 * WORD  # a link, 64 items and a link


def _list(fields: Words) -> Parts:
    yield fields[3], 0, fields[2] * WORD


def _deque(fields: Words) -> Parts:
    yield fields[3], (1 + fields[5]) * WORD, DEQUE_BLOCK
    yield fields[4], 0, (2 + fields[6]) * WORD


def _plain_data(word: int) -> Callable[[Words], Parts]:
    return lambda fields: iter([(fields[word], 0, 0)])


BUFFERS = {
    "list": _list,
    "collections.deque": _deque,
    "bytearray": _plain_data(4),
    "array.array": _plain_data(3),
    "numpy.ndarray": _plain_data(2),
}
# The bytes of an object itself that can be trusted: after them are a deque's spare blocks, and up
# to 3.10 a function's last frame, as that was left.
TRUSTED = {"collections.deque": FIELDS * WORD, "code": 0}
PLAIN_ITEMS = ("bytes", "int", "code")
