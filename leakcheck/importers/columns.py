"""What a column's name says, and which of a table's columns are still free."""

import re
from collections.abc import Collection, Iterable

from leakcheck.importers.cells import Cells
from leakcheck.importers.tables import key
from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.units import SIZE_SPELLINGS, TIME_SPELLINGS


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


CLOCK = _vocabulary("time timestamp datetime date ts t epoch elapsed ds at unixtime")
COUNTER = _vocabulary("sample iteration iter step cycle round n i index job jobs request requests")
DURATION = _vocabulary("cpu response gc pause user system wait")  # a time, but not the time
MEMORY = _vocabulary("rss vmrss mem memory ram heap resident pss uss real working footprint")
VIRTUAL = _vocabulary("virtual vms vsz vsize vmsize virt")
LOAD = _vocabulary("load users vus concurrency rps qps connections inflight throughput")
NAMES = _vocabulary(
    "pid process name pod host hostname instance container worker series service node metric"
    " label app id namespace server"
)
RESTARTS = _vocabulary("restart restarts")
# These rule a column out, whatever else it is called.
FREE = _vocabulary("free available avail")
OTHER = FREE | _vocabulary(
    "cpu percent perc pct % limit max read write sent received rx tx disk net network io"
    " count total fd fds threads nproc latency request requests errors gen peak"
)
VALUE = _vocabulary("value values val y usage")
METRIC_WORDS = OTHER | MEMORY | CLOCK | VALUE | {*SIZE_SPELLINGS, *TIME_SPELLINGS}
SHOWN = 8


def words_of(name: object) -> list[str]:
    """Without the labels that follow a metric's name. A pod's hash stays one word."""
    text = re.sub(r"[KMGT]iB|kB", lambda unit: f" {unit[0].lower()}", str(name).partition("{")[0])
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return re.findall(r"[a-z0-9]+|%", spaced.lower())


def says(name: object, vocabulary: Collection[str]) -> bool:
    return any(word in vocabulary for word in words_of(name))


def says_only(name: object, vocabulary: Collection[str]) -> bool:
    return bool(words := words_of(name)) and all(word in vocabulary for word in words)


def size_unit_in(name: object) -> str | None:
    """`pod-b` and `shop-gb` name no unit; `used_gb` and `RSS (B)` do."""
    text = str(name).partition("{")[0].lower()
    words = [
        w for w in words_of(name) if len(w) > 1 and (f"-{w}" not in text or says(name, MEMORY))
    ]
    words += re.findall(r"[(\[](\w+)[)\]]", text)
    return next((SIZE_SPELLINGS[word] for word in reversed(words) if word in SIZE_SPELLINGS), None)


def time_unit_in(name: object) -> str | None:
    return next((TIME_SPELLINGS[word] for word in words_of(name) if word in TIME_SPELLINGS), None)


def is_memory(name: object) -> bool:
    return not says(name, OTHER) and (says(name, MEMORY | VIRTUAL) or bool(size_unit_in(name)))


def is_process_id(name: object) -> bool:
    return says(name, {"pid"}) or words_of(name) == ["process", "id"]


def require_used(name: str) -> None:
    if says(name, FREE):
        raise UsageError(f"{name!r} is free memory, which a leak lowers. Give the used.")


def resident_first(names: Iterable[str]) -> list[str]:
    """Those that name memory. Address space counts only where there is nothing else."""
    found = [name for name in names if is_memory(name)]
    return [name for name in found if not says(name, VIRTUAL)] or found


def listed(names: Iterable[object]) -> str:
    names = [repr(str(name)[:60]) for name in names]
    return ", ".join(names[:SHOWN]) + f" and {len(names) - SHOWN:,} more" * (len(names) > SHOWN)


class Columns:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.titles = [str(name) for name in cells.frame.columns]
        self.free = [n for n in range(len(self.titles)) if cells.raw(n).notna().any()]

    def take(self, positions: Iterable[int]) -> list[int]:
        taken = list(positions)
        self.free = sorted(set(self.free) - set(taken))
        return taken

    def named(self, names: Iterable[str], option: str) -> list[int]:
        found = []
        for name in names:
            exact = [n for n, title in enumerate(self.titles) if title == name]
            if not (matches := exact or self._cells.names.get(key(name))):
                raise UsageError(
                    f"{option}: {self._cells.source} has no column {name!r}."
                    f"{suggest(name, self.titles)} It has {listed(self.titles)}."
                )
            found += matches
        return self.take(found)

    def saying(self, vocabulary: Collection[str], but: Collection[str] = ()) -> list[int]:
        return [
            n
            for n in self.free
            if says(self.titles[n], vocabulary) and not says(self.titles[n], but)
        ]

    def unclear(self, what: str, option: str, positions: Iterable[int] = ()) -> UsageError:
        among = listed(self.titles[n] for n in list(positions) or range(len(self.titles)))
        return UsageError(
            f"{self._cells.source}: cannot tell which column holds {what}, of {among}."
            f" Name it with {option}."
        )
