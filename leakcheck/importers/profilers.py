"""The files that psrecord and mprof write. What they call MB is MiB."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from leakcheck.importers.imported import Imported, in_order
from leakcheck.model.errors import UsageError
from leakcheck.model.units import MIB

PSRECORD_HEADER = re.compile(rb"\A\s*# Elapsed time .*")
PSRECORD_NAMES = (
    "elapsed_time cpu mem_real mem_virtual read_count write_count read_bytes write_bytes"
)
MPROF_START = re.compile(rb"\s*(?:CMDLINE |MEM \d)")


def read_mprof(data: bytes, path: Path) -> Imported:
    points: dict[str, list[tuple[float, float]]] = defaultdict(list)
    # A last line with no end is torn.
    for number, line in enumerate(data.splitlines(keepends=True), 1):
        kind, *words = line.decode(errors="replace").split() or [""]
        if kind in ("MEM", "CHLD") and line.endswith((b"\n", b"\r")):
            name = f"child {words.pop(0)}" if kind == "CHLD" and words else "process"
            try:
                mib, time = map(float, words)
            except ValueError:
                raise UsageError(f"{path}, line {number}: not mprof's MiB and time.") from None
            points[name].append((time, mib * MIB if mib >= 0 else np.nan))  # -1 once it has ended
    series = [in_order(name, *np.array(rows).T) for name, rows in points.items()]
    if not (series := [each for each in series if len(each.clock)]):
        raise UsageError(f"{path} holds no reading of memory.")
    runs = len(re.findall(rb"(?m)^CMDLINE ", data))
    return Imported(series, True, "mprof's MEM and CHLD lines, in MiB", one_process=runs < 2)


def with_plain_header(data: bytes) -> bytes:
    """psrecord's text header has spaces in its names, so it gets those of its CSV."""
    if not (header := PSRECORD_HEADER.match(data)):
        return data
    names = PSRECORD_NAMES.split()[: 8 if b"Read" in header[0] else 4]
    return " ".join(names).encode() + data[header.end() :]
