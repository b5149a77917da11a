"""Names and lengths in another process, by the layouts of CPython 3.10 to 3.15.

Only the keys of a module's, a class's or an object's own attributes are ever read as text.
"""

import struct
from collections.abc import Iterator

from leakcheck.runtimes.cpython.memory import WORD, Memory
from leakcheck.runtimes.cpython.types import BASE, FLAGS, TYPE

LENGTH, SET_LENGTH, DICT_KEYS, DICT_VALUES = 16, 24, 32, 40  # in an object
MEMBERS, DICT_OFFSET = 240, 288  # in a type
SHARED_KEYS = {11: 872, 12: 880, 13: 880, 14: 880, 15: 888}  # in a class, by minor version
MEMBER, OBJECT_MEMBERS = struct.Struct("qi4xqi4xq"), (6, 16)  # a PyMemberDef, and its two kinds
INLINE_VALUES, MANAGED_DICT, IS_LIST, IS_TUPLE, IS_DICT = 1 << 2, 1 << 4, 1 << 25, 1 << 26, 1 << 29
SIZED = ("collections.deque", "bytearray", "frozendict")  # whose types have no flag of their own
MOST_NAMES, LONGEST_NAME, LONGEST_PATH = 4000, 80, 400
Attributes = Iterator[tuple[int, int]]  # the addresses of a name and of its value


class Layout:
    def __init__(self, memory: Memory, minor: int) -> None:
        self._memory, self._word, self._minor = memory, memory.word, minor

    def text(self, address: int, longest: int = LONGEST_NAME) -> str:
        start = address + (48 if self._minor < 12 else 40)
        length = min(self._word(address + LENGTH), longest)
        return self._memory.bytes(start, length).decode("ascii", errors="replace")

    def _flags(self, address: int) -> int:
        return self._word(self._word(address + TYPE) + FLAGS)

    def is_container(self, address: int) -> bool:
        return bool(self._flags(address) & (IS_LIST | IS_TUPLE | IS_DICT))

    def entries(self, address: int, kind: str) -> int | None:
        if kind in ("set", "frozenset"):
            return self._word(address + SET_LENGTH)
        sized = self.is_container(address) or kind in SIZED
        return self._word(address + LENGTH) if sized else None

    def _words(self, start: int, count: int) -> list[int]:
        data = self._memory.bytes(start, count * WORD)
        return list(memoryview(data[: len(data) // WORD * WORD]).cast("q"))

    def _pairs(self, keys: int, values: int) -> Attributes:
        """Objects of one class share their keys, and each has its own `values`."""
        if self._minor < 11:
            slots, count, width = self._word(keys + 8), self._word(keys + 32), 3
            start = keys + 40 + slots * (1 if slots <= 0xFF else 2 if slots <= 0xFFFF else 4)
        else:
            _, log_of_bytes, only_text = self._memory.bytes(keys + 8, 3).ljust(3)
            count, width = self._word(keys + 24), 2 if only_text else 3
            start = keys + 32 + 2 ** min(log_of_bytes, 40)
        words = self._words(start, width * min(count, MOST_NAMES))
        names, found = words[width - 2 :: width], words[width - 1 :: width]
        if values:
            found = self._words(values + WORD * (self._minor >= 13), len(names))
        return zip(names, found, strict=False)

    def items(self, address: int) -> Attributes:
        return self._pairs(self._word(address + DICT_KEYS), self._word(address + DICT_VALUES))

    def dictionary_of(self, address: int) -> int:
        if self._minor >= 11 and self._flags(address) & MANAGED_DICT:
            found = self._word(address - 3 * WORD)
            return 0 if found & 1 else found
        offset = self._word(self._word(address + TYPE) + DICT_OFFSET)
        return self._word(address + offset) if 0 < offset < 2**16 else 0

    def _inline(self, address: int) -> Attributes:
        flags, kind = self._flags(address), self._word(address + TYPE)
        if self._minor >= 13:
            values = (address + 2 * WORD) * bool(flags & INLINE_VALUES)
        elif self._minor == 12:
            values = (tagged := self._word(address - 3 * WORD)) % 2 * (tagged + 1)
        else:
            values = self._word(address - 4 * WORD) * (self._minor == 11)
        if not (values and flags & MANAGED_DICT):
            return iter(())
        return self._pairs(self._word(kind + SHARED_KEYS[self._minor]), values)

    def _slot(self, address: int, wanted: int) -> str:
        kind = self._word(address + TYPE)
        while kind:
            at = self._word(kind + MEMBERS)
            while at and len(data := self._memory.bytes(at, MEMBER.size)) == MEMBER.size:
                name, sort, offset, _, _ = MEMBER.unpack(data)
                if name and sort in OBJECT_MEMBERS and self._word(address + offset) == wanted:
                    found = self._memory.bytes(name, LONGEST_NAME).partition(b"\0")[0]
                    return found.decode(errors="replace")
                at = name and at + MEMBER.size
            kind = self._word(kind + BASE)
        return ""

    def name_among(self, attributes: Attributes, wanted: int) -> str:
        name = next((self.text(key) for key, value in attributes if value == wanted), "")
        return name if name.isidentifier() else ""

    def attribute(self, address: int, wanted: int) -> str:
        """The name under which an object holds another, outside any dictionary."""
        return self.name_among(self._inline(address), wanted) or self._slot(address, wanted)

    def module(self, dictionary: int) -> tuple[str, str]:
        """Its name and its file, which are among the first of its attributes."""
        first = zip(range(12), self.items(dictionary), strict=False)
        found = {self.text(key): value for _, (key, value) in first}
        name, file = (
            self.text(found[key], LONGEST_PATH) if key in found else ""
            for key in ("__name__", "__file__")
        )
        return name if name.replace(".", "").isidentifier() else "", file
