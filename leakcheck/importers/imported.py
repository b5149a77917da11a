"""What every reader of memory series gives, and the checks that they share."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

import numpy as np

from leakcheck.analysis.memory.policy import RESIDENT
from leakcheck.importers import columns as naming
from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Falls, Floats, Readings
from leakcheck.model.units import KIB, MIB, SHARES

MAX_SERIES = 20_000
NO_VALUE = "series with no value, left out"
PAGE = 4 * KIB
SURELY_BYTES = 10**7  # as KiB, the next likeliest unit, that would be 10 GB


@dataclass(frozen=True)
class Imported:
    series: list[Readings]
    clocked: bool
    read_as: str
    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    one_process: bool = False  # so that no fall is a restart
    in_percent: bool = False


def must_be_bytes(values: Floats) -> bool:
    values = values[np.isfinite(values)]
    top = values.max(initial=0)
    pages_in_kib = not (values % 4).any() and (values % 8).any()
    return bool(
        (top >= MIB and not (values % PAGE).any()) or (top >= SURELY_BYTES and not pages_in_kib)
    )


def rounding(values: Floats, unit: float) -> float:
    """The last digit that was printed in that unit: top's `1.2g` hides a tenth of a GiB."""
    shown = values[values >= unit / 2][-1000:] / unit
    steps = (1, 0.1, 0.01) if len(shown) else ()
    whole = (s for s in steps if np.allclose(shown / s, (shown / s).round(), rtol=0, atol=1e-6))
    return unit * next(whole, 0)


def unit_of(values: Floats, title: str, given: str | None, source: str) -> str:
    if given in SHARES:
        raise UsageError(f"{source}: give its memory in bytes, and not as a share.")
    if unit := given or naming.size_unit_in(title) or ("B" if must_be_bytes(values) else None):
        return unit
    raise UsageError(
        f"{source}: {title!r} names no unit, and its values, up to"
        f" {np.nanmax(values, initial=0):,.6g},"
        " do not settle it. Give --unit B, KiB, MiB or GiB."
    )


def require_few_enough(count: int, source: str) -> None:
    if count > MAX_SERIES:
        raise UsageError(f"{source} holds {count:,} series, over the limit of {MAX_SERIES:,}.")


def in_order(
    name: str, time: Floats, values: Floats, metric: str = "", step: float = 0, **beside: Floats
) -> Readings:
    if naming.says(metric, naming.MEMORY):
        naming.require_used(metric)
    kept = np.flatnonzero(np.isfinite(values))
    heap = naming.says(f"{metric} {name}", {"heap", "jvm"})
    falls = Falls.COLLECTIONS if heap else None
    least = max(RESIDENT.tolerance, step)
    gauge = dataclasses.replace(RESIDENT, tolerance=least, leeway=least)
    whole = Readings(name, gauge, values, time, falls=falls, **beside)  # type: ignore[arg-type]
    return whole.take(kept[np.argsort(time[kept], kind="stable")])
