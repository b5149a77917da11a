"""The keys of a profile, and their defaults."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from leakcheck.model import secrets
from leakcheck.model.errors import UsageError
from leakcheck.model.records import JobError
from leakcheck.model.units import (
    DAY,
    LeakRate,
    parse_duration,
    parse_leak_rate,
    parse_size,
    size_unit,
    time_unit,
)

FUNCTION_BUDGET, SERVICE_BUDGET = 60.0, 300.0
SCRAPES_IN_A_RUN = 160  # each reading from Prometheus waits for one, and so do the steps
TOP_STEP, TOP_BROWSER_STEP = 32, 4  # each browser worker has a page, at about 65 MiB
SOAK_CONCURRENCY = 8  # enough for contention, and few enough for slow jobs to finish
PASS_AFTER = 2.2  # seconds of level memory before an early pass: a timer of 2 s has fired
MAX_WORKERS = 4096
NODE_SUFFIXES = (".js", ".mjs", ".cjs")


def _leak_rate(value: object) -> object:
    return value if isinstance(value, tuple | list) else parse_leak_rate(value)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed here")
    return value


def _signed_duration(value: object) -> float:
    text = str(value).strip()
    return parse_duration(text.removeprefix("-")) * (-1 if text.startswith("-") else 1)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _pairs(value: object) -> object:
    given = _listed(value)
    if not isinstance(given, list):
        return given
    if not all("=" in str(each) for each in given):
        raise ValueError("write it as NAME=VALUE")
    return dict(str(each).split("=", 1) for each in given)


def _zone(value: object) -> str:
    try:
        return ZoneInfo(str(value)).key
    except KeyError, ValueError, OSError:
        raise ValueError(f"{value!r} is no time zone, such as Europe/Berlin or UTC") from None


SizeUnit = Annotated[str, BeforeValidator(size_unit)]
Pairs = Annotated[dict[str, str], BeforeValidator(_pairs)]
TimeUnit = Annotated[str, BeforeValidator(time_unit)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Size = Annotated[float, BeforeValidator(parse_size), Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Workers = Annotated[Count, Field(ge=1, le=MAX_WORKERS)]
Command = Annotated[list[Annotated[str, BeforeValidator(str)]], Field(min_length=1)]
OneLine = Annotated[str, Field(pattern=r"^[^\r\n]*$")]
UrlPath = Annotated[str, Field(pattern=r"^/\S*$")]
ErrorClass = Literal["network", "selector", "auth", "resource", "validation", "unknown"]
Function = str | Callable[..., object]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Target(Section):
    function: Function | None = None
    setup: Function | None = None
    teardown: Function | None = None
    check: Function | None = None
    drained: Function | None = None
    python: Annotated[str, BeforeValidator(str)] | None = None
    browser: Literal["kept", "fresh"] | None = None
    chromium: str | None = None
    command: Command | None = None
    folder: str | None = None
    url: str | None = None
    pid: Annotated[Count, Field(ge=1, lt=2**31)] | None = None
    collect: UrlPath | Command | None = None
    jvm: bool = False
    pprof: Annotated[str, Field(pattern=r"^(/|https?://)\S*$")] | None = None
    keep_output: bool = False
    keep_snapshots: bool = False
    ready_timeout: Seconds = 60.0
    prometheus: str | None = None
    query: str | None = None
    tenant: OneLine | None = None
    scrape_interval: Seconds = 15.0
    locust: str | None = None
    locust_workers: Workers = 2
    locust_master: Annotated[str, Field(pattern=r"^\S+:\d{1,5}$")] | None = None

    @property
    def is_fed(self) -> bool:
        """Whether a function makes the load, and another program is measured."""
        return bool(self.function and (self.command or self.pid))

    @property
    def in_node(self) -> bool:
        return str(self.function).rpartition(":")[0].endswith(NODE_SUFFIXES)

    @property
    def is_service(self) -> bool:
        return bool(self.url) or self.is_fed

    @property
    def label(self) -> str:
        if self.function:
            return name_of(self.function)
        if self.url:
            return secrets.public_url(self.url)
        return (
            Path(self.command[0].partition(" ")[0]).name if self.command else f"process {self.pid}"
        )


class Request(Section):
    name: str | None = None
    method: Annotated[
        str, BeforeValidator(lambda text: str(text).upper()), Field(pattern="^[A-Z]+$")
    ] = "GET"
    path: UrlPath | None = None
    headers: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], OneLine] = {}
    body: str | None = None
    weight: Annotated[float, Field(gt=0)] = 1
    expect: list[int] = []

    def label(self, url: str) -> str:
        return self.name or f"{self.method} {urlsplit(self.path or url).path or '/'}"


class LoadPlan(Section):
    budget: Seconds | None = None
    duration: Seconds | None = None
    concurrency: Workers | None = None
    max_concurrency: Workers | None = None
    rate: Annotated[float, Field(gt=0)] | None = None
    pass_after: Seconds = PASS_AFTER
    warmup: Count | str = 0
    min_jobs: Count | None = None
    max_memory: Size | None = None
    interval: Annotated[Seconds, Field(ge=0.001)] = 0.1

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.budget and self.duration and self.duration >= self.budget:
            raise ValueError("duration must be shorter than budget, which is a ceiling")
        try:
            _ = self.warmup_jobs, self.warmup_seconds
        except UsageError as error:
            raise ValueError(f"warmup takes a number of jobs or a duration: {error}") from None
        return self

    @property
    def warmup_jobs(self) -> int:
        return int(self.warmup) if str(self.warmup).isdecimal() else 0

    @property
    def warmup_seconds(self) -> float:
        return 0.0 if str(self.warmup).isdecimal() else parse_duration(self.warmup)


class DocumentedCache(Section):
    name: str
    bound: Size
    reason: str = Field(min_length=1)


class KnownLeak(Section):
    fingerprint: str = Field(pattern=r"^[0-9a-f]{10}(-[0-9a-f]{10})?$")
    rate: Annotated[LeakRate, BeforeValidator(_leak_rate)]
    reason: str = Field(min_length=1)


class Gates(Section):
    max_leak: Annotated[LeakRate, BeforeValidator(_leak_rate)] | None = None
    max_peak_memory: Size | None = None
    max_wait: Seconds | None = None
    no_starvation: bool = False
    min_knee: Workers | None = None
    max_p95: Seconds | None = None
    max_failure_rate: Annotated[float, Field(ge=0, le=1)] | None = None


class SeriesOptions(Section):
    """How `analyze` reads a series or a job log. What is not given is found, or asked for."""

    time: str | None = None
    memory: Names = []
    by: Names = []
    unit: SizeUnit | None = None
    time_unit: TimeUnit | None = None
    total: Size | None = None
    interval: Seconds | None = None
    date_format: str | None = None
    zone: Annotated[str, BeforeValidator(_zone)] | None = None
    sheet: str | None = None
    field: Pairs = {}
    status: Pairs = {}
    decimal: Literal[".", ","] | None = None
    falls: Literal["restarts", "collections"] | None = None
    load_column: str | None = None
    load_offset: Annotated[float, BeforeValidator(_signed_duration)] | None = None
    since: Seconds = 7 * DAY
    until: AwareDatetime | None = None
    step: Annotated[Seconds, Field(ge=1)] | None = None
    timeout: Seconds = 60.0


class Profile(Section):
    name: str | None = None
    target: Target = Target()
    load: LoadPlan = LoadPlan()
    request: list[Request] = []
    cache: list[DocumentedCache] = []
    known_leak: list[KnownLeak] = []
    gates: Gates = Gates()
    series: SeriesOptions = SeriesOptions()
    errors: dict[re.Pattern[str], ErrorClass] = {}

    def reclassified(self, error: JobError, words: str) -> JobError:
        """By the first of the user's rules that matches its code or its last line."""
        text = f"{error.code} {(words or error.message).splitlines()[-1]}"
        matching = (name for pattern, name in self.errors.items() if pattern.search(text))
        return replace(error, category=next(matching, error.category))

    @property
    def label(self) -> str:
        return self.name or self.target.label

    @property
    def cache_bound(self) -> float | None:
        return sum(cache.bound for cache in self.cache) or None

    @property
    def accepted(self) -> tuple[tuple[str, LeakRate], ...]:
        return tuple((each.fingerprint, each.rate) for each in self.known_leak)

    @property
    def budget(self) -> float:
        asked = (self.load.duration or 0) + self.load.warmup_seconds
        usual = SERVICE_BUDGET if self.target.is_service or self.target.browser else FUNCTION_BUDGET
        scrapes = SCRAPES_IN_A_RUN * self.target.scrape_interval * bool(self.target.prometheus)
        return self.load.budget or usual + asked + scrapes

    @property
    def top_step(self) -> int:
        return self.load.max_concurrency or (TOP_BROWSER_STEP if self.target.browser else TOP_STEP)

    @property
    def workers(self) -> int:
        return max(self.top_step, self.load.concurrency or 0)

    @property
    def soak_concurrency(self) -> int:
        """For a soak with no steps before it. Arrivals get every worker, to keep them on time."""
        usual = self.top_step if self.load.rate else min(SOAK_CONCURRENCY, self.top_step)
        return self.load.concurrency or usual

    def to_record(self) -> dict[str, object]:
        """As a saved run keeps it: without commands, queries, headers or bodies."""
        record = self.model_dump(
            exclude_defaults=True, exclude={"target", "request", "errors", "series"}
        )
        target = self.target
        shown = {
            "function": target.function and name_of(target.function),
            "browser": target.browser,
        }
        return record | {"target": shown | {"url": target.url and secrets.public_url(target.url)}}

    def redactor(self) -> secrets.Redactor:
        target = self.target
        commands = [
            *(target.command or ()),
            *(target.collect if isinstance(target.collect, list) else ()),
        ]
        texts = [target.url, target.pprof, target.prometheus, str(target.collect), *commands]
        found = [*secrets.in_pairs(os.environ), *secrets.in_command(commands)]
        for request in self.request:
            texts += [request.path, request.body, *request.headers.values()]
            found += secrets.in_pairs(request.headers)
        for text in filter(None, texts):
            found += secrets.in_text(text, os.environ)
        return secrets.Redactor(found)


def name_of(function: object) -> str:
    return function if isinstance(function, str) else getattr(function, "__qualname__", "job")
