"""Who listens where the load would go."""

import contextlib
import ipaddress
import socket
from collections.abc import Collection

import psutil


def local_addresses(host: str, port: int) -> list[str]:
    """Those of the host's addresses that belong to this machine."""
    found = []
    with contextlib.suppress(socket.gaierror):
        for family, kind, _, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            with contextlib.suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind((address[0], 0))
                found.append(str(address[0]))
    return found


def _takes(listening: str, wanted: str) -> bool:
    ours, theirs = ipaddress.ip_address(listening), ipaddress.ip_address(wanted)
    ours = getattr(ours, "ipv4_mapped", None) or ours
    return (
        ours == theirs
        or theirs.is_unspecified
        or (ours.is_unspecified and ours.version >= theirs.version)
    )


def listeners(address: str, port: int, ours: Collection[int]) -> set[int | None]:
    """The processes that may accept a connection there; None is one that cannot be named."""
    try:
        sockets = [(each.laddr, each.status, each.pid) for each in psutil.net_connections("tcp")]
    except psutil.AccessDenied:  # macOS shows only one's own
        sockets = [
            (c.laddr, c.status, pid)
            for pid in ours
            for c in psutil.Process(pid).net_connections("tcp")
        ]
    return {
        pid
        for local, status, pid in sockets
        if status == psutil.CONN_LISTEN
        and local
        and local.port == port
        and _takes(local.ip, address)
    }
