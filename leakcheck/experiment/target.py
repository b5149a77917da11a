"""A target, composed of a program, a source of its memory, its runtimes and a driver of load."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from leakcheck.load import requests
from leakcheck.load.driver import LoadDriver
from leakcheck.load.endpoint import Endpoint
from leakcheck.load.function import FunctionDriver
from leakcheck.load.http import HttpDriver
from leakcheck.load.locust import LocustDriver
from leakcheck.model.records import Notice
from leakcheck.model.secrets import expand
from leakcheck.process.agents import BOOT, AgentSocket
from leakcheck.process.channels import Channels, open_channels
from leakcheck.process.context import Context
from leakcheck.process.programs import Attached, Caller, Launched, Program
from leakcheck.profile import Profile
from leakcheck.runtimes.registry import Runtimes
from leakcheck.sampling.fleet import Fleet
from leakcheck.sampling.prometheus import Prometheus
from leakcheck.sampling.source import MemorySource
from leakcheck.sampling.tree import MARK


@dataclass(frozen=True)
class Target:
    context: Context
    program: Program
    source: MemorySource
    runtimes: Runtimes
    driver: LoadDriver | None = None
    endpoint: Endpoint | None = None

    def await_ready(self) -> None:
        self.program.await_start()
        if self.endpoint:
            self.endpoint.await_ready()
        if self.driver:
            self.driver.await_ready()
        if isinstance(self.driver, FunctionDriver) and self.driver.program is self.program:
            self.context.agents[self.program.pid] = self.driver.link

    def require_alive(self) -> None:
        if self.driver:
            self.driver.require_alive()
        if getattr(self.driver, "program", None) is not self.program:
            self.program.require_alive()

    def serving(self) -> set[int]:
        """The processes that take the load."""
        return self.endpoint.serving() if self.endpoint else {self.program.pid}

    def collect(self) -> None:
        written = self.runtimes.collect()
        if self.program.tree:
            self.program.tree.files.claim(written)
        if self.endpoint:
            self.endpoint.collect()
        self.context.poller.pause(self.source.delay)

    def describe(self, pid: int) -> tuple[str, str, str]:
        """Its name, its role and its runtime."""
        return *self.source.describe(pid), self.runtimes.of(pid).name


def _function_driver(
    context: Context, profile: Profile, traces: Path, hosted: Channels | None
) -> FunctionDriver:
    target, environment = profile.target, AgentSocket(context).environment(python=False)
    roles = {"job": target.function, "setup": target.setup, "teardown": target.teardown}
    order: dict[str, object] = {
        "functions": {
            "references": {} if hosted else {role: name for role, name in roles.items() if name},
            "path": [] if hosted else [os.getcwd(), *([] if target.python else sys.path)],
        },
        "command": [expand(word) for word in target.command or ()],
        "browser": target.browser,
        "chromium": target.chromium,
        "traces": str(traces.absolute()) if target.keep_output else None,
        "workers": profile.workers,
    }
    if hosted:
        mark = os.urandom(8).hex()
        shared = {name: environment[name] for name in ("LEAKCHECK_SOCKET", "NODE_OPTIONS")}
        return FunctionDriver(
            context, Caller(mark), hosted, order | {"environment": shared | {MARK: mark}}
        )
    ours, theirs = open_channels()
    command = [target.python or sys.executable, str(BOOT), "serve", *map(str, theirs)]
    folder = None if target.function else target.folder
    program = Launched(context, command, environment, folder, grace=0, descriptors=theirs)
    for descriptor in theirs:
        os.close(descriptor)
    return FunctionDriver(context, program, ours, order)


def _program(context: Context, profile: Profile, with_agents: bool) -> Program:
    target = profile.target
    if not target.command:
        return Attached(target.pid) if target.pid else Program()
    environment = AgentSocket(context).environment(python=True) if with_agents else os.environ
    return Launched(context, [expand(word) for word in target.command], environment, target.folder)


def _fleet(context: Context, profile: Profile) -> Fleet:
    target = profile.target
    assert target.prometheus and target.query
    server = Prometheus(target.prometheus, target.query, profile.series.timeout)
    fleet = Fleet(server, profile.series.unit, target.scrape_interval)
    fleet.read({})  # a wrong query is found before any load is sent
    trust = "Nothing shows that the series of --query are the processes behind --url."
    context.notices.append(Notice("unverified_fleet", trust))
    return fleet


def launch(
    context: Context, profile: Profile, watching: bool, traces: Path, hosted: Channels | None
) -> Target:
    """`hosted` has the channels to a caller that runs the jobs itself."""
    url = profile.target.url
    driver: LoadDriver | None = LocustDriver(context, profile) if profile.target.locust else None
    routes = requests.routes(profile.request, url) if url else []
    if url or watching:
        program = _program(context, profile, with_agents=not watching)
    else:
        driver = _function_driver(context, profile, traces, hosted)
        program = driver.program
    source: MemorySource = program.tree or _fleet(context, profile)
    endpoint = Endpoint(profile, program, context.poller) if url and program.tree else None
    if endpoint and not driver:
        driver = HttpDriver(context, routes, endpoint)
    return Target(context, program, source, Runtimes(context, source), driver, endpoint)
