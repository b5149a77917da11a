"""What a test's own tools remember of each call is no leak of the job's."""

import functools
import io
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from .objects import instances

# Each class, by its module and name, and the lists in which its instances record.
RECORDERS = {
    ("unittest.mock", "NonCallableMock"): (
        *("_mock_call_args_list", "_mock_mock_calls", "_mock_await_args_list", "method_calls"),
    ),
    ("_pytest.logging", "LogCaptureHandler"): ("records", "stream"),
    ("_pytest.capture", "SysCaptureBase"): ("tmpfile",),
}


def _records() -> Iterator[Any]:
    names = [name for each in RECORDERS.values() for name in each]
    for found in instances(getattr(sys.modules.get(m), name, None) for m, name in RECORDERS):
        yield from map(vars(found).get, names)
    # While warnings are recorded, showing one is appending it to a list.
    yield getattr(getattr(warnings, "_showwarnmsg_impl", None), "__self__", None)
    yield getattr(sys.modules.get("django.core.mail"), "outbox", None)


@functools.cache
def _counting(kind: type) -> type:
    def length(calls: Any) -> int:
        return list.__len__(calls) + int(calls.forgotten)

    return type(kind.__name__, (kind,), {"forgotten": 0, "__len__": length})


def _cut(record: Any, length: int) -> None:
    """A mock's list of calls keeps its length, since that is where `call_count` comes from."""
    if type(record).__name__ == "_CallList":
        if not hasattr(record, "forgotten"):
            record.__class__ = _counting(record.__class__)
        record.forgotten += max(0, list.__len__(record) - length)
    del record[length:]


class Harness:
    """Mocks, captured logs and the like keep what came up to the first job's end, and no more."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[Any, int]] = {}

    def forget(self) -> None:
        first = not self._kept
        for record in _records():
            is_stream = isinstance(record, io.StringIO | io.TextIOWrapper) and not record.closed
            if first and (is_stream or isinstance(record, list)):
                self._kept[id(record)] = (
                    record,
                    record.tell() if is_stream else list.__len__(record),
                )
            elif isinstance(record, list) and id(record) not in self._kept:
                _cut(record, 0)
        for record, length in self._kept.values():
            if isinstance(record, list):
                _cut(record, length)
            elif not record.closed and record.tell() > length:
                record.seek(record.truncate(length))
