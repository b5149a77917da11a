"""One process's resources where there is no /proc: what psutil offers."""

import contextlib

import psutil

from leakcheck.model.records import Counters, Reading


def pids() -> set[int]:
    return set(psutil.pids())


def parent(pid: int) -> int:
    return psutil.Process(pid).ppid()


def glance(pid: int) -> tuple[int, float]:
    process = psutil.Process(pid)
    cpu = process.cpu_times()
    return process.memory_info().rss, cpu.user + cpu.system


def runs(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def read(pid: int, counters: Counters, _is_file: object = None) -> Reading:
    process = psutil.Process(pid)
    memory = process.memory_info()
    return Reading(
        rss=memory.rss,
        live=counters.live,
        uncounted=memory.rss - counters.mapped,
        virtual=memory.vms,
        fds=process.num_fds(),
        threads=process.num_threads(),
        processes=1,
    )


def skim(pid: int) -> Reading:
    return read(pid, Counters())
