"""Tables that a known program wrote: which columns are memory, and in what unit."""

import re

import pandas as pd

from leakcheck.importers.imported import SURELY_BYTES
from leakcheck.importers.table import Table, key
from leakcheck.profile.schema import SeriesOptions

PERFMON_MEMORY = re.compile(
    r"\\(?:Private Bytes|Working Set(?: - Private)?|# Bytes in all Heaps|Committed Bytes"
    r"|Pool (?:Nonp|P)aged Bytes)$"
)


def _known(table: Table) -> dict[str, object]:
    titles = [str(title) for title in table.frame.columns]
    named = {key(title.rpartition(".")[2]): title for title in titles}
    if titles and titles[0].startswith("(PDH-"):
        memory = [title for title in titles if PERFMON_MEMORY.search(title)]
        clock = {"time": titles[0], "date_format": "%m/%d/%Y %H:%M:%S.%f"}
        return clock | ({"memory": memory, "unit": "B"} if memory else {})
    if "memreal" in named:  # psrecord, whose MB is MiB
        return {"unit": "MiB", "falls": "collections"}
    if {"rss", "heaptotal", "heapused"} <= named.keys():  # Node's process.memoryUsage()
        rss = pd.to_numeric(table.frame.iloc[:, titles.index(named["rss"])], errors="coerce")
        unit = {"unit": "B"} if rss.max() >= SURELY_BYTES else {}
        return {"memory": [named["rss"], named["heapused"]], **unit}
    return {}


def with_presets(table: Table, options: SeriesOptions) -> SeriesOptions:
    """What the user gives stands."""
    known = _known(table)
    return options.model_copy(update={k: v for k, v in known.items() if not getattr(options, k)})
