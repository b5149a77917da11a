"""What a column's name says, and which of a table's columns are still free."""

import re
from collections.abc import Collection, Iterable

from leakcheck.importers.cells import Cells
from leakcheck.importers.table import key
from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.text import printable
from leakcheck.model.units import SIZE_SPELLINGS, TIME_SPELLINGS


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


CLOCK = _vocabulary("time timestamp datetime date ts t epoch elapsed ds at unixtime uptime")
COUNTER = _vocabulary(
    "sample iteration iter step cycle round n i index job jobs request requests batch run loop"
)
DURATION = _vocabulary("cpu response gc pause user system wait duration took")  # not the time
# Whatever else a name says, these words say that it is a program's own memory.
OWN = _vocabulary("rss vmrss heap resident pss uss working footprint private priv anon")
MEMORY = OWN | _vocabulary("mem memory ram real")
VIRTUAL = _vocabulary("virtual vms vsz vsize vmsize virt")
LOAD = _vocabulary("load users vus concurrency rps qps connections inflight throughput")
NAMES = _vocabulary(
    "pid process name pod host hostname instance container worker series service node metric"
    " label app id namespace server"
)
RESTARTS = _vocabulary("restart restarts")
FREE = _vocabulary("free available avail")
CAPACITY = FREE | _vocabulary("limit limits quota capacity requested requests request")
SHARE = _vocabulary("percent percentage perc pct % util utilization utilisation ratio")
TRAFFIC = _vocabulary(
    "read reads write writes written sent received recv rx tx receive transmit disk block net"
    " network io i o traffic inbound outbound ingress egress upload uploaded download downloaded"
    " transferred processed response payload storage freed"
)
PAGE_CACHE = _vocabulary("cache cached buff buffers buffer page file inactive reclaimable")
COUNTS = _vocabulary("cpu count fd fds threads nproc latency errors gen objects faults")
OTHER = CAPACITY | SHARE | TRAFFIC | PAGE_CACHE | COUNTS
CEILING = _vocabulary("max peak hwm committed reserved")  # above the memory in use, or its record
VALUE = _vocabulary("value values val y usage used")
METRIC_WORDS = OTHER | CEILING | MEMORY | VIRTUAL | CLOCK | VALUE
METRIC_WORDS |= {"total", "in", "out", "of", "swap", *SIZE_SPELLINGS, *TIME_SPELLINGS}
HOST_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)+", re.IGNORECASE)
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


def is_pod(name: object) -> bool:
    """`redis-mem-0` and `net-proxy` are names, whatever their words; `mem-free` is a metric."""
    return bool(HOST_NAME.fullmatch(str(name))) and not says_only(name, METRIC_WORDS)


def is_metric(name: object) -> bool:
    """Whether it says what is measured, and not only of whom."""
    described = says(name, MEMORY | VIRTUAL | SHARE) or bool(size_unit_in(name))
    return not is_pod(name) and (described or says_only(name, METRIC_WORDS))


def _what_it_measures(name: object) -> list[str]:
    """A dashboard may put a pod's name beside the metric's."""
    parts = re.split(r"[\s/.:]+", str(name).partition("{")[0])
    return [word for part in parts if not is_pod(part) for word in words_of(part)]


def is_other(name: object) -> bool:
    """Traffic, limits, free memory and the page cache are not the program's memory."""
    words = _what_it_measures(name)
    flows = not MEMORY.intersection(words) and {"in", "out"}.intersection(words[-1:] + words[:1])
    ruled_out = CAPACITY | SHARE | {"count", "objects"} if OWN.intersection(words) else OTHER
    return is_metric(name) and bool(flows or ruled_out.intersection(words))


def is_memory(name: object) -> bool:
    described = says(name, MEMORY | VIRTUAL) or bool(size_unit_in(name))
    return described and is_metric(name) and not is_other(name)


def is_share_of_memory(name: object) -> bool:
    return says(name, MEMORY | {"memperc"}) and not says(name, FREE | PAGE_CACHE | {"cpu"})


def is_process_id(name: object) -> bool:
    return says(name, {"pid"}) or words_of(name) == ["process", "id"]


def require_used(name: str) -> None:
    if FREE.intersection(_what_it_measures(name)):
        raise UsageError(f"{name!r} is free memory, which a leak lowers. Give the used.")


def in_use_first(names: Iterable[str]) -> list[str]:
    """Those that name memory. Address space and ceilings count only where there is no other."""
    found = [name for name in names if is_memory(name)]
    above = (n for n in found if says(n, VIRTUAL | CEILING) or {"heap", "total"} <= {*words_of(n)})
    ceilings = set(above)
    return [name for name in found if name not in ceilings] or found


def listed(names: Iterable[object]) -> str:
    names = [f"'{printable(str(name)[:60])}'" for name in names]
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
            if says(title := self.titles[n], vocabulary) and not (says(title, but) or is_pod(title))
        ]

    def unclear(self, what: str, option: str, positions: Iterable[int] = ()) -> UsageError:
        among = listed(self.titles[n] for n in list(positions) or range(len(self.titles)))
        return UsageError(
            f"{self._cells.source}: cannot tell which column holds {what}, of {among}."
            f" Name it with {option}."
        )
