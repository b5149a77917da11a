"""An HTTP service as the workload."""

import contextlib
import os
import subprocess
import threading
import time
from collections import deque
from urllib.parse import urlsplit

import numpy as np
import pycurl

from leakcheck import profile
from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import Exercised, JobError, Load
from leakcheck.model.secrets import expand
from leakcheck.model.units import MIB, format_duration
from leakcheck.sampling import sockets
from leakcheck.targets import http, requests
from leakcheck.targets.base import JOB, Driven, JobSink
from leakcheck.targets.process import ProcessTarget
from leakcheck.targets.residents import Residents

READY_SHARE = 0.8  # of the budget at most, so that "never ready" is said within it
POLL_SECONDS = 0.05
STILL_STARTING = (502, 503)
# One worker may answer while the others still import the application.
CALM_SECONDS, CALM_BYTES, CALM_AT_MOST = 0.4, MIB // 4, 10.0


class ServiceTarget(ProcessTarget, Driven):
    def __init__(self, plan: profile.Profile) -> None:
        super().__init__(plan.target)
        assert plan.target.url
        self._routes = requests.routes(plan.request, plan.target.url)
        self._next_route = requests.mix(self._routes)
        self.routes = [route.name for route in self._routes]
        url = urlsplit(expand(plan.target.url))
        self._host = url.hostname or ""
        self._port = url.port or {"http": 80, "https": 443}[url.scheme]
        self._url = plan.target.url
        self._collector = plan.target.collect
        self._ready_seconds = plan.target.ready_timeout
        self._address = ""
        self._stretch: http.Stretch | None = None
        self._batches: deque[bytes | None] = deque()
        self._sink: JobSink = lambda jobs: None
        self._driver: threading.Thread | None = None

    def environment(self) -> dict[str, str]:
        return Residents(self.pump, self.agents, self.resources).environment(python=True)

    def launch(self) -> None:
        super().launch()
        woken, self._wake = os.pipe()
        for descriptor in (woken, self._wake):
            self.resources.callback(os.close, descriptor)
        self.pump.watch(woken, lambda data: None)
        self.resources.callback(self._abandon)

    def _abandon(self) -> None:
        if self._stretch:
            self._stretch.abandoned = True
        if self._driver:
            self._driver.join()

    def _drive(self, stretch: http.Stretch) -> None:
        try:
            stretch.run()
        finally:
            self._batches.append(None)
            os.write(self._wake, b".")

    def _own_listener(self) -> str | None:
        """The address at which measured processes, and no others, listen."""
        addresses = sockets.local_addresses(self._host, self._port)
        if not addresses:
            raise WorkloadError(
                f"{self._host} is not this machine, so its processes cannot be measured."
            )
        for address in addresses:
            owners = sockets.listeners(address, self._port, ours := self.tree.pids())
            # An unnamed owner may be a socket opened while the list was being made.
            if None in owners:
                owners = sockets.listeners(address, self._port, ours := self.tree.pids())
            if strangers := owners - ours - self.tree.pids():  # workers come and go meanwhile
                who = ", ".join(
                    f"process {pid}" if pid else "another user's process" for pid in strangers
                )
                raise WorkloadError(f"Port {self._port} belongs to {who}, which is not measured.")
            if owners:
                return address
        return None

    def _status_of(self, route: requests.Route, seconds: float) -> int:
        with contextlib.closing(http.new_transfer(self._address)) as transfer:
            transfer.prepare(route)
            transfer.setopt(pycurl.TIMEOUT_MS, max(1, int(seconds * 1000)))
            transfer.perform()
            return int(transfer.getinfo(pycurl.RESPONSE_CODE))

    def _why_not_ready(self, seconds: float) -> str | None:
        self._address = self._own_listener() or ""
        if not self._address:
            return f"no measured process listens on port {self._port}"
        try:
            status = self._status_of(self._routes[0], seconds)
        except pycurl.error as error:
            return f"it does not answer ({error.args[-1]})"
        return f"it answers HTTP {status}" if status in STILL_STARTING else None

    def await_ready(self) -> None:
        super().await_ready()
        began = time.monotonic()
        end = began + min(self._ready_seconds, READY_SHARE * (self.pump.deadline - began))
        while why := self._why_not_ready(max(1, end - time.monotonic())):
            self.pump.pause(POLL_SECONDS)
            self.require_alive()
            if time.monotonic() >= end or not (self.child or self._address):
                raise WorkloadError(
                    f"The service was not ready within {format_duration(end - began)}: {why}."
                    if self.child
                    else f"The service is not ready: {why}."
                )
        end, before = time.monotonic() + min(CALM_AT_MOST, (end - began) / 4), 0
        while (now := self.tree.glance()[0]) > before + CALM_BYTES and time.monotonic() < end:
            before = now
            self.pump.pause(CALM_SECONDS)
        self.pid = min(self.serving(), default=self.pid)

    def serving(self) -> set[int]:
        return set(filter(None, sockets.listeners(self._address, self._port, self.tree.pids())))

    def verify(self) -> None:
        self.require_alive()
        self._own_listener()

    def collect(self) -> None:
        super().collect()
        if isinstance(self._collector, str):
            route = requests.routes([profile.Request(path=self._collector)], self._url)[0]
            with contextlib.suppress(pycurl.error):
                if route.accepts(self._status_of(route, http.TIMEOUT_SECONDS)):
                    return
            self.require_alive()
            raise WorkloadError(
                "target.collect: the service did not answer that path with success."
            )
        if self._collector:
            command = [expand(word).replace("{pid}", str(self.pid)) for word in self._collector]
            try:
                subprocess.run(
                    command,
                    check=True,
                    capture_output=True,
                    cwd=self._folder,
                    timeout=http.TIMEOUT_SECONDS,
                )
            except (OSError, subprocess.SubprocessError) as error:
                self.require_alive()
                raise WorkloadError(
                    f"target.collect: {command[0]} failed ({type(error).__name__})."
                ) from None

    def send_only(self, route: int) -> None:
        self._next_route = requests.mix([self._routes[route]])

    def begin(self, load: Load, sink: JobSink) -> None:
        self._sink = sink
        self._stretch = http.Stretch(load, self._address, self._next_route, self._batches.append)
        self._driver = threading.Thread(target=self._drive, args=(self._stretch,), daemon=True)
        self._driver.start()

    def finished(self) -> bool:
        while self._stretch and self._batches:
            batch = self._batches.popleft()
            if batch is None:
                self.driver_busy, self._stretch = self._stretch.busy, None
            elif batch:
                self._sink(np.frombuffer(batch, JOB))
        return self._stretch is None

    def describe(self, outcome: int) -> tuple[JobError, str]:
        return http.describe_outcome(outcome), ""

    def exercised(self) -> list[Exercised]:
        return [Exercised("route", each.name, each.completed, each.failed) for each in self._routes]

    def halt(self) -> None:
        if self._stretch:
            self._stretch.deadline = 0
