"""One process's resources on Linux, and under gVisor, whose /proc offers less."""

import contextlib
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from leakcheck.model.records import Counters, Reading
from leakcheck.model.units import KIB, MIB

PAGE = os.sysconf("SC_PAGE_SIZE")
THREAD_HEAP = 64 * MIB  # glibc aligns each thread arena's heaps to this
FIELD = re.compile(rb"\n((?:Vm|Rss|Pss|Swap|Lazy|Anon|Threads)\w*):\s+(\d+)")
PRIVATE_MAPPING = re.compile(
    rb"([0-9a-f]+)-([0-9a-f]+) rw-p 0+ 00:00 0 +(\[heap\])?\n"
    rb"(?:.+\n)+?Anonymous: +(\d+) kB\n"
    rb"(?:.+\n)*?Swap: +(\d+) kB\n(?:.+\n)*?VmFlags:(.*)"
)
SHARED_MAPPING = rb"s [0-9a-f]+ ([0-9a-f]+):([0-9a-f]+) (\d+) +(.*)\n"
WRITABLE_SHARED = re.compile(rb" rw." + SHARED_MAPPING)
RESIDENT_SHARED = re.compile(rb" r.." + SHARED_MAPPING + rb"(?:.+\n)+?Rss: +(\d+)")
ANONYMOUS_WRITABLE = b" rw-p 00000000 00:00 0 "
DELETED = b" (deleted)"
EXITING = 0x4  # among the flags in `stat`

IsFile = Callable[[tuple[int, int], bool], bool]


def _bytes(path: str) -> bytes:
    return Path(path).read_bytes()


def _line(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 1024)
    finally:
        os.close(descriptor)


def _fields(text: bytes) -> Counter[bytes]:
    sums: Counter[bytes] = Counter()
    for key, value in FIELD.findall(text):
        sums[key] += int(value)
    return sums


def _stat(folder: str) -> list[bytes]:
    """The fields after the name, which may itself hold spaces."""
    return _line(f"{folder}/stat").rpartition(b") ")[2].split(maxsplit=13)


def _is_live(folder: str) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, IndexError):
        stat = _stat(folder)
        return stat[0] not in b"ZX" and not int(stat[6]) & EXITING
    return False


def _live_folders(pid: int) -> Iterator[str]:
    """A process whose first thread has ended shows its memory only through the others."""
    if _is_live(folder := f"/proc/{pid}"):
        yield folder
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        yield from filter(_is_live, (f"{folder}/task/{n}" for n in os.listdir(f"{folder}/task")))


def folder_of(pid: int) -> str:
    return next(_live_folders(pid), f"/proc/{pid}")


def runs(pid: int) -> bool:
    return any(_live_folders(pid))


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def parent(pid: int) -> int:
    return int(_stat(f"/proc/{pid}")[1])


def glance(pid: int) -> tuple[int, float]:
    """Anonymous RSS and CPU seconds, at a few microseconds' cost."""
    stat = _stat(folder := f"/proc/{pid}")
    pages = _line(f"{folder_of(pid) if stat[0] == b'Z' else folder}/statm").split()
    return (int(pages[1]) - int(pages[2])) * PAGE, _cpu_seconds(pid)


def _cpu_seconds(pid: int) -> float:
    """On the process's own clock, as clock_getcpuclockid names it. `stat` has only whole ticks."""
    try:
        return time.clock_gettime(~pid << 3 | 2)
    except OSError:
        raise ProcessLookupError(pid) from None


def written_bytes(pid: int) -> int:
    """The most that it and its ended children can have put in files: by writes, or by faults."""
    with contextlib.suppress(OSError, IndexError):
        stat = _stat(f"/proc/{pid}")
        return int(_line(f"/proc/{pid}/io").split()[3]) + (int(stat[7]) + int(stat[8])) * PAGE
    return 0


def writable_shared_files(pid: int, devices: Collection[int]) -> Iterator[str]:
    for major, minor, _, path in WRITABLE_SHARED.findall(_bytes(f"{folder_of(pid)}/maps")):
        if os.makedev(int(major, 16), int(minor, 16)) in devices:
            yield os.fsdecode(path)


