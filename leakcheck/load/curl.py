"""The HTTP driver: libcurl's multi interface, in closed or open loop."""

import http.client
import time
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

import pycurl

from leakcheck.agent.classify import BY_STATUS
from leakcheck.agent.journal import BUFFER_BYTES, JOB
from leakcheck.load.requests import Route
from leakcheck.model.records import JobError, Load
from leakcheck.sampling.certificates import trust_as_configured

TIMEOUT_SECONDS = 30
WAIT_SECONDS = 0.02


def describe_outcome(outcome: int) -> JobError:
    """An outcome is 0, libcurl's error number (below 100) or the HTTP status."""
    if outcome < 100:
        names = [
            n
            for n in dir(pycurl)
            if n.startswith("E_") and "MULTI" not in n and getattr(pycurl, n) == outcome
        ]
        code = names[0][2:] if names else f"curl error {outcome}"
        return JobError(code, "network", f"No answer: {code.lower().replace('_', ' ')}")
    message = f"HTTP {outcome} {http.client.responses.get(outcome, '')}".strip()
    if 300 <= outcome < 400:
        message += (
            ". Redirects are not followed: give the final URL, or list the status under `expect`"
        )
    return JobError(f"HTTP {outcome}", BY_STATUS.get(outcome, "unknown"), message)


class Transfer(pycurl.Curl):
    """One worker's handle. It is set up again only when its request changes."""

    worker: int
    route: Route | None
    enqueued: int
    started: int

    def prepare(self, route: Route) -> None:
        url, body, *headers = route.render()
        self.setopt(pycurl.URL, url.encode())
        # An empty Expect stops libcurl from waiting for leave to send a large body.
        self.setopt(pycurl.HTTPHEADER, [header.encode() for header in (*headers, "Expect:")])
        self.setopt(pycurl.HTTPGET, True)
        if route.has_body:
            self.setopt(pycurl.POSTFIELDS, body.encode())
        if route.method == "HEAD":
            self.setopt(pycurl.NOBODY, True)
        self.setopt(pycurl.CUSTOMREQUEST, route.method)
        self.route = route


def new_transfer(address: str, worker: int = 0) -> Transfer:
    transfer = Transfer()
    transfer.worker, transfer.route = worker, None
    # Straight to the address whose listener was checked: no proxy, no second look-up.
    transfer.setopt(pycurl.CONNECT_TO, [f"::[{address}]:" if ":" in address else f"::{address}:"])
    transfer.setopt(pycurl.PROXY, "")
    transfer.setopt(pycurl.WRITEFUNCTION, len)
    transfer.setopt(pycurl.NOSIGNAL, True)
    transfer.setopt(pycurl.TIMEOUT, TIMEOUT_SECONDS)
    transfer.setopt(pycurl.USERAGENT, "leakcheck")
    trust_as_configured(transfer)
    return transfer


class Stretch:
    """Runs on a thread of its own. Its connections close with it, so that the quiet is quiet."""

    def __init__(
        self,
        load: Load,
        address: str,
        next_route: Callable[[], Route],
        emit: Callable[[bytes], None],
    ) -> None:
        self.deadline = monotonic_ns() + round(load.seconds * 1e9)
        self.abandoned = False
        self.busy = 0.0  # the share of a core that driving took
        self._load, self._next_route, self._emit = load, next_route, emit
        self._transfers = [new_transfer(address, worker) for worker in range(load.concurrency)]

    def run(self) -> None:
        began, cpu_before = time.monotonic(), time.thread_time()
        multi = pycurl.CurlMulti()
        multi.setopt(pycurl.M_MAXCONNECTS, self._load.concurrency)
        try:
            self._drive(multi)
            self.busy = (time.thread_time() - cpu_before) / (time.monotonic() - began)
        finally:
            for transfer in self._transfers:
                transfer.close()
            multi.close()

    def _drive(self, multi: pycurl.CurlMulti) -> None:
        idle, left, records = self._transfers[::-1], self._load.jobs, bytearray()
        gap = round(1e9 / self._load.rate) if self._load.rate else 0
        due, workers, pack = monotonic_ns(), len(idle), JOB.pack
        while not self.abandoned:
            now = monotonic_ns()
            if max(now, due) >= self.deadline:
                left = 0
            while idle and left and due <= now:
                transfer, route = idle.pop(), self._next_route()
                if route is not transfer.route or route.varies:
                    transfer.prepare(route)
                transfer.enqueued, transfer.started = due if gap else now, now
                multi.add_handle(transfer)
                left, due = left - 1, due + gap
            if not left and len(idle) == workers:
                break
            multi.perform()
            _, answered, failed = multi.info_read()
            if not answered and not failed:
                next_arrival = (due - now) / 1e9 if idle and left else WAIT_SECONDS
                self._wait(multi, min(WAIT_SECONDS, next_arrival), len(idle) < workers)
                continue
            now = monotonic_ns()
            ended: list[Any] = [*((each, 0) for each in answered), *(each[:2] for each in failed)]
            for done, error in ended:
                status = 0 if error else done.getinfo(pycurl.RESPONSE_CODE)
                outcome = error or (
                    0 if done.route.accepts(status) else status or pycurl.E_GOT_NOTHING
                )
                records += pack(done.enqueued, done.started, now, done.worker, outcome)
                done.route.completed += 1
                done.route.failed += outcome > 0
                multi.remove_handle(done)
                idle.append(done)
            if len(records) >= BUFFER_BYTES:
                self._emit(bytes(records))
                records.clear()
        self._emit(bytes(records))

    @staticmethod
    def _wait(multi: pycurl.CurlMulti, seconds: float, transferring: bool) -> None:
        if transferring:
            own_timer = multi.timeout()
            multi.select(max(0, min(seconds, own_timer / 1000) if own_timer >= 0 else seconds))
        else:
            time.sleep(max(0, seconds))
