"""Sizes, durations and rates, to and from text."""

import math
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from leakcheck.model.errors import UsageError, suggest

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40
HOUR = 3600.0
DAY = 24 * HOUR
BINARY_SIZES = {"B": 1, "KiB": KIB, "MiB": MIB, "GiB": GIB, "TiB": TIB}
SIZES = {**BINARY_SIZES, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
# With no total, shares are judged as those of a small machine's memory, and shown as shares.
PERCENT = 4 * GIB / 100
SHARES = {"%": PERCENT, "ratio": 100 * PERCENT}
DURATIONS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": HOUR, "d": DAY}
SIZE_SPELLINGS = (
    {unit.lower(): unit for unit in SIZES}
    | {unit[:2].lower(): unit for unit in BINARY_SIZES}  # Kubernetes writes Mi
    | {"byte": "B", "bytes": "B", "kilobytes": "kB", "megabytes": "MB", "gigabytes": "GB"}
)
TIME_SPELLINGS = {
    word: unit
    for unit, words in {
        "us": "us microseconds",
        "ms": "ms millis msec milliseconds",
        "s": "s sec secs second seconds",
        "min": "min mins minute minutes",
        "h": "h hr hrs hour hours",
        "d": "d day days",
    }.items()
    for word in words.split()
}
QUANTITY = re.compile(r"\s*((?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([a-z]*)\s*", re.IGNORECASE)


class LeakRate(NamedTuple):
    bytes: float
    per: Literal["job", "hour"]


def _quantity(value: object, units: Mapping[str, float], kind: str) -> float:
    found = QUANTITY.fullmatch(str(value))
    if not found or not math.isfinite(number := float(found[1].replace("_", ""))):
        raise UsageError(f"{value!r} is not {kind}.")
    scales = {"": 1.0} | {name.lower(): scale for name, scale in units.items()}
    if found[2].lower() not in scales:
        raise UsageError(
            f"{value!r} has the unknown unit {found[2]!r}.{suggest(found[2], units)}"
            f" The units are {', '.join(units)}."
        )
    return number * scales[found[2].lower()]


def parse_size(value: object) -> float:
    """Bytes; a bare number is bytes."""
    return _quantity(value, SIZES, "a size, such as 64MiB")


def parse_duration(value: object) -> float:
    """Seconds; a bare number is seconds."""
    return _quantity(value, {**DURATIONS, "m": 60.0}, "a duration, such as 60s")


def _unit(word: object, spellings: Mapping[str, str]) -> str:
    if (found := spellings.get(str(word).strip().lower())) is None:
        valid = dict.fromkeys(spellings.values())
        raise UsageError(f"{word!r} is none of {', '.join(valid)}.{suggest(str(word), valid)}")
    return found


def size_unit(word: object) -> str:
    return _unit(word, SIZE_SPELLINGS | {"percent": "%"} | {unit: unit for unit in SHARES})


def time_unit(word: object) -> str:
    return _unit(word, TIME_SPELLINGS)


def parse_leak_rate(value: object) -> LeakRate:
    size, slash, per = str(value).partition("/")
    per = per.strip().lower()
    periods = {**DURATIONS, "hour": HOUR, "day": DAY}
    if slash and per in ("job", "request"):
        return LeakRate(parse_size(size), "job")
    if slash and per in periods:
        return LeakRate(parse_size(size) * HOUR / periods[per], "hour")
    hint = suggest(per, ["job", "request", *periods])
    raise UsageError(f"{value!r} is not a leak rate, such as 1B/job or 5MiB/h.{hint}")


def _scaled(value: float, units: Mapping[str, float]) -> str:
    fitting = [name for name, scale in units.items() if abs(value) >= scale]
    unit = fitting[-1] if fitting else next(iter(units))
    return f"{format_number(value / units[unit])} {unit}"


def format_number(value: float) -> str:
    """Three significant digits, or the whole number where that is longer."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4) + 0.0:.3g}"


def format_size(size: float) -> str:
    return _scaled(size, BINARY_SIZES)


def format_share(size: float) -> str:
    return f"{format_number(size / PERCENT)}%"


def format_duration(seconds: float) -> str:
    return _scaled(seconds, DURATIONS)
