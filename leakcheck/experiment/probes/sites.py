"""The traced pass: after the verdict, finds the lines that keep the memory or the handles."""

import linecache
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from leakcheck.agent.places import without_strings
from leakcheck.experiment.recorder import Recorder
from leakcheck.model.evidence import Owner, Site
from leakcheck.model.findings import Leak, Memory
from leakcheck.model.units import KIB
from leakcheck.runtimes.runtime import Counts, Runtime, Tracing

SHOWN = 5
LONGEST_SECONDS = 1.5  # for each method; a rare leak uses it all
ENOUGH_BYTES, ENOUGH_EVENTS = 128 * KIB, 12  # of expected growth, to stand out
MOSTLY_EXPLAINED = 0.5
NEGLIGIBLE = 0.01  # of the rate
# Words in a handle's name that come from the system, and not from data.
KINDS = "socket pipe anon_inode eventfd eventpoll inotify timerfd pidfd a native thread Thread"


def _public(opened: str, file: str) -> str:
    """A file's or thread's name may be made of data. What the source spells out is not."""
    source = "".join(linecache.getlines(file))
    if opened.startswith("/"):
        folder = os.path.dirname(opened)
        return opened if folder == "/dev" or os.path.basename(opened) in source else f"{folder}/…"
    return re.sub(r"\w+", lambda word: word[0] if word[0] in source + KINDS else "…", opened)


def _merged(found: Sequence[Site], exposure: float) -> list[Site]:
    sites: dict[tuple[str, int, str], Site] = {}
    for site in found:
        key = site.file, site.line, "".join(site.chain[:1])
        code = without_strings(site.code or linecache.getline(site.file, site.line).strip())
        known = sites.get(key) or replace(
            site, per_job=0, code=code, opened=_public(site.opened, site.file)
        )
        sites[key] = replace(known, per_job=known.per_job + site.per_job / exposure)
    return list(sites.values())


def _by_holder(sites: list[Site], owners: Sequence[Owner]) -> list[Site]:
    """Each holder's bytes are shared among the lines that add its entries."""
    shared = []
    for owner in owners:
        held = owner.latest
        own = [site for site in sites if site.chain[:1] == [held.path]]
        entries = sum(site.per_job for site in own)
        chain = [held.path, held.type, *held.chain]
        shared += [
            replace(
                site,
                per_job=owner.pace * site.per_job / entries,
                chain=chain,
                types=list(held.chain),
            )
            for site in own
        ]
    return shared


def _trace(
    recorder: Recorder, concurrency: int, ways: dict[Runtime, Tracing], enough: float
) -> list[Site]:
    if not (started := [runtime for runtime, way in ways.items() if runtime.start_tracing(way)]):
        return []
    tracing = ways[started[0]]
    concurrency = 1 if tracing.one_at_a_time else concurrency
    seconds = min(LONGEST_SECONDS, recorder.time_left() / 3)
    try:
        if tracing.warms_up:
            recorder.expose(concurrency, enough, seconds / 3)
            for runtime in started:
                runtime.mark_tracing()
        exposure = recorder.expose(concurrency, enough, seconds) if tracing.needs_load else 1
    finally:
        found = [site for runtime in started for site in runtime.finish_tracing()]
    return _merged(found, exposure)


def _within(sites: list[Site], rate: float) -> list[Site]:
    """A table that happens to double in the pass would claim more than all of the growth."""
    over = max(1, sum(site.per_job for site in sites) / rate)
    return [replace(site, per_job=site.per_job / over) for site in sites]


def _enough(tracing: Tracing, owners: Sequence[Owner], rate: float, in_bytes: bool) -> float:
    """The jobs, or seconds, over which the growth stands out."""
    if tracing.counts == Counts.CALLS:
        return ENOUGH_EVENTS
    if tracing.counts == Counts.ENTRIES:
        return ENOUGH_EVENTS / min(o.entries_per_job or o.entries_per_second or 1 for o in owners)
    return max(ENOUGH_EVENTS, ENOUGH_BYTES / rate) if in_bytes else ENOUGH_EVENTS / rate


def _weighed(tracing: Tracing, found: list[Site], owners: list[Owner], rate: float) -> list[Site]:
    """In the leak's own unit."""
    if tracing.counts == Counts.ENTRIES:
        return _by_holder(found, owners)
    if tracing.counts == Counts.CALLS:
        lost = sum(owner.pace for owner in owners if owner.latest.lost)
        return [replace(site, per_job=lost) for site in found[:1]]
    if tracing.counts == Counts.SHARES:
        whole = sum(site.per_job for site in found)
        return [replace(site, per_job=rate * site.per_job / whole) for site in found]
    if tracing.counts == Counts.NET:
        # A line that gains far more than the leak is allocating something that is freed later.
        return [replace(s, per_job=min(s.per_job, rate * rate / s.per_job)) for s in found]
    return found


def what_grows(memory: Memory) -> tuple[Leak | None, Sequence[Owner]] | None:
    """A known leak is traced too, since its line is a part of its fingerprint."""
    if leak := memory.leak or memory.tolerated:
        return leak, leak.owners
    return (None, memory.cache.owners) if memory.cache else None


def find_sites(
    recorder: Recorder, concurrency: int, leak: Leak | None, growing: Sequence[Owner]
) -> None:
    """With no leak, only the lines that add to those holders. It records no sample."""
    owners = [owner for owner in growing if owner.pace > 0]
    rate = leak.pace if leak else sum(owner.pace for owner in owners)
    gauge, in_bytes = (leak.gauge, leak.resource == "memory") if leak else ("live", True)
    ways: dict[tuple[str, bool], dict[Runtime, Tracing]] = {}
    holders = [owner.latest for owner in owners]
    offers = {runtime: runtime.tracings(gauge, holders) for runtime in recorder.target.runtimes}
    # A process that has the holders offers more ways than its master does, and better ones.
    for runtime in sorted(offers, key=lambda each: -len(offers[each])) if rate > 0 else ():
        for tracing in offers[runtime]:
            if leak or tracing.counts == Counts.ENTRIES:
                ways.setdefault((tracing.method, tracing.into_libraries), {})[runtime] = tracing
    sites: list[Site] = []
    for able in ways.values():
        left, tracing = rate - sum(site.per_job for site in sites), next(iter(able.values()))
        if left < MOSTLY_EXPLAINED * rate or recorder.time_left() <= 0:
            break
        found = _trace(recorder, concurrency, able, _enough(tracing, owners, rate, in_bytes))
        known = Counter[tuple[str, int]]()
        for site in sites:
            known.update({(site.file, site.line): site.per_job})
        unnamed = [o for o in owners if all(s.chain[:1] != [o.latest.path] for s in sites)]
        # A line that is known already may turn out to keep more than its holder has.
        more = (
            replace(site, per_job=site.per_job - known[site.file, site.line])
            for site in _weighed(tracing, found, unnamed, rate)
        )
        sites += _within([site for site in more if site.per_job > 0], left)
    # A line that adds to several holders is shown once, with the largest.
    lines: dict[tuple[str, int], Site] = {}
    for site in sorted(sites, key=lambda site: -site.per_job):
        first = lines.get((site.file, site.line), replace(site, per_job=0))
        lines[site.file, site.line] = replace(first, per_job=first.per_job + site.per_job)
    largest = sorted(lines.values(), key=lambda site: -site.per_job)[:SHOWN]
    if largest:
        recorder.writer.update(sites=tuple(s for s in largest if s.per_job >= NEGLIGIBLE * rate))
