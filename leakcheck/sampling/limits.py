"""What this machine or container allows."""

import contextlib
import math
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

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


def descriptor_limit(pid: int) -> float:
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    with contextlib.suppress(AttributeError, OSError):  # only Linux tells another process's limit
        soft = resource.prlimit(pid, resource.RLIMIT_NOFILE)[0]
    return 2**30 if soft == resource.RLIM_INFINITY else soft


def mapping_limit() -> float:
    with contextlib.suppress(OSError):
        return int(Path("/proc/sys/vm/max_map_count").read_text())
    return math.inf