def _glibc_heaps(smaps: bytes) -> int:
    """Resident bytes in the main heap and in the thread arenas' heaps."""
    total, at, heap_end = 0, 0, b""
    flagged = b"\nFilePmdMapped:" in smaps[:4096]  # gVisor has neither that field nor this flag
    while (at := smaps.find(ANONYMOUS_WRITABLE, at + 1)) > 0:
        if found := PRIVATE_MAPPING.match(smaps, smaps.rfind(b"\n", 0, at) + 1):
            start, end, main_heap, resident, swapped, flags = found.groups()
            # A heap that grows after a fork goes on in a second mapping.
            in_place = int(start, 16) % THREAD_HEAP == 0 or start == heap_end
            if main_heap or (in_place and (b" nr" in flags or not flagged)):
                heap_end = end
                total += int(resident) + int(swapped)
    return total * KIB


def _shared_mappings(smaps: bytes) -> Iterator[tuple[tuple[int, int], bool, int]]:
    """Each one's device and inode, whether its file is deleted, and its resident KiB."""
    for major, minor, inode, path, resident in RESIDENT_SHARED.findall(smaps):
        file = os.makedev(int(major, 16), int(minor, 16)), int(inode)
        yield file, path.endswith(DELETED), int(resident)


def _totals(folder: str, status: Counter[bytes]) -> Counter[bytes]:
    if b"RssShmem" in status and os.path.exists(rollup := f"{folder}/smaps_rollup"):
        totals = _fields(_bytes(rollup))
        totals[b"Pss"] -= totals[b"Pss_File"]
        return totals + Counter({b"Shmem": status[b"RssShmem"]})
    # With no proportional sizes, a shared page counts for each process that has it.
    totals = _fields(smaps := _bytes(f"{folder}/smaps"))
    totals[b"Shmem"] = sum(size for _, deleted, size in _shared_mappings(smaps) if deleted)
    totals[b"Pss"] = totals[b"Anonymous"] + totals[b"Shmem"]
    return totals


def read(pid: int, counters: Counters, is_file: IsFile | None = None) -> Reading:
    """`is_file` says which shared mappings are left to the count of RAM-backed files."""
    status = _fields(_bytes(f"{(folder := folder_of(pid))}/status"))
    if not status[b"VmSize"]:  # a zombie holds only its place in the process table
        return Reading(processes=1)
    totals = _totals(folder, status)
    detailed = counters.counts_malloc or (is_file and totals[b"Shmem"])
    maps = _bytes(f"{folder}/{'smaps' if detailed else 'maps'}")
    shared = totals[b"Shmem"]
    if is_file and shared:
        in_files = sum(n for file, deleted, n in _shared_mappings(maps) if is_file(file, deleted))
        shared = max(0, shared - in_files)
    # Lazily freed pages stay resident, and leaked pages that were swapped out do not.
    freed = totals[b"LazyFree"]
    # Unlike PSS, this does not creep as a forked worker copies its parent's pages.
    own = (totals[b"Anonymous"] + shared + totals[b"Swap"] - freed) * KIB
    heaps = _glibc_heaps(maps) if counters.counts_malloc else 0
    return Reading(
        rss=(totals[b"Pss"] + totals[b"SwapPss"] - freed) * KIB,
        live=counters.live,
        uncounted=own - heaps - counters.mapped,
        virtual=status[b"VmSize"] * KIB,
        mappings=maps.count(b"\nSize:" if detailed else b"\n"),
        fds=len(os.listdir(f"{folder}/fd")),
        threads=status[b"Threads"],
        processes=1,
    )


def skim(pid: int) -> Reading:
    """What is quick to read at any size. Its memory is good for changes, and not for levels."""
    status = _fields(_bytes(f"{(folder := folder_of(pid))}/status"))
    if not status[b"VmSize"]:
        return Reading(processes=1)
    resident = status[b"RssAnon"] + status[b"RssShmem"] or status[b"VmRSS"]
    own, fds = (resident + status[b"VmSwap"]) * KIB, len(os.listdir(f"{folder}/fd"))
    return Reading(own, 0, own, status[b"VmSize"] * KIB, 0, fds, status[b"Threads"], processes=1)
