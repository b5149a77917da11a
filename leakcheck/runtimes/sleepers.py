"""When a process's sleeping threads will wake, from the system calls that they wait in."""

import contextlib
import os
import platform
import struct
import time
from pathlib import Path

# From the kernel's tables: futex, nanosleep, clock_nanosleep, pselect6.
CALLS = {"x86_64": (202, 35, 230, 270), "aarch64": (98, 101, 115, 72)}
WAIT_UNTIL, OPERATION, REAL_TIME = 9, 0x7F, 0x100  # in a futex's operation
ABSOLUTE = 1  # in clock_nanosleep's flags


def _timeout(call: list[int]) -> tuple[int, int | None]:
    """The address of its timespec, and the clock on which that is a moment."""
    futex, nanosleep, clock_nanosleep, pselect = CALLS[platform.machine()]
    if call[0] == futex:
        clock = time.CLOCK_REALTIME if call[2] & REAL_TIME else time.CLOCK_MONOTONIC
        return call[4], clock if call[2] & OPERATION == WAIT_UNTIL else None
    if call[0] == clock_nanosleep:
        return call[3], call[1] if call[2] & ABSOLUTE else None
    # Waiting for a descriptor is no timer, but Python 3.10 sleeps by waiting for none.
    return call[1] if call[0] == nanosleep else call[5] * (call[0] == pselect and not call[1]), None


def waking_times(pid: int) -> dict[int, float]:
    """By thread, on the monotonic clock. None are known without the right to read its memory."""
    times = {}
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError, ValueError, KeyError, IndexError, struct.error):
                call = [int(word, 0) for word in (thread / "syscall").read_text().split()]
                address, clock = _timeout(call)
                if address:
                    seconds, nanoseconds = struct.unpack(
                        "qq", os.pread(memory.fileno(), 16, address)
                    )
                    since = 0 if clock is None else time.clock_gettime(clock)
                    times[int(thread.name)] = time.monotonic() + seconds + nanoseconds / 1e9 - since
    return times
