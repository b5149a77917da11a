"""Finds the lines behind a growth. It runs only once the verdict is final."""

import contextlib
import os
import tempfile
import tracemalloc
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from ..objects import threading
from ..places import Place, blame
from ..written_files import BLOCK, ram_mounts, used_bytes
from .holders import Holders
from .references import References
from .stepping import Stepper

FRAMES = 48  # enough to get from inside a library out to the user's call
SITES = 10
NATIVE_SITES, NATIVE_FRAMES = 3, 6  # few, since naming native frames is slow
Site = dict[str, Any]


class Tracer(Protocol):
    def sites(self) -> list[Site]:
        """What has been kept since tracing began. Tracing ends here."""


def _site(place: Place, amount: float, **details: object) -> Site:
    return {"file": place[0], "line": place[1], "per_job": amount, **details}


class PythonTracer:
    def __init__(self) -> None:
        self._before: Counter[Place] = Counter()
        self._inside: dict[Place, str] = {}
        tracemalloc.start(FRAMES)

    def _kept(self) -> Counter[Place]:
        kept: Counter[Place] = Counter()
        # The raw tuples, since making an object for each would itself be traced, slowly.
        stacks: dict[tuple[Place, ...], int] = {}
        for _, size, stack, *_ in tracemalloc.take_snapshot().traces._traces:  # type: ignore[attr-defined]
            stacks[stack] = stacks.get(stack, 0) + size
        for stack, size in sorted(stacks.items(), key=lambda item: item[1]):
            if place := blame(stack):
                kept[place] += size
                self._inside[place] = "" if stack[0] == place else "{}:{}".format(*stack[0])
        return kept

    def mark(self) -> None:
        """What small caches have swapped for traced objects by now is not growth."""
        self._before = self._kept()

    def sites(self) -> list[Site]:
        top = (self._kept() - self._before).most_common(SITES)
        tracemalloc.stop()
        return [_site(place, size, inside=self._inside[place]) for place, size in top]


class MemrayTracer:
    def __init__(self) -> None:
        import memray

        self._folder = tempfile.TemporaryDirectory(prefix="leakcheck-")
        self._path, self._reader = f"{self._folder.name}/capture", memray.FileReader
        summed = memray.FileFormat.AGGREGATED_ALLOCATIONS
        self._tracker = memray.Tracker(self._path, native_traces=True, file_format=summed)
        self._tracker.__enter__()

    def sites(self) -> list[Site]:
        self._tracker.__exit__(None, None, None)
        kept: Counter[Place] = Counter()
        largest: dict[Place, Any] = {}
        with self._reader(self._path) as reader:
            for record in sorted(reader.get_leaked_allocation_records(), key=lambda r: r.size):
                if place := blame((file, line) for _, file, line in record.stack_trace()):
                    kept[place] += record.size
                    largest[place] = record
            sites = [
                _site(
                    place,
                    size,
                    native=[
                        name for name, _, _ in largest[place].native_stack_trace()[:NATIVE_FRAMES]
                    ],
                )
                for place, size in kept.most_common(NATIVE_SITES)
            ]
        self._folder.cleanup()
        return sites


class NetTracer:
    """Without memray: each line's net change in a counter, which includes what is freed later."""

    def __init__(self, count: Callable[[], int], into_libraries: bool) -> None:
        self._count, self._last = count, count()
        self._net: Counter[Place | None] = Counter()
        self._stepper = Stepper(self._after, into_libraries)

    def _after(self, place: Place | None) -> None:
        now = self._count()
        self._net[place] += now - self._last
        self._last = now

    def sites(self) -> list[Site]:
        self._stepper.stop()
        return [_site(place, net) for place, net in self._net.most_common() if place and net > 0]


class EntryTracer:
    """Each line's net change in the entries of each holder."""

    def __init__(self, counters: dict[str, Callable[[], int]], into_libraries: bool) -> None:
        self._counters = counters
        self._last = {path: count() for path, count in counters.items()}
        self._net: Counter[tuple[Place | None, str]] = Counter()
        self._stepper = Stepper(self._after, into_libraries)

    def _after(self, place: Place | None) -> None:
        for path, count in self._counters.items():
            self._net[place, path] += (now := count()) - self._last[path]
            self._last[path] = now

    def sites(self) -> list[Site]:
        self._stepper.stop()
        return [_site(at, net, chain=[path]) for (at, path), net in (+self._net).items() if at]


