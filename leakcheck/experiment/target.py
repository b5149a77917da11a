"""A target, composed of a program, a source of its memory, its runtimes and a driver of load."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from leakcheck.load import requests
from leakcheck.load.driver import LoadDriver
from leakcheck.load.endpoint import Endpoint
from leakcheck.load.feed import Feed
from leakcheck.load.function import FunctionDriver
from leakcheck.load.http import HttpDriver
from leakcheck.load.locust import LocustDriver
from leakcheck.model.records import Notice
from leakcheck.model.secrets import expand
from leakcheck.process.agents import BOOT, NODE_DRIVER, AgentSocket
from leakcheck.process.channels import Channels, open_channels
from leakcheck.process.context import Context
from leakcheck.process.programs import Attached, Caller, Launched, Program
from leakcheck.profile import Profile
from leakcheck.recording.run import SNAPSHOTS, TRACES
from leakcheck.runtimes.go import Pprof
from leakcheck.runtimes.registry import Access, Runtimes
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
        # A Node function's process has the same agent as a Node service's, beside its driver.
        own = isinstance(self.driver, FunctionDriver) and self.driver.program is self.program
        if own and isinstance(self.driver, FunctionDriver) and self.driver.link.runtime != "node":
            self.context.agents[self.program.pid] = self.driver.link

    def require_alive(self) -> None:
        if self.driver:
            self.driver.require_alive()
        if getattr(self.driver, "program", None) is not self.program:
            self.program.require_alive()

    def serving(self) -> set[int]:
        """The processes that take the load."""
        if self.endpoint:
            return self.endpoint.serving()
        return self.source.pids() if isinstance(self.driver, Feed) else {self.program.pid}

    def collect(self) -> None:
        written = self.runtimes.collect()
        if self.program.tree:
            self.program.tree.files.claim(written)
        if self.endpoint:
            self.endpoint.collect()
        self.context.poller.pause(self.source.delay)

    def describe(self, pid: int) -> tuple[str, str, str]:
        """Its name, its role and its runtime."""
        return *self.source.describe(pid), self.runtimes.name_of(pid)


def _function_driver(
    context: Context, profile: Profile, folder: Path, hosted: Channels | None
) -> FunctionDriver:
    target, environment = profile.target, AgentSocket(context).environment(service=False)
    roles = {"job": target.function, "setup": target.setup, "teardown": target.teardown}
    roles["drained"] = target.drained
    order: dict[str, object] = {
        "functions": {
            "references": {} if hosted else {role: name for role, name in roles.items() if name},
            "path": [] if hosted else [os.getcwd(), *([] if target.python else sys.path)],
        },
        "command": [] if target.is_fed else [expand(word) for word in target.command or ()],
        "browser": target.browser,
        "chromium": target.chromium,
        "traces": str((folder / TRACES).absolute()) if target.keep_output else None,
        "workers": profile.workers,
    }
    kind = Feed if target.is_fed else FunctionDriver
    if hosted:
        mark = os.urandom(8).hex()
        shared = {name: environment[name] for name in ("LEAKCHECK_SOCKET", "NODE_OPTIONS")}
        return kind(context, Caller(mark), hosted, order | {"environment": shared | {MARK: mark}})
    ours, theirs = open_channels()
    start = ["node", NODE_DRIVER] if target.in_node else [target.python or sys.executable, BOOT]
    command = [*map(str, start), "serve", *map(str, theirs)]
    where = None if target.function else target.folder
    program = Launched(context, command, environment, where, grace=0, descriptors=theirs)
    for descriptor in theirs:
        os.close(descriptor)
    return kind(context, program, ours, order)


def _program(context: Context, profile: Profile) -> Program:
    target = profile.target
    if not target.command:
        return Attached(target.pid) if target.pid else Program()
    environment = AgentSocket(context).environment(service=True)
    return Launched(context, [expand(word) for word in target.command], environment, target.folder)


def _fleet(context: Context, profile: Profile) -> Fleet:
    target = profile.target
    assert target.prometheus and target.query
    server = Prometheus(profile)
    fleet = Fleet(server, profile.series.unit, target.scrape_interval)
    fleet.read({})  # a wrong query is found before any load is sent
    trust = "Nothing shows that the series of --query are the processes behind --url."
    context.notices.append(Notice("unverified_fleet", trust))
    return fleet


def _pprof(
    profile: Profile, endpoint: Endpoint | None, program: Program, context: Context
) -> Pprof | None:
    """A `collect` that fetches the heap's profile gives its path too."""
    where, collect = profile.target.pprof, profile.target.collect
    if not where and isinstance(collect, str) and "/pprof/heap" in collect:
        where = collect.partition("/heap")[0]
    if not (where and program.tree):
        return None
    if not (where.startswith("/") and endpoint):
        own = profile.target.model_copy(update={"url": where})
        apart = profile.model_copy(update={"target": own, "request": []})
        endpoint, where = Endpoint(apart, [], program, context.poller), urlsplit(expand(where)).path
    return Pprof(
        endpoint.serving, lambda page: endpoint.get(f"{where.rstrip('/')}/{page}", "pprof")
    )


def launch(
    context: Context, profile: Profile, watching: bool, folder: Path, hosted: Channels | None
) -> Target:
    """`hosted` has the channels to a caller that runs the jobs itself."""
    url = profile.target.url
    driver: LoadDriver | None = LocustDriver(context, profile) if profile.target.locust else None
    routes = requests.routes(profile.request, url) if url else []
    if profile.target.function or not (url or watching):
        driver = _function_driver(context, profile, folder, hosted)
        program = driver.program
    if profile.target.is_service or watching:
        program = _program(context, profile)
    if isinstance(driver, Feed):
        driver.feed(program, can_be_asked=bool(profile.target.drained))
    source: MemorySource = program.tree or _fleet(context, profile)
    endpoint = Endpoint(profile, routes, program, context.poller) if url and program.tree else None
    if endpoint and not driver:
        driver = HttpDriver(context, routes, endpoint)
    snapshots = folder / SNAPSHOTS if profile.target.keep_snapshots else None
    access = Access(
        watching,
        bool(program.child) or profile.target.jvm,
        _pprof(profile, endpoint, program, context),
        snapshots,
    )
    return Target(context, program, source, Runtimes(context, source, access), driver, endpoint)
