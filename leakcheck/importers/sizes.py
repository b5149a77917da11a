"""A column of memory in bytes, whatever its unit."""

import functools
from collections import Counter

import numpy as np

from leakcheck.importers import columns as naming
from leakcheck.importers.cells import Cells
from leakcheck.importers.imported import must_be_bytes, rounding, unit_of
from leakcheck.importers.selection import is_share
from leakcheck.model.errors import UsageError
from leakcheck.model.readings import Floats
from leakcheck.model.units import GIB, PERCENT, SHARES, SIZES
from leakcheck.profile.schema import SeriesOptions

LARGEST = 1e16
IN_CELLS = "the cells' units"


class Sizes:
    def __init__(self, cells: Cells, memory: list[int], options: SeriesOptions) -> None:
        self._cells, self._memory, self._options = cells, memory, options
        self.units: Counter[str] = Counter()
        self._settled = functools.cache(self._some_column_is_bytes)

    @property
    def in_percent(self) -> bool:
        shares = self.units.keys() & SHARES.keys()
        if shares and self.units.keys() - shares and not self._options.total:
            raise UsageError(f"{self._cells.source} has both shares and sizes: give --total.")
        return bool(shares) and not self._options.total

    def _some_column_is_bytes(self) -> bool:
        return any(must_be_bytes(np.asarray(self._cells.as_numbers(n))) for n in self._memory)

    def numbers(self, column: int) -> Floats:
        """In the column's own unit, or in bytes where each cell has one."""
        cells = self._cells
        if cells.has_units(column):
            return np.asarray(cells.sizes(column))
        return np.asarray(cells.all_read(cells.percents(column), column, "is not a number"))

    def unit(self, column: int, values: Floats, metric: str = "") -> str:
        """`metric` is a series' own name, where the rows name their metrics."""
        cells, given = self._cells, self._options.unit
        title = str(cells.frame.columns[column])
        if cells.has_units(column):
            return IN_CELLS
        if given or cells.has_percents(column):
            return "%" if cells.has_percents(column) else given or ""
        if is_share(cells, column):
            if np.nanmax(values, initial=0) <= 1 and not naming.says(title, {"%", "ratio"}):
                raise UsageError(
                    f"{cells.source}: {title!r} never exceeds 1. Give --unit % or --unit ratio."
                )
            return "ratio" if naming.says(title, {"ratio"}) else "%"
        # A dashboard's columns share their unit, so a large pod settles a small one's.
        shared = "B" if not naming.is_memory(title) and self._settled() else None
        stated = naming.size_unit_in(title) or naming.size_unit_in(metric)
        return unit_of(values, title, stated or shared, cells.source)

    def in_bytes(self, values: Floats, unit: str) -> tuple[Floats, float]:
        """Also gives the step to which they were rounded."""
        self.units[unit] += 1
        if unit in SHARES:
            total = self._options.total
            scale = SHARES[unit] * (total / 100 / PERCENT if total else 1)
            return values * scale, rounding(values, 1 if unit == "%" else 0.01) * scale
        sizes = values * SIZES.get(unit, 1)
        coarse = (GIB, SIZES["GB"]) if unit in (IN_CELLS, "B") else (SIZES[unit],)
        return sizes, max(rounding(sizes, each) for each in coarse)
