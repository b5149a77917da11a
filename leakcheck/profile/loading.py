"""A profile from TOML, with options laid over it, checked before anything starts."""

import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.secrets import expand
from leakcheck.profile.schema import (
    NODE_SUFFIXES,
    DocumentedCache,
    Gates,
    KnownLeak,
    LoadPlan,
    Profile,
    Request,
    Section,
    SeriesOptions,
    Target,
)

SECTIONS: dict[str, type[Section]] = {
    "target": Target,
    "load": LoadPlan,
    "gates": Gates,
    "series": SeriesOptions,
}
LISTS: dict[str, type[Section]] = {
    "cache": DocumentedCache,
    "known_leak": KnownLeak,
    "request": Request,
}
MAY_HOLD_SECRETS = {"request", "url", "command", "collect", "pprof", "prometheus"}
SECTION_OF = {key: name for name, section in SECTIONS.items() for key in section.model_fields}
SECTION_OF["interval"] = "load"  # a watch's; `read_gates` gives it to the series


def existing(path: Path) -> Path:
    if path.exists():
        return path
    nearby = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    raise UsageError(f"{path} does not exist.{suggest(path.name, nearby)}")


def _explain(problem: ErrorDetails, options: Mapping[str, object]) -> str:
    place = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        sections: dict[str, type[Section]] = {**SECTIONS, **LISTS}
        section = sections.get(place[0]) if place[1:] else Profile
        home = SECTION_OF.get(place[-1])
        hint = (
            f" It belongs under [{home}]."
            if home
            else suggest(place[-1], (section or Profile).model_fields)
        )
        return f"unknown key {'.'.join(place)!r}.{hint}"
    key = ".".join(place[: 3 if place[0] in LISTS else 2])
    option = "cache_bound" if place[0] == "cache" else place[:2][-1]
    if option in options:
        key = "--" + option.replace("_", "-")
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}"
    unsaid = problem["type"] == "missing" or MAY_HOLD_SECRETS.intersection(place)
    given = "" if unsaid else f" (got {problem['input']!r})"
    return f"{key}: {problem['msg']}{given}."


