"""One process's resources on Linux."""

import os
import re
from pathlib import Path

from leakcheck.model.records import Counters, Reading
from leakcheck.model.units import KIB, MIB

PAGE = os.sysconf("SC_PAGE_SIZE")
TICKS = os.sysconf("SC_CLK_TCK")
THREAD_HEAP = 64 * MIB  # glibc aligns each thread arena's heaps to this
FIELD = re.compile(rb"\n((?:Vm|Rss|Pss|Swap|Lazy|Anon|Threads)\w*):\s+(\d+)")
PRIVATE_MAPPING = re.compile(
    rb"([0-9a-f]+)-([0-9a-f]+) rw-p 0+ 00:00 0 +(\[heap\])?\n"
    rb"(?:.+\n)+?Anonymous: +(\d+) kB\n"
    rb"(?:.+\n)*?Swap: +(\d+) kB\n(?:.+\n)*?VmFlags:(.*)"
)
ANONYMOUS_WRITABLE = b" rw-p 00000000 00:00 0 "


def _fields(pid: int, name: str) -> dict[bytes, int]:
    return {
        key: int(value) for key, value in FIELD.findall(Path(f"/proc/{pid}/{name}").read_bytes())
    }


def _line(pid: int, name: str) -> bytes:
    descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 1024)
    finally:
        os.close(descriptor)


def _stat(pid: int) -> list[bytes]:
    """The fields after the name, which may itself hold spaces."""
    return _line(pid, "stat").rpartition(b") ")[2].split(maxsplit=13)


def _glibc_heaps(smaps: bytes) -> int:
    """Resident bytes in the main heap and in the thread arenas' heaps."""
    total, at, heap_end = 0, 0, b""
    while (at := smaps.find(ANONYMOUS_WRITABLE, at + 1)) > 0:
        if found := PRIVATE_MAPPING.match(smaps, smaps.rfind(b"\n", 0, at) + 1):
            start, end, main_heap, resident, swapped, flags = found.groups()
            # A heap that grows after a fork goes on in a second mapping.
            in_place = int(start, 16) % THREAD_HEAP == 0 or start == heap_end
            if main_heap or (in_place and b" nr" in flags):
                heap_end = end
                total += int(resident) + int(swapped)
    return total * KIB


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def parent(pid: int) -> int:
    return int(_stat(pid)[1])


def glance(pid: int) -> tuple[int, float]:
    """Anonymous RSS and CPU seconds, at a few microseconds' cost."""
    stat, pages = _stat(pid), _line(pid, "statm").split()
    return (int(pages[1]) - int(pages[2])) * PAGE, (int(stat[11]) + int(stat[12])) / TICKS


def read(pid: int, counters: Counters) -> Reading:
    status = _fields(pid, "status")
    if b"VmSize" not in status:  # a zombie holds only its place in the process table
        return Reading(processes=1)
    totals = _fields(pid, "smaps_rollup")
    # Lazily freed pages stay resident, and leaked pages that were swapped out do not.
    freed = totals.get(b"LazyFree", 0)
    shared_once = totals[b"Pss"] - totals.get(b"Pss_File", 0) + totals[b"SwapPss"] - freed
    # Unlike PSS, this does not creep as a forked worker copies its parent's pages.
    own = (totals[b"Anonymous"] + status[b"RssShmem"] + totals[b"Swap"] - freed) * KIB
    maps = Path(f"/proc/{pid}/{'smaps' if counters.counts_malloc else 'maps'}").read_bytes()
    heaps = _glibc_heaps(maps) if counters.counts_malloc else 0
    return Reading(
        rss=shared_once * KIB,
        live=counters.live,
        uncounted=own - heaps - counters.mapped,
        virtual=status[b"VmSize"] * KIB,
        mappings=maps.count(b"\nSize:" if counters.counts_malloc else b"\n"),
        fds=len(os.listdir(f"/proc/{pid}/fd")),
        threads=status[b"Threads"],
        processes=1,
    )


def skim(pid: int) -> Reading:
    """What is quick to read at any size. Its memory is good for changes, and not for levels."""
    status = _fields(pid, "status")
    if b"VmSize" not in status:
        return Reading(processes=1)
    own = (status[b"RssAnon"] + status[b"RssShmem"] + status[b"VmSwap"]) * KIB
    fds = len(os.listdir(f"/proc/{pid}/fd"))
    return Reading(own, 0, own, status[b"VmSize"] * KIB, 0, fds, status[b"Threads"], processes=1)
