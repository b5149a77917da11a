"""The memory, CPU and counts that a job log has for each attempt's start and end."""

import re

import numpy as np
import pandas as pd

from leakcheck.importers import columns as naming
from leakcheck.importers.cells import Cells
from leakcheck.importers.columns import Columns
from leakcheck.importers.imported import must_be_bytes
from leakcheck.importers.table import key
from leakcheck.model.units import MIB, SIZES
from leakcheck.profile.schema import SeriesOptions

RESOURCES = {
    "rss": "rss|ram|memory|mem",
    "cpu": "cpu",
    "browsers": "(?:open)?browsers",
    "tasks": "(?:active)?tasks",
}
# Such as rssEnd, start.rss_bytes or resources.end.ramMb; with no moment named, it is the end.
MOMENT, UNIT = "(?:at)?(start|end|finish)?", "(?:bytes|[kmg]i?b|percent|pct)?"
SNAPSHOT = f"(?:resources?|snapshots?)?{MOMENT}(?:snapshot)?(?:{{}}){UNIT}{MOMENT}{UNIT}"
PAYLOAD = re.compile(r"(?:data|opts|kwargs|args|returnvalue|result)\.")
NOT_A_LEVEL = {"delta", "diff", "change", "growth", "increase", "allocated"}
BINARY = {"kB": "KiB", "MB": "MiB", "GB": "GiB"}  # as programs divide their own readings


def _bytes(cells: Cells, column: int, given: str | None) -> pd.Series[float]:
    if cells.has_units(column):
        return cells.sizes(column)
    title, values = str(cells.frame.columns[column]), cells.numbers(column)
    stated = naming.size_unit_in(title) or naming.size_unit_in(
        re.sub(r"(?i)([kmg]i?b)$", r" \1", title)
    )
    plain = re.fullmatch(SNAPSHOT.format(RESOURCES["rss"]), key(title)) and values.max() >= MIB
    unit = given or BINARY.get(stated or "", stated)
    unit = unit or ("B" if plain or must_be_bytes(np.asarray(values)) else None)
    if unit not in SIZES or naming.says(title, naming.SHARE):
        cells.require(values.notna(), column, "is in no known unit: give --unit B, KiB or MiB")
    return values * SIZES.get(unit or "", 1)


def _memory_by_name(cells: Cells) -> dict[str, int]:
    """A field that may be memory is judged or asked about, and never passed over."""
    titles = {n: str(title) for n, title in enumerate(cells.frame.columns)}
    likely = [
        n
        for n, title in titles.items()
        if naming.says(title, naming.MEMORY | {"maxrss"})
        and not (PAYLOAD.match(title) or naming.says(title, naming.CAPACITY))
        and cells.raw(n).notna().any()
    ]
    likely = [n for n in likely if naming.says(titles[n], {"rss"})] or likely
    moments = {"start" if naming.says(titles[n], {"start", "before"}) else "end": n for n in likely}
    if len(moments) < len(likely) or any(naming.says(titles[n], NOT_A_LEVEL) for n in likely):
        option = "--field rssEnd=COLUMN, or give --field rssEnd= for none"
        raise Columns(cells).unclear("the process's memory", option, likely)
    return moments


def snapshots(cells: Cells, options: SeriesOptions) -> dict[str, pd.Series[float]]:
    found, memory = {}, {}
    for resource, spellings in RESOURCES.items():
        for name, (column, *_) in cells.names.items():
            if match := re.fullmatch(SNAPSHOT.format(spellings), name):
                moment = "start" if "start" in match.groups() else "end"
                if resource == "rss":
                    memory[moment] = column
                else:
                    in_percent = naming.says(cells.frame.columns[column], naming.SHARE)
                    found[f"{resource}_{moment}"] = cells.numbers(name) / (100 if in_percent else 1)
    given = {key(f): c for f, c in options.field.items() if key(f).startswith(("rss", "memory"))}
    if given:
        memory = {
            "start" if field == "rssstart" else "end": Columns(cells).named([title], "--field")[0]
            for field, title in given.items()
            if title
        }
    elif not memory:
        memory = _memory_by_name(cells)
    return found | {f"rss_{when}": _bytes(cells, n, options.unit) for when, n in memory.items()}
