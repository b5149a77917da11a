"""A service's address on this machine. Load goes there only if measured processes own it."""

import contextlib
import subprocess
import time
from urllib.parse import urlsplit

import pycurl

from leakcheck import profile
from leakcheck.load import curl, requests
from leakcheck.model.errors import WorkloadError
from leakcheck.model.secrets import expand
from leakcheck.model.units import MIB, format_duration
from leakcheck.process.poller import Poller
from leakcheck.process.programs import Program
from leakcheck.sampling import sockets
from leakcheck.sampling.certificates import why_unanswered

READY_SHARE = 0.8  # of the budget at most, so that "never ready" is said within it
POLL_SECONDS = 0.05
STILL_STARTING = (502, 503)
# One worker may answer while the others still import the application.
CALM_SECONDS, CALM_BYTES, CALM_AT_MOST = 0.25, MIB // 4, 10.0


def await_calm(program: Program, poller: Poller, seconds: float = CALM_AT_MOST) -> None:
    """Until its memory has stopped rising."""
    end, before = time.monotonic() + min(CALM_AT_MOST, seconds), 0
    assert program.tree
    while (now := program.tree.glance()[0]) > before + CALM_BYTES and time.monotonic() < end:
        before = now
        poller.pause(CALM_SECONDS)


class Endpoint:
    def __init__(
        self, plan: profile.Profile, routes: list[requests.Route], program: Program, poller: Poller
    ) -> None:
        assert plan.target.url and program.tree
        self._plan, self._url = plan, plan.target.url
        self._program, self._tree, self._poller = program, program.tree, poller
        url = urlsplit(expand(self._url))
        self._host = url.hostname or ""
        self._port = url.port or {"http": 80, "https": 443}[url.scheme]
        self.address, self.routes = "", routes

    def verify(self) -> str | None:
        """Gives the address at which measured processes, and no others, listen."""
        addresses = sockets.local_addresses(self._host, self._port)
        if not addresses:
            raise WorkloadError(
                f"{self._host} is not this machine, so its processes cannot be measured."
            )
        for address in addresses:
            owners = sockets.listeners(address, self._port, ours := self._tree.pids())
            # An unnamed owner may be a socket opened while the list was being made.
            if None in owners:
                owners = sockets.listeners(address, self._port, ours := self._tree.pids())
            if strangers := owners - ours - self._tree.pids():  # workers come and go meanwhile
                who = ", ".join(
                    f"process {pid}" if pid else "another user's process" for pid in strangers
                )
                raise WorkloadError(f"Port {self._port} belongs to {who}, which is not measured.")
            if owners:
                return address
        return None

    def serving(self) -> set[int]:
        self.address = self.address or self.verify() or ""
        if not self.address:
            return set()
        return set(filter(None, sockets.listeners(self.address, self._port, self._tree.pids())))

    def _fetch(self, route: requests.Route, seconds: float) -> tuple[int, bytes]:
        with contextlib.closing(curl.new_transfer(self.address)) as transfer:
            transfer.prepare(route)
            transfer.setopt(pycurl.TIMEOUT_MS, max(1, int(seconds * 1000)))
            body = transfer.perform_rb()
            return int(transfer.getinfo(pycurl.RESPONSE_CODE)), body

    def get(self, path: str, key: str) -> bytes:
        """`key` is the profile's key that gave the path."""
        route = requests.routes([profile.Request(path=path)], self._url)[0]
        with contextlib.suppress(pycurl.error):
            status, body = self._fetch(route, curl.TIMEOUT_SECONDS)
            if route.accepts(status):
                return body
        self._program.require_alive()
        raise WorkloadError(f"target.{key}: the service did not answer that path with success.")

    def _why_not_ready(self, seconds: float) -> str | None:
        self.address = self.verify() or ""
        if not self.address:
            return f"no measured process listens on port {self._port}"
        try:
            status, _ = self._fetch(self.routes[0], seconds)
        except pycurl.error as error:
            return f"it does not answer ({why_unanswered(error)})"
        return f"it answers HTTP {status}" if status in STILL_STARTING else None

    def await_ready(self) -> None:
        began, launched = time.monotonic(), self._program.child
        seconds = min(
            self._plan.target.ready_timeout, READY_SHARE * (self._poller.deadline - began)
        )
        while why := self._why_not_ready(max(1, began + seconds - time.monotonic())):
            self._poller.pause(POLL_SECONDS)
            self._program.require_alive()
            if time.monotonic() >= began + seconds or not (launched or self.address):
                raise WorkloadError(
                    f"The service was not ready within {format_duration(seconds)}: {why}."
                    if launched
                    else f"The service is not ready: {why}."
                )
        await_calm(self._program, self._poller, seconds / 4)

    def collect(self) -> None:
        """As the profile's `collect` says."""
        how, target = self._plan.target.collect, self._plan.target
        if isinstance(how, str):
            self.get(how, "collect")
        elif how:
            pid = str(min(self.serving(), default=self._program.pid))
            command = [expand(word).replace("{pid}", pid) for word in how]
            try:
                subprocess.run(
                    command,
                    check=True,
                    capture_output=True,
                    cwd=target.folder,
                    timeout=curl.TIMEOUT_SECONDS,
                )
            except (OSError, subprocess.SubprocessError) as error:
                self._program.require_alive()
                raise WorkloadError(
                    f"target.collect: {command[0]} failed ({type(error).__name__})."
                ) from None
