"""A profile's requests as the load, sent from a thread of the controller."""

import os
import threading
from collections import deque

import numpy as np

from leakcheck.load import curl, requests
from leakcheck.load.driver import JOB, JobSink, LoadDriver
from leakcheck.load.endpoint import Endpoint
from leakcheck.model.records import Exercised, JobError, Load
from leakcheck.process.context import Context


class HttpDriver(LoadDriver):
    def __init__(self, context: Context, routes: list[requests.Route], endpoint: Endpoint) -> None:
        self._routes, self._endpoint = routes, endpoint
        self._next_route = requests.mix(routes)
        self.routes = [route.name for route in routes]
        self._stretch: curl.Stretch | None = None
        self._batches: deque[bytes | None] = deque()
        self._sink: JobSink = lambda jobs: None
        self._thread: threading.Thread | None = None
        woken, self._wake = os.pipe()
        for descriptor in (woken, self._wake):
            context.resources.callback(os.close, descriptor)
        context.poller.watch(woken, lambda data: None)
        context.resources.callback(self._abandon)

    def _abandon(self) -> None:
        if self._stretch:
            self._stretch.abandoned = True
        if self._thread:
            self._thread.join()

    def _drive(self, stretch: curl.Stretch) -> None:
        try:
            stretch.run()
        finally:
            self._batches.append(None)
            os.write(self._wake, b".")

    def await_ready(self) -> None:
        """The endpoint's readiness is all that it needs."""

    def send_only(self, route: int | None) -> None:
        self._next_route = requests.mix(self._routes if route is None else [self._routes[route]])

    def begin(self, load: Load, sink: JobSink) -> None:
        self._sink, address = sink, self._endpoint.address
        self._stretch = curl.Stretch(load, address, self._next_route, self._batches.append)
        self._thread = threading.Thread(target=self._drive, args=(self._stretch,), daemon=True)
        self._thread.start()

    def finished(self) -> bool:
        while self._stretch and self._batches:
            batch = self._batches.popleft()
            if batch is None:
                self.busy, self._stretch = self._stretch.busy, None
            elif batch:
                self._sink(np.frombuffer(batch, JOB))
        return self._stretch is None

    def describe(self, outcome: int) -> tuple[JobError, str]:
        return curl.describe_outcome(outcome), ""

    def exercised(self) -> list[Exercised]:
        return [Exercised("route", each.name, each.completed, each.failed) for each in self._routes]

    def halt(self) -> None:
        if self._stretch:
            self._stretch.deadline = 0
