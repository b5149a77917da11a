"""Python's types in another process, by the layout that CPython 3.10 to 3.15 share."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from leakcheck.runtimes.cpython.buffers import BUFFERS, PLAIN_ITEMS, TRUSTED
from leakcheck.runtimes.cpython.memory import WORD, Memory, Words

# In a PyTypeObject.
TYPE, NAME, BASIC_SIZE, ITEM_SIZE, FLAGS, BASE, READ_BYTES = 8, 24, 32, 40, 168, 256, 264
INLINE_VALUES, MANAGED, READY, HAS_GC, IS_METATYPE = 0b100, 0b11000, 1 << 12, 1 << 14, 1 << 31
GC_HEADER = 16  # and as much again comes before it, where the dict or weak references are managed
LONGEST_NAME = 80
WEAK = ("weakref.ReferenceType", "weakref", "weakref.ProxyType", "weakref.CallableProxyType")
RAW_NAME = "native memory"
WHOLE_BLOCK = 2**16


class Type(NamedTuple):
    number: int  # of its name
    offset: int  # of an object in its block
    basic_size: int
    item_size: int
    is_weak: bool
    buffer: int  # its place among the BUFFERS, or -1
    is_metatype: bool


class Types:
    def __init__(self) -> None:
        self.names = [RAW_NAME]
        self._numbers: dict[str, int] = {}
        self._known: dict[int, Type | None] = {}

    def _read(self, memory: Memory, address: int) -> Type | None:
        if address not in self._known:
            self._known[address] = None
            if len(data := memory.bytes(address, READ_BYTES)) < READ_BYTES:
                return None
            pointer, size, item, flags, base = (
                struct.unpack_from("q", data, at)[0]
                for at in (NAME, BASIC_SIZE, ITEM_SIZE, FLAGS, BASE)
            )
            name = memory.bytes(pointer, LONGEST_NAME).partition(b"\0")[0].decode(errors="replace")
            if not (flags & READY and name and name.isprintable()):
                return None
            if name not in self._numbers and len(self.names) < np.iinfo(np.uint16).max:
                self._numbers[name] = len(self.names)
                self.names.append(name)
            offset = GC_HEADER * bool(flags & HAS_GC) + GC_HEADER * bool(flags & MANAGED)
            parent = self._read(memory, base) if base else None
            self._known[address] = Type(
                self._numbers.get(name, 0),
                offset,
                WHOLE_BLOCK if flags & INLINE_VALUES else TRUSTED.get(name, size),
                0 if name in PLAIN_ITEMS else item,
                name in WEAK or bool(parent and parent.is_weak),
                list(BUFFERS).index(name) if name in BUFFERS else parent.buffer if parent else -1,
                is_metatype=bool(flags & IS_METATYPE),
            )
        return self._known[address]

    def table(
        self, memory: Memory, statics: Iterable[tuple[int, Words]], objects: Words, kinds: Words
    ) -> Words:
        """A row of addresses in order, then a row for each field of a `Type`.

        A type is an object whose own type is a metatype: among the programs' static data, or
        among those `objects` on the heap, whose types are `kinds`.
        """
        places, values = [objects], [kinds]
        for start, words in statics:
            at = np.flatnonzero(words > 0xFFFF)
            places.append(start + at * WORD - TYPE)
            values.append(words[at])
        place, value = np.concatenate(places), np.concatenate(values)
        # Only `type` is its own type.
        own = (
            a
            for a in place[place == value].tolist()
            if (t := self._read(memory, a)) and t.is_metatype
        )
        metatypes, found = list(own), dict[int, Type]()
        while metatypes:
            read = {a: self._read(memory, a) for a in place[np.isin(value, metatypes)].tolist()}
            new = {a: kind for a, kind in read.items() if kind and a not in found}
            found |= new
            metatypes = [a for a, kind in new.items() if kind.is_metatype and a not in metatypes]
        # A class that has gone may give its address to another.
        self._known = dict(found)
        rows = [(a, *kind) for a, kind in sorted(found.items())]
        return np.array(rows, np.int64).reshape(-1, 1 + len(Type._fields)).T.copy()
