"""Chooses the columns of memory, of the series' names and of the load, or asks for them."""

import numpy as np
import pandas as pd

from leakcheck.importers import columns as naming
from leakcheck.importers.cells import Cells
from leakcheck.importers.clock import Axis
from leakcheck.importers.columns import Columns
from leakcheck.importers.imported import must_be_bytes
from leakcheck.model.units import MIB
from leakcheck.profile.schema import SeriesOptions

REPEATS = 0.25  # of the rows; more that share their time with another are several series
APART = 3  # times the usual change, between points that are of different processes
LEAST_POINTS = 5  # pairs of them, in a series that only its values tell from another
SAMPLE = 200_000  # rows, to tell that from
NOT_A_SIZE = naming.OTHER | naming.CLOCK
IN_AND_OUT = r"\S+\s?[kMGT]?B / \S+\s?[kMGT]?(?<!i)B"  # docker's traffic; its memory is in MiB
IDS = (["id"], ["pid"])
QUANTITY, WHOLE = r"[+-]?[\d.,\s]+(?:[eE][+-]?\d+)?\s?(?:%|[kKMGT]?i?B?)(?: / .*)?", r"\d+(?:\.0)?"


def _named_after_pods(cells: Cells, columns: Columns, beside_metrics: bool) -> list[int]:
    """A dashboard names its columns after pods or hosts, so there only the values tell."""
    found, small = [], []
    for n in columns.free:
        title = columns.titles[n]
        # `cache` alone may be a pod, `limit` is not, and beside `rss` both are metrics.
        worded = not naming.says(title, naming.MEMORY | naming.CAPACITY | naming.CLOCK)
        may_be_a_pod = worded and not beside_metrics and len(naming.words_of(title)) == 1
        if naming.is_metric(title) and not may_be_a_pod:
            continue
        if beside_metrics and not naming.is_pod(title) and naming.says(title, NOT_A_SIZE):
            if cells.has_units(n):  # `Net Proxy` may be a pod, and `Disk Root` is not
                raise columns.unclear("the memory", "--memory")
            continue
        if cells.raw(n).dropna().head(20).astype(str).str.fullmatch(IN_AND_OUT).any():
            continue
        if cells.has_units(n) or must_be_bytes(np.asarray(numbers := cells.as_numbers(n))):
            found.append(n)
        elif numbers.max() >= MIB and not naming.says_only(title, naming.NAMES):
            small.append(n)
    if all(naming.is_metric(columns.titles[n]) for n in found):  # as `free` prints them
        return [n for n in found if not naming.is_other(columns.titles[n])]
    return found if beside_metrics else found + small


def _without_constant_totals(cells: Cells, columns: Columns, found: list[int]) -> list[int]:
    """A total that never changes is the machine's, and one that does is a sum."""
    totals = [n for n in found if naming.says(columns.titles[n], {"total"})]
    return [n for n in found if n not in totals or cells.distinct_up_to_two(n) > 1] or found


def _last_resort(cells: Cells, columns: Columns, options: SeriesOptions) -> list[int]:
    titles, free = columns.titles, columns.free
    if shares := [n for n in free if naming.is_share_of_memory(titles[n]) and is_share(cells, n)]:
        return shares
    if values := columns.saying(naming.VALUE, but=naming.OTHER):
        return values
    known = naming.METRIC_WORDS | naming.LOAD
    rest = [n for n in free if not naming.says_only(titles[n], known)]
    rest = [n for n in rest if cells.percents(n).notna().any()]
    all_pods = rest and all(naming.is_pod(titles[n]) for n in rest)
    if not (rest and options.unit) and (len(rest) != 1 and not all_pods):
        raise columns.unclear("the memory in use", "--memory, and its unit with --unit", rest)
    return rest


def is_share(cells: Cells, column: int) -> bool:
    title = cells.frame.columns[column]
    return cells.has_percents(column) or (
        naming.says(title, naming.SHARE) and not naming.is_pod(title)
    )


