"""What to do: a profile from TOML, with options laid over it, checked before anything starts."""

import shutil
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.units import LeakRate, parse_duration, parse_leak_rate, parse_size

FUNCTION_BUDGET = 60.0
SOAK_CONCURRENCY = 8  # enough for contention, and few enough for slow jobs to finish
MAX_WORKERS = 4096


def _leak_rate(value: object) -> object:
    return value if isinstance(value, tuple | list) else parse_leak_rate(value)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed here")
    return value


Size = Annotated[float, BeforeValidator(parse_size), Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Workers = Annotated[Count, Field(ge=1, le=MAX_WORKERS)]
Function = str | Callable[..., object]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Target(Section):
    function: Function | None = None
    setup: Function | None = None
    teardown: Function | None = None
    python: Annotated[str, BeforeValidator(str)] | None = None

    @property
    def label(self) -> str:
        return name_of(self.function)


class LoadPlan(Section):
    budget: Seconds | None = None
    duration: Seconds | None = None
    concurrency: Workers | None = None
    max_concurrency: Workers = 32
    rate: Annotated[float, Field(gt=0)] | None = None
    warmup: Count | str = 0
    min_jobs: Count | None = None
    max_memory: Size | None = None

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

    @property
    def workers(self) -> int:
        return max(self.max_concurrency, self.concurrency or 0)

    @property
    def soak_concurrency(self) -> int:
        """For a soak with no steps before it. Arrivals get every worker, to keep them on time."""
        usual = self.max_concurrency if self.rate else min(SOAK_CONCURRENCY, self.max_concurrency)
        return self.concurrency or usual


class DocumentedCache(Section):
    name: str
    bound: Size
    reason: str = Field(min_length=1)


class Gates(Section):
    max_leak: Annotated[LeakRate, BeforeValidator(_leak_rate)] | None = None
    max_peak_memory: Size | None = None
    min_knee: Workers | None = None
    max_p95: Seconds | None = None
    max_failure_rate: Annotated[float, Field(ge=0, le=1)] | None = None


class Profile(Section):
    name: str | None = None
    target: Target = Target()
    load: LoadPlan = LoadPlan()
    cache: list[DocumentedCache] = []
    gates: Gates = Gates()

    @property
    def label(self) -> str:
        return self.name or self.target.label

    @property
    def cache_bound(self) -> float | None:
        return sum(cache.bound for cache in self.cache) or None

    @property
    def budget(self) -> float:
        asked = (self.load.duration or 0) + self.load.warmup_seconds
        return self.load.budget or FUNCTION_BUDGET + asked

    def to_record(self) -> dict[str, object]:
        """The profile as a saved run keeps it."""
        record = self.model_dump(exclude_defaults=True)
        record["target"] = {key: name_of(value) for key, value in record.get("target", {}).items()}
        return record


SECTIONS: dict[str, type[Section]] = {"target": Target, "load": LoadPlan, "gates": Gates}
SECTION_OF = {key: name for name, section in SECTIONS.items() for key in section.model_fields}


def name_of(function: object) -> str:
    return function if isinstance(function, str) else getattr(function, "__qualname__", "job")


def existing(path: Path) -> Path:
    if path.exists():
        return path
    nearby = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    raise UsageError(f"{path} does not exist.{suggest(path.name, nearby)}")


def _explain(problem: ErrorDetails, options: Mapping[str, object]) -> str:
    place = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        sections: dict[str, type[Section]] = {**SECTIONS, "cache": DocumentedCache}
        section = sections.get(place[0]) if place[1:] else Profile
        home = SECTION_OF.get(place[-1])
        hint = (
            f" It belongs under [{home}]."
            if home
            else suggest(place[-1], (section or Profile).model_fields)
        )
        return f"unknown key {'.'.join(place)!r}.{hint}"
    key = ".".join(place[: 3 if place[0] == "cache" else 2])
    option = "cache_bound" if place[0] == "cache" else place[:2][-1]
    if option in options:
        key = "--" + option.replace("_", "-")
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}"
    given = "" if problem["type"] == "missing" else f" (got {problem['input']!r})"
    return f"{key}: {problem['msg']}{given}."


def with_options(
    document: Mapping[str, Any], options: Mapping[str, object], source: str = ""
) -> Profile:
    """A checked profile; options that are not None replace the document's values."""
    merged = dict(document)
    for key in options:
        if key not in SECTION_OF and key != "cache_bound":
            raise UsageError(
                f"Unknown option {key!r}.{suggest(key, [*SECTION_OF, 'cache_bound', 'out'])}"
            )
    options = {key: value for key, value in options.items() if value is not None}
    for key, value in options.items():
        if key == "cache_bound":
            merged["cache"] = [{"name": "caches", "bound": value, "reason": "--cache-bound"}]
        elif isinstance(section := merged.get(SECTION_OF[key], {}), dict):
            merged[SECTION_OF[key]] = {**section, key: value}
    try:
        return Profile.model_validate(merged)
    except ValidationError as error:
        # A value that fits no side of a union is reported once for each side.
        problems = {
            problem["loc"][: 3 if "cache" in problem["loc"] else 2]: problem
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
    if source.endswith(".py") or "/" in source:
        path = existing(folder / source)
        if path.suffix != ".py" or not path.is_file():
            raise UsageError(f"{path} is not a Python file.")
        return f"{path.absolute()}:{name}"
    return reference


def _located(target: Target, folder: Path, options: Mapping[str, object]) -> Target:
    """Paths in a profile start from its folder, and paths in options from the current one."""
    if target.function is None:
        raise UsageError("There is no target. Give app.py:job, or `function` under [target].")
    found: dict[str, object] = {}
    for key, value in target:
        base = Path() if options.get(key) else folder
        if key == "python" and value:
            program = shutil.which(base.absolute() / value if "/" in value else value)
            if not program:
                raise UsageError(f"--python: {value} is not a program that can be run.")
            found[key] = str(program)
        elif key in ("function", "setup", "teardown") and isinstance(value, str):
            if key != "function" and ":" not in value and "function" in found:
                value = f"{str(found['function']).rpartition(':')[0]}:{value}"
            found[key] = _locate(value, base)
    return target.model_copy(update=found)


def build_profile(target: object, options: Mapping[str, object]) -> Profile:
    """From a function, a reference to one, or the path of a profile."""
    if isinstance(target, str | Path) and str(target).lower().endswith(".toml"):
        path = Path(target)
        profile, folder = with_options(_read(path), options, f"{path}: "), path.parent
    else:
        function = str(target) if isinstance(target, Path) else target
        profile, folder = with_options({"target": {"function": function}}, options), Path()
    name = profile.label
    return profile.model_copy(
        update={"name": name, "target": _located(profile.target, folder, options)}
    )
