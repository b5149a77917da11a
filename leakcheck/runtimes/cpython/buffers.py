"""An object's own buffers, and their parts in use. The rest is never cleared of stale pointers."""

from collections.abc import Callable, Iterator

import numpy as np

from leakcheck.runtimes.cpython.memory import WORD, Memory, Words

FIELDS = 7  # words of an object, each a row of the `fields` below
Parts = Iterator[tuple[Words, Words | int, Words | int]]  # buffers, and the bytes from and to
DEQUE_ITEMS = 64  # in a block, between its two links
WHOLE = 2**32 - 1


def _list(fields: Words, _: Memory) -> Parts:
    yield fields[3], 0, fields[2] * WORD


def _deque(fields: Words, memory: Memory) -> Parts:
    yield fields[3], (1 + fields[5]) * WORD, WHOLE
    yield fields[4], 0, (2 + fields[6]) * WORD
    inner = []
    for length, block in fields[2:4, fields[2] > DEQUE_ITEMS].T.tolist():
        for _ in range(length // DEQUE_ITEMS):
            if not (block := memory.word(block + (1 + DEQUE_ITEMS) * WORD)):
                break
            inner.append(block)
    yield np.array(inner, np.int64), 0, WHOLE


def _at(word: int, in_use: int) -> Callable[[Words, Memory], Parts]:
    return lambda fields, _: iter([(fields[word], 0, in_use)])


BUFFERS = {
    "list": _list,
    "collections.deque": _deque,
    "dict": _at(4, WHOLE),
    "frozendict": _at(4, WHOLE),
    "set": _at(5, WHOLE),
    "bytearray": _at(4, 0),
    "array.array": _at(3, 0),
    "numpy.ndarray": _at(2, 0),
}
# The bytes of an object itself that can be trusted: after them are a deque's spare blocks, a short
# string's padding, and up to 3.10 a function's last frame, as that was left.
TRUSTED = {"collections.deque": FIELDS * WORD, "str": 0, "code": 0}
PLAIN_ITEMS = ("bytes", "int", "code")