def memory_columns(cells: Cells, columns: Columns, options: SeriesOptions) -> list[int]:
    for name in options.memory:
        naming.require_used(name)
    if options.memory:
        return columns.named(options.memory, "--memory")
    names = set(naming.in_use_first(columns.titles[n] for n in columns.free))
    named = [n for n in columns.free if columns.titles[n] in names and not cells.has_percents(n)]
    pods = _named_after_pods(cells, columns, bool(named))
    unsure = [n for n in pods if not (cells.has_units(n) or naming.is_pod(columns.titles[n]))]
    if 0 < len(unsure) <= len(named):
        raise columns.unclear("the memory", "--memory", named + pods)
    found = _without_constant_totals(cells, columns, sorted(named + pods))
    if all(cells.distinct_up_to_two(n) == 1 for n in found):  # which may all be the machine's
        found += [n for n in columns.saying({"used"}, but=naming.OTHER) if n not in found]
    return columns.take(found or _last_resort(cells, columns, options))


def _is_a_quantity(cells: Cells, column: int) -> bool:
    """Only an id is a number that names something."""
    title = cells.frame.columns[column]
    is_an_id = naming.says_only(title, naming.NAMES) or naming.words_of(title)[-1:] in IDS
    head = cells.raw(column).dropna().head(100).astype(str).str.strip()
    return bool(
        head.str.fullmatch(QUANTITY).all() and not (is_an_id and head.str.fullmatch(WHOLE).all())
    )


def _times_repeat(axis: Axis, labels: list[pd.Series[str]]) -> bool:
    if not labels and (np.diff(axis.values) > 0).all():
        return False
    keys = pd.DataFrame(dict(enumerate([axis.values, *labels]))).head(SAMPLE)
    return bool(keys.duplicated().mean() > REPEATS)


def _interleaved(cells: Cells, axis: Axis, memory: int, labels: list[int]) -> list[int]:
    """Those under which memory moves far less than it does from one row to the next."""
    if not labels:
        return []
    values = cells.sizes(memory) if cells.has_units(memory) else cells.percents(memory)
    values = values[axis.values.sort_values().index[:SAMPLE]]
    within = {n: values.groupby(cells.words(n), observed=True).diff().abs() for n in labels}
    between = values.diff().abs().quantile(REPEATS)
    return [n for n in labels if APART * within[n].mean() < between]


def name_columns(
    cells: Cells, columns: Columns, axis: Axis, memory: int, options: SeriesOptions
) -> list[int]:
    if options.by:
        return columns.named(options.by, "--by")
    # A value that is new on most rows names the row, and not a series.
    most = max(1, min(len(cells.frame), SAMPLE) / 2)
    usable = [n for n in columns.free if cells.raw(n).head(SAMPLE).nunique() <= most]
    named = columns.saying(naming.NAMES, but=naming.OTHER | naming.MEMORY)
    found = [n for n in named if n in usable and not _is_a_quantity(cells, n)]
    if _times_repeat(axis, labels := [cells.words(n) for n in found]):
        others = (n for n in usable if n not in found)
        splitting = [n for n in others if not _times_repeat(axis, [*labels, cells.words(n)])]
        worded = [n for n in splitting if not _is_a_quantity(cells, n)]
        if splitting and len(worded) != 1:
            raise columns.unclear("the series' names", "--by", splitting)
        found += worded
    elif not found:  # each series may have times of its own
        few = [n for n in usable if cells.raw(n).head(SAMPLE).nunique() <= most / LEAST_POINTS]
        other = columns.saying(naming.LOAD | naming.OTHER)
        found = _interleaved(cells, axis, memory, sorted({*few} - {*other}))
        if len(found) > 1 or any(_is_a_quantity(cells, n) for n in found):
            raise columns.unclear("the series' names", "--by", found)
    return columns.take(found)


def load_column(columns: Columns, options: SeriesOptions) -> list[int]:
    if options.load_column:
        return columns.named([options.load_column], "--load-column")
    return columns.take(columns.saying(naming.LOAD, but={"cpu", "avg", "average", "time"})[:1])


def limit_column(cells: Cells, columns: Columns) -> list[int]:
    limits = columns.saying({"limit", "limits"}, but={"cpu"})
    sized = [n for n in limits if cells.has_units(n) or naming.size_unit_in(columns.titles[n])]
    return columns.take(sized[:1])
