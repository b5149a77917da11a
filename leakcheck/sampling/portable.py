"""One process's resources where there is no /proc: what psutil offers."""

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


def read(pid: int, counters: Counters) -> Reading:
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
