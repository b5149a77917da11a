"""What this machine or container allows."""

import contextlib
import functools
import math
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

ADDRESS_SPACE = 2**47
CGROUPS = Path("/sys/fs/cgroup")
# By the controller named in /proc/PID/cgroup: its folder, its limit and its usage.
CGROUP_FILES = {
    "": ("", "memory.max", "memory.current"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
}


def cgroup_limits(membership: str, root: Path = CGROUPS) -> Iterator[tuple[int, int]]:
    """Each limit up the cgroup tree, with what is free under it."""
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        for mount, limit_file, usage_file in (
            CGROUP_FILES[c] for c in controllers.split(",") if c in CGROUP_FILES
        ):
            own = Path(path.lstrip("/"))
            for folder in (root / mount / level for level in (own, *own.parents)):
                # A level may be hidden by the container, or say "max".
                with contextlib.suppress(OSError, ValueError):
                    limit = int((folder / limit_file).read_text())
                    used = int((folder / usage_file).read_text())
                    stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    reclaimable = int(stat.get("total_inactive_file", stat.get("inactive_file", 0)))
                    yield limit, limit - used + reclaimable


def memory_limit_and_free(pid: int) -> tuple[int, int]:
    host = psutil.virtual_memory()
    levels = [(host.total, host.available)]
    with contextlib.suppress(OSError):
        levels += cgroup_limits(Path(f"/proc/{pid}/cgroup").read_text())
    return min(limit for limit, _ in levels), min(free for _, free in levels)


def default_stop(pid: int, in_use: int) -> float:
    """The safety stop: what the workload has already, and half of what is free."""
    return in_use + memory_limit_and_free(pid)[1] / 2


def _soft_limit(pid: int, kind: int) -> float:
    soft = resource.getrlimit(kind)[0]
    with contextlib.suppress(AttributeError, OSError):  # only Linux tells another process's limit
        soft = resource.prlimit(pid, kind)[0]
    return math.inf if soft == resource.RLIM_INFINITY else soft


@functools.cache
def _kernel_limit(name: str) -> float:
    with contextlib.suppress(OSError):
        return int(Path("/proc/sys", name).read_text())
    return math.inf


_memory_limit = functools.lru_cache(maxsize=1)(lambda pid: memory_limit_and_free(pid)[0])


def of_process(pid: int) -> dict[str, float]:
    """Read each time, since a workload may lower its own limits."""
    tasks = min(_soft_limit(pid, resource.RLIMIT_NPROC), _kernel_limit("kernel/pid_max"))
    limits = {
        "memory": _memory_limit(pid),
        "fds": _soft_limit(pid, resource.RLIMIT_NOFILE),
        "virtual": min(_soft_limit(pid, resource.RLIMIT_AS), ADDRESS_SPACE),
        "mappings": _kernel_limit("vm/max_map_count"),
        "threads": tasks,
        "processes": tasks,
    }
    return {name: limit for name, limit in limits.items() if math.isfinite(limit)}
