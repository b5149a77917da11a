"""Load from a user's locustfile, on Locust's own master and workers."""

import importlib.util
import itertools
import os
import shutil
import socket
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from leakcheck import agent, profile
from leakcheck.load import curl
from leakcheck.load.driver import JOB, JobSink, LoadDriver
from leakcheck.load.endpoint import READY_SHARE
from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.records import Exercised, JobError, Load
from leakcheck.model.secrets import expand, route_name
from leakcheck.process.child import Child
from leakcheck.process.context import Context
from leakcheck.process.link import Link

CONTROL = Path(agent.__file__).with_name("locustfile") / "leakcheck_control.py"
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


class LocustDriver(LoadDriver):
    def __init__(self, context: Context, plan: profile.Profile) -> None:
        self._context, self._poller, self._resources = context, context.poller, context.resources
        self._plan, self._users, self._locust = plan.target, plan.workers, _program()
        self._exercised: dict[tuple[str, str], Exercised] = {}
        self._processes: list[Child] = []
        self._outcomes = {"": 0}
        self._take: JobSink | None = None

    def _start(self, *arguments: str, channel: socket.socket | None = None) -> None:
        descriptors = [channel.fileno()] if channel else []
        environment = os.environ | {"LEAKCHECK_CHANNEL": str(*descriptors)}
        files = ["-f", f"{self._plan.locust},{CONTROL}", "--loglevel", "WARNING"]
        command = [*self._locust, *files, *arguments]
        child = Child(
            command, environment, self._poller, grace=STOP_SECONDS, descriptors=descriptors
        )
        self._resources.callback(child.close)
        self._processes.append(child)

    def await_ready(self) -> None:
        plan, url = self._plan, urlsplit(expand(self._plan.url or ""))
        host, _, port = (plan.locust_master or f"127.0.0.1:{_free_port()}").rpartition(":")
        ours, theirs = socket.socketpair()
        self._resources.callback(ours.close)
        self._master = Link(ours.fileno(), ours.fileno(), self._poller)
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
        seconds = min(plan.ready_timeout, READY_SHARE * (self._poller.deadline - time.monotonic()))
        if not self._poller.until(lambda: self._master.inbox.get("connected"), seconds):
            raise WorkloadError(f"Locust's {plan.locust_workers} workers did not all connect.")
        self._poller.until(lambda: self._master.inbox.get("ready"))
        self._count(self._master.inbox["ready"], logging_in=True)

    def _count(self, reports: list[dict[str, Any]], logging_in: bool = False) -> None:
        for report, kind in itertools.product(reports, ("route", "task")):
            for name, failed, count in report[kind]:
                if kind == "route":
                    name = route_name(name)
                    if (kind, name) not in self._exercised and len(self._exercised) >= MOST_ROUTES:
                        name = "other requests"
                was = self._exercised.get((kind, name)) or Exercised(kind, name, required=False)
                required = was.required or kind == "task" or not logging_in
                counts = was.completed + count, was.failed + count * failed
                self._exercised[kind, name] = Exercised(kind, name, *counts, required)

    def exercised(self) -> list[Exercised]:
        return list(self._exercised.values())

    def require_alive(self) -> None:
        for child in self._processes:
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
            self.busy, self._take = max(report["busy"] for report in reports), None
        return self._take is None

    def halt(self) -> None:
        self._master.send("halt")

    def tear_down(self) -> None:
        if self._processes and self._master.inbox.get("ready"):
            self._master.send("quit")
            self._poller.until(lambda: self._master.closed, STOP_SECONDS)
            self._context.words.append(
                self._processes[-1].last_output()
            )  # a worker logs its tasks' errors

    def describe(self, outcome: int) -> tuple[JobError, str]:
        code = list(self._outcomes)[outcome]
        if code.isdecimal():
            return curl.describe_outcome(int(code)), ""
        lost = any(word in code for word in ("Connect", "Timeout", "Retries", "Remote"))
        return JobError(code, "network" if lost else "unknown", code), ""