class ReferenceTracer:
    def __init__(self, kind: str) -> None:
        self._references = References(kind)

    def sites(self) -> list[Site]:
        self._references.stop()
        gained = (+self._references.gained).most_common()
        return [_site(place, count, call=name) for (place, name), count in gained if place]


def _descriptors() -> dict[str, str]:
    targets = {}
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            targets[number] = os.readlink(f"/proc/self/fd/{number}")
    return targets


def _threads() -> dict[str, str]:
    threads = threading().enumerate() if threading() else []
    names = {str(thread.native_id): thread.name for thread in threads}
    return {task: names.get(task, "a native thread") for task in os.listdir("/proc/self/task")}


class HandleTracer:
    """Notes the line on which each descriptor or thread appeared, and reports those still there."""

    def __init__(self, resource: str, into_libraries: bool) -> None:
        self._folder = "/proc/self/fd" if resource == "fds" else "/proc/self/task"
        self._name = _descriptors if resource == "fds" else _threads
        self._open = set(self._name())
        self._opened_at: dict[str, Place | None] = {}
        self._stepper = Stepper(self._after, into_libraries)

    def _list(self) -> set[str]:
        listed = set(os.listdir(self._folder))
        # The listing's own descriptor is in it, and was the lowest that is free.
        if self._folder.endswith("fd"):
            os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
            listed.discard(str(lowest_free))
        return listed

    def _after(self, place: Place | None) -> None:
        before, self._open = self._open, self._list()
        self._opened_at.update(dict.fromkeys(self._open - before, place))

    def sites(self) -> list[Site]:
        self._stepper.stop()
        left: dict[Place, list[str]] = {}
        for handle, name in self._name().items():
            if place := self._opened_at.get(handle):
                left.setdefault(place, []).append(name)
        return [_site(place, len(names), opened=names[-1]) for place, names in left.items()]


def _ram_file_counter() -> Callable[[], int]:
    """From each mount and memfd, since the machine's own total lags by up to a second."""
    mounts = {os.stat(each).st_dev: each for each in ram_mounts() if os.access(each, os.W_OK)}

    def count() -> int:
        used = sum(map(used_bytes, mounts.values()))
        for number, target in _descriptors().items():
            if target.startswith("/memfd:"):
                with contextlib.suppress(OSError):
                    used += os.fstat(int(number)).st_blocks * BLOCK
        return used

    return count


def _from_the_kernel(gauge: str) -> int:
    with open("/proc/self/statm", "rb", buffering=0) as statm:
        return int(statm.read().split()[gauge != "virtual"]) * os.sysconf("SC_PAGE_SIZE")


class Sites:
    def __init__(self, native_bytes: Callable[[], int], holders: Holders) -> None:
        self._native_bytes, self._holders = native_bytes, holders
        self._tracer: Tracer | None = None

    def start(self, method: str, gauge: str, into_libraries: bool = False, **options: Any) -> bool:
        """Says whether the method can be used here."""
        self._method = method
        if method == "entries":
            ways = options["holders"].items()
            counters = {path: self._holders.counter(way, path) for path, way in ways}
            self._tracer = EntryTracer(counters, into_libraries)
        elif method == "references":
            self._tracer = ReferenceTracer(options["kind"])
        elif method == "stepping":
            self._tracer = HandleTracer(gauge, into_libraries)
        elif method == "tracemalloc":
            self._tracer = None if tracemalloc.is_tracing() else PythonTracer()
        elif method == "memray" and not threading():
            return False  # it would import that
        elif method == "memray":
            with contextlib.suppress(ImportError, RuntimeError):  # one may be tracking already
                self._tracer = MemrayTracer()
        elif gauge == "ram_files":
            self._tracer = NetTracer(_ram_file_counter(), into_libraries)
        else:
            count = self._native_bytes if gauge == "live" else lambda: _from_the_kernel(gauge)
            self._tracer = NetTracer(count, into_libraries)
        return self._tracer is not None

    def mark(self) -> None:
        if isinstance(self._tracer, PythonTracer):
            self._tracer.mark()

    def finish(self) -> list[Site]:
        tracer, self._tracer = self._tracer, None
        return [site | {"method": self._method} for site in tracer.sites()] if tracer else []
