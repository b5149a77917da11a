"""Load from a user's locustfile, on Locust's own master and workers."""

import importlib.util
import itertools
import os
import shutil
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from leakcheck import agent, profile
from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.records import Exercised, JobError, Load
from leakcheck.model.secrets import expand, route_name
from leakcheck.targets import http
from leakcheck.targets.base import JOB, Driven, JobSink
from leakcheck.targets.child import Child
from leakcheck.targets.link import Link
from leakcheck.targets.service import READY_SHARE, ServiceTarget

CONTROL = Path(agent.__file__).with_name("swarm") / "leakcheck_control.py"
STOP_SECONDS = 2
MOST_ROUTES = 200
MOST_ERRORS = 200  # kinds; the rest share one outcome


def _program() -> list[str]:
    """Only ever a subprocess: importing Locust patches the whole process."""
    if importlib.util.find_spec("locust"):
        return [sys.executable, "-m", "locust"]
    if found := shutil.which("locust"):
        return [found]
    raise UsageError("--locust needs Locust: `pip install locust`, or leakcheck's `locust` extra.")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Swarmed(Driven):
    """Comes before the class that reads the memory."""

    def prepare_swarm(self, plan: profile.Profile) -> None:
        self._plan, self._users, self._locust = plan.target, plan.workers, _program()
        self._exercised: dict[tuple[str, str], Exercised] = {}
        self._swarm: list[Child] = []
        self._outcomes = {"": 0}
        self._take: JobSink | None = None

    def _start(self, *arguments: str, channel: socket.socket | None = None) -> None:
        descriptors = [channel.fileno()] if channel else []
        environment = os.environ | {"LEAKCHECK_CHANNEL": str(*descriptors)}
        files = ["-f", f"{self._plan.locust},{CONTROL}", "--loglevel", "WARNING"]
        command = [*self._locust, *files, *arguments]
        child = Child(command, environment, self.pump, grace=STOP_SECONDS, descriptors=descriptors)
        self.resources.callback(child.close)
        self._swarm.append(child)

    def start_swarm(self) -> None:
        plan, url = self._plan, urlsplit(expand(self._plan.url or ""))
        host, _, port = (plan.locust_master or f"127.0.0.1:{_free_port()}").rpartition(":")
        ours, theirs = socket.socketpair()
        self.resources.callback(ours.close)
        self._master = Link(ours.fileno(), ours.fileno(), self.pump)
        with theirs:
            self._start(
                *("--master", "--headless", "--host", f"{url.scheme}://{url.netloc}"),
                *("--master-bind-host", host, "--master-bind-port", port),
                *("--expect-workers", str(plan.locust_workers)),
                *("--users", str(self._users)),
                channel=theirs,
            )
        for _ in range(0 if plan.locust_master else plan.locust_workers):
            self._start("--worker", "--master-host", host, "--master-port", port)
        seconds = min(plan.ready_timeout, READY_SHARE * (self.pump.deadline - time.monotonic()))
        if not self.pump.until(lambda: self._master.inbox.get("connected"), seconds):
            raise WorkloadError(f"Locust's {plan.locust_workers} workers did not all connect.")
        self.pump.until(lambda: self._master.inbox.get("ready"))
        self._count(self._master.inbox["ready"], logging_in=True)

    def _count(self, reports: list[dict[str, Any]], logging_in: bool = False) -> None:
        for report, kind in itertools.product(reports, ("route", "task")):
            for name, failed, count in report[kind]:
                if kind == "route":
                    name = route_name(name)
                    if (kind, name) not in self._exercised and len(self._exercised) >= MOST_ROUTES:
                        name = "other requests"
                new = Exercised(kind, name, required=False)
                part = self._exercised.setdefault((kind, name), new)
                part.completed += count
                part.failed += count * failed
                part.required |= kind == "task" or not logging_in

    def exercised(self) -> list[Exercised]:
        return [replace(part) for part in self._exercised.values()]

    def require_alive(self) -> None:
        super().require_alive()
        for child in self._swarm:
            if child.exit_code is not None:
                raise WorkloadError(
                    f"Locust ended with code {child.exit_code}.", child.last_output()
                )

    def begin(self, load: Load, sink: JobSink) -> None:
        self._take = sink
        self._master.send([load.concurrency, load.jobs, load.seconds])

    def _outcome(self, error: str) -> int:
        known = error in self._outcomes or len(self._outcomes) < MOST_ERRORS
        return self._outcomes.setdefault(error if known else "other errors", len(self._outcomes))

    def finished(self) -> bool:
        if self._take and (reports := self._master.inbox.pop("reports", None)) is not None:
            if len(reports) < self._plan.locust_workers:
                raise WorkloadError("A Locust worker went missing.")
            now, workers = time.monotonic_ns(), len(reports)
            jobs = [
                (
                    now - age - took,
                    now - age - took,
                    now - age,
                    user * workers + n,
                    self._outcome(error),
                )
                for n, report in enumerate(reports)
                for age, took, user, error in report["jobs"]
            ]
            if 2 * sum(report["elsewhere"] for report in reports) > len(jobs):
                raise WorkloadError(
                    "Most of the locustfile's requests go to another host than --url."
                )
            self._count(reports)
            if jobs:
                self._take(np.array(jobs, JOB))
            self.driver_busy, self._take = max(report["busy"] for report in reports), None
        return self._take is None

    def halt(self) -> None:
        self._master.send("halt")

    def tear_down(self) -> None:
        if self._swarm and self._master.inbox.get("ready"):
            self._master.send("quit")
            self.pump.until(lambda: self._master.closed, STOP_SECONDS)
            self.words.append(self._swarm[-1].last_output())  # a worker logs its tasks' errors

    def describe(self, outcome: int) -> tuple[JobError, str]:
        code = list(self._outcomes)[outcome]
        if code.isdecimal():
            return http.describe_outcome(int(code)), ""
        lost = any(word in code for word in ("Connect", "Timeout", "Retries", "Remote"))
        return JobError(code, "network" if lost else "unknown", code), ""


class SwarmedService(Swarmed, ServiceTarget):
    def __init__(self, plan: profile.Profile) -> None:
        super().__init__(plan)
        self.prepare_swarm(plan)

    def await_ready(self) -> None:
        super().await_ready()
        self.start_swarm()
