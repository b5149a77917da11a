"""The traced pass: after the verdict, finds the lines that keep the memory or the handles."""

import linecache
import os
import re
from collections.abc import Sequence
from dataclasses import replace

from leakcheck.agent.places import without_strings
from leakcheck.experiment.recorder import Recorder
from leakcheck.model.evidence import Owner, Site
from leakcheck.model.findings import Memory
from leakcheck.model.units import KIB
from leakcheck.runtimes.runtime import Runtime, Tracing

SHOWN = 5
LONGEST_SECONDS = 1.5  # for each method; a rare leak uses it all
ENOUGH_BYTES, ENOUGH_EVENTS = 128 * KIB, 12  # of expected growth, to stand out
MOSTLY_EXPLAINED = 0.5
NEGLIGIBLE = 0.01  # of the largest site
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
    recorder: Recorder,
    concurrency: int,
    runtimes: list[Runtime],
    tracings: list[Tracing],
    enough: float,
) -> list[Site]:
    started = [r for r, each in zip(runtimes, tracings, strict=True) if r.start_tracing(each)]
    if not started:
        return []
    concurrency = 1 if tracings[0].one_at_a_time else concurrency
    seconds = min(LONGEST_SECONDS, recorder.time_left() / 3)
    try:
        if tracings[0].warms_up:
            recorder.expose(concurrency, enough, seconds / 3)
            for runtime in started:
                runtime.mark_tracing()
        exposure = recorder.expose(concurrency, enough, seconds)
    finally:
        found = [site for runtime in started for site in runtime.finish_tracing()]
    return _merged(found, exposure)


def _within(sites: list[Site], rate: float) -> list[Site]:
    """A table that happens to double in the pass would claim more than all of the growth."""
    over = max(1, sum(site.per_job for site in sites) / rate)
    return [replace(site, per_job=site.per_job / over) for site in sites]


def find_sites(recorder: Recorder, concurrency: int, memory: Memory) -> None:
    """For a leak, or for a cache that is still filling. Nothing here is recorded as a sample."""
    leak = memory.leak
    owners = [
        o
        for o in (leak.owners if leak else memory.cache.owners if memory.cache else ())
        if o.pace > 0
    ]
    rate = leak.pace if leak else sum(owner.pace for owner in owners)
    gauge, holdings = leak.gauge if leak else "live", [owner.latest for owner in owners]
    ways = (
        {r: r.tracings(gauge, holdings) for r in list(recorder.target.runtimes)} if rate > 0 else {}
    )
    sites: list[Site] = []
    for method in dict.fromkeys(
        (t.method, dict(t.options).get("into_libraries")) for each in ways.values() for t in each
    ):
        able = {
            r: t
            for r, each in ways.items()
            for t in each
            if (t.method, dict(t.options).get("into_libraries")) == method
        }
        by_entries, in_bytes = method[0] == "entries", not leak or leak.resource == "memory"
        if not (leak or by_entries):
            break
        slowest = min((o.entries_per_job or o.entries_per_second or 1 for o in owners), default=1)
        enough = (
            ENOUGH_EVENTS / (slowest if by_entries else rate)
            if by_entries or not in_bytes
            else max(ENOUGH_EVENTS, ENOUGH_BYTES / rate)
        )
        found = _trace(
            recorder,
            concurrency,
            list(able),
            list(able.values()),
            ENOUGH_EVENTS if method[0] == "references" else enough,
        )
        if by_entries:
            found = _by_holder(
                found, [o for o in owners if all(s.chain[:1] != [o.latest.path] for s in sites)]
            )
        elif method[0] == "references":
            lost = sum(owner.pace for owner in owners if owner.latest.lost)
            found = [replace(site, per_job=lost) for site in found[:1]]
        elif method[0] == "net change":
            # A line that gains far more than the leak is allocating something that is freed later.
            found = [replace(s, per_job=min(s.per_job, rate * rate / s.per_job)) for s in found]
        left = rate - sum(site.per_job for site in sites)
        known = {(site.file, site.line) for site in sites}
        sites += _within([site for site in found if (site.file, site.line) not in known], left)
        if (
            sum(site.per_job for site in sites) >= MOSTLY_EXPLAINED * rate
            or recorder.time_left() <= 0
        ):
            break
    sites.sort(key=lambda site: -site.per_job)
    shown = (site for site in sites[:SHOWN] if site.per_job >= NEGLIGIBLE * rate)
    recorder.writer.update(sites=tuple(shown))