def with_options(
    document: Mapping[str, Any], options: Mapping[str, object], source: str = ""
) -> Profile:
    """A checked profile; options that are not None replace the document's values."""
    merged = dict(document)
    for key in options:
        if key not in SECTION_OF and key not in ("cache_bound", "known_leak"):
            raise UsageError(
                f"Unknown option {key!r}.{suggest(key, [*SECTION_OF, 'cache_bound', 'out'])}"
            )
    options = {key: value for key, value in options.items() if value is not None}
    for key, value in options.items():
        if key == "cache_bound":
            merged["cache"] = [{"name": "caches", "bound": value, "reason": "--cache-bound"}]
        elif key == "known_leak":
            merged[key] = value
        elif isinstance(section := merged.get(SECTION_OF[key], {}), dict):
            merged[SECTION_OF[key]] = {**section, key: value}
    try:
        return Profile.model_validate(merged)
    except ValidationError as error:
        # A value that fits no side of a union is reported once for each side.
        problems = {
            problem["loc"][: 3 if LISTS.keys() & set(problem["loc"][:1]) else 2]: problem
            for problem in reversed(error.errors())
        }
        lines = (source + _explain(problem, options) for problem in reversed(problems.values()))
        raise UsageError("\n".join(lines)) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(existing(path).read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{path} is not a readable TOML file in UTF-8: {error}") from None


def _locate(reference: str, folder: Path) -> str:
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise UsageError(
            f"{reference!r} does not name a function. Write app.py:job, package.module:job,"
            " or the path of a profile.toml."
        )
    if source.endswith((".py", *NODE_SUFFIXES)) or "/" in source:
        path = existing(folder / source)
        if path.suffix not in (".py", *NODE_SUFFIXES) or not path.is_file():
            raise UsageError(f"{path} is not a Python or JavaScript file.")
        return f"{path.absolute()}:{name}"
    return reference


def _located(target: Target, folder: Path, options: Mapping[str, object]) -> Target:
    """Paths in a profile start from its folder, and paths in options from the current one."""
    found: dict[str, object] = {}
    for key, value in target:
        base = Path() if options.get(key) else folder
        if key == "python" and value:
            program = shutil.which(base.absolute() / value if "/" in value else value)
            if not program:
                raise UsageError(f"--python: {value} is not a program that can be run.")
            found[key] = str(program)
        elif key in ("function", "setup", "teardown", "check", "drained") and isinstance(
            value, str
        ):
            if key != "function" and ":" not in value and "function" in found:
                value = f"{str(found['function']).rpartition(':')[0]}:{value}"
            found[key] = _locate(value, base)
        elif key == "locust" and value:
            found[key] = str(existing(base / value).absolute())
        elif key == "folder" and (value or (target.command and not options.get("command"))):
            found[key] = str(existing(base / (value or "")).absolute())
    return target.model_copy(update=found)


def _check_url(url: str, option: str) -> None:
    try:
        parts = urlsplit(expand(url))
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except UsageError:
        raise
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(
            f"{option} needs a scheme, a host and a valid port, as in http://127.0.0.1:8000/."
        )


def _check_prometheus(target: Target) -> None:
    if bool(target.prometheus) != bool(target.query):
        raise UsageError("--prometheus URL and --query Q go together.")
    if target.prometheus:
        _check_url(target.prometheus, "--prometheus")


def _check_kind(profile: Profile, watching: bool) -> None:
    """Whether the keys given make up one kind of target."""
    target, limit = profile.target, profile.gates.max_leak
    sources = sum(map(bool, (target.command, target.pid, target.prometheus)))
    for_functions = target.setup or target.teardown or target.python or target.browser
    faults = (
        (
            target.locust and (watching or not target.url),
            "--locust needs --url, the service to load.",
        ),
        (
            target.prometheus and not target.locust,
            "--prometheus needs --locust; or use `leakcheck analyze`.",
        ),
        (
            target.locust and (profile.request or profile.load.rate),
            "With --locust, the locustfile gives the requests: leave out [[request]] and --rate.",
        ),
        (
            target.in_node and (target.python or target.browser),
            "--python and --browser are for Python functions. A Node job starts its own browser.",
        ),
        (target.prometheus and target.collect, "collect needs a service on this machine."),
        (watching and (sources != 1 or target.function), "watch takes --pid PID, or -- COMMAND."),
        (
            target.url and not sources,
            "--url needs its service: --pid PID, or -- COMMAND.",
        ),
        (
            not (sources or target.function),
            "There is no target. Give app.py:job, a profile, or --url URL -- COMMAND.",
        ),
        (sources > 1, "Give only one of a command, --pid and --prometheus."),
        (
            target.function and (target.locust or profile.request),
            "Give one source of load: a function, --locust or [[request]].",
        ),
        (
            target.pid and not (target.is_service or watching),
            "--pid needs --url, or a function that makes the load; or use `leakcheck watch`.",
        ),
        (
            target.drained and not target.is_fed,
            "--drained needs a function, and a command or --pid.",
        ),
        (
            target.pprof and target.pprof.startswith("/") and not target.url,
            "pprof needs a whole URL where there is no url.",
        ),
        (
            for_functions and not target.function,
            "--setup, --teardown, --python and --browser are for functions.",
        ),
        (
            (profile.request or target.collect) and not target.url,
            "[[request]] and collect need a url.",
        ),
        (
            watching and limit and limit.per == "job",
            "watch sees no jobs: give --max-leak per hour.",
        ),
    )
    for wrong, message in faults:
        if wrong:
            raise UsageError(message)
    if target.url:
        _check_url(target.url, "--url")
    _check_prometheus(target)


def _with_profile(path: object, options: Mapping[str, object]) -> Profile:
    document = _read(Path(str(path))) if path else {}
    return with_options(document, options, f"{path}: " if path else "")


def read_gates(path: str | Path | None, options: Mapping[str, object]) -> Profile:
    """A profile for judging a series or a job log, which needs no target."""
    profile = _with_profile(path, options)
    if options.get("interval") is not None:
        series = profile.series.model_copy(update={"interval": profile.load.interval})
        profile = profile.model_copy(update={"series": series})
    _check_prometheus(profile.target)
    return profile


def build_profile(target: object, options: Mapping[str, object], watching: bool = False) -> Profile:
    """From a function, a reference to one, the path of a profile, or options alone."""
    options = dict(options)
    path = options.pop("profile", None)
    if isinstance(target, str | Path) and str(target).lower().endswith(".toml"):
        if path:
            raise UsageError("Give one profile: as the target, or with --profile.")
        path = target
    elif target is not None:
        options["function"] = str(target) if isinstance(target, Path) else target
    profile, folder = _with_profile(path, options), Path(str(path or "")).parent
    _check_kind(profile, watching)
    located = _located(profile.target, folder, options)
    return profile.model_copy(update={"name": profile.label, "target": located})
