"""The traced pass: after the verdict, finds the lines that keep the memory or the handles."""

import dataclasses
import linecache
import os
import re
from typing import Any

from leakcheck.agent.places import without_strings
from leakcheck.experiment.session import Session
from leakcheck.model.findings import Leak
from leakcheck.model.records import Site
from leakcheck.model.units import KIB

SHOWN = 5
KINDS = "socket pipe anon_inode eventfd eventpoll inotify timerfd pidfd a native thread Thread"
STRETCH_SECONDS = 0.3
LONGEST_SECONDS = 1.5  # for each method; a rare leak uses it all
HOLDER_SECONDS = 1.0  # for the search from the globals
ENOUGH_BYTES, ENOUGH_HANDLES = 512 * KIB, 10  # of expected growth, to stand out
CACHE_JOBS = 1000
TURNOVER_SHARE = 1 / 12  # of the budget, at most
ONLY_THE_LEAK = 1.25  # times its rate
TRACING_SLOWDOWN = 50
LEAST_JOBS = 100  # for a leak on some jobs only; more than enough only makes the snapshot slow
MOSTLY_EXPLAINED = 0.5
SMALLEST_OBJECT = 16  # bytes; a line that keeps less for each job is not filling a cache
NEGLIGIBLE = 0.01  # of the largest site
# Tried in order until the leak is explained. memray does not see a malloc called through ctypes.
# The last of each steps into libraries, since the whole application may be one.
FOR_MEMORY = (
    ("tracemalloc", False),
    ("memray", False),
    ("net change", False),
    ("net change", True),
)
FOR_HANDLES = (("stepping", False), ("stepping", True))


def _run(session: Session, concurrency: int, enough: float, seconds: float) -> int:
    """Begins with few jobs, since tracing can make each fifty times slower."""
    jobs, end = 0, session.clock() + seconds
    most = session.work.throughput * STRETCH_SECONDS / TRACING_SLOWDOWN
    most = most if most > 1 else 1
    while not jobs or (jobs < enough and session.clock() < end):
        began = session.clock()
        done = session.probe(concurrency, STRETCH_SECONDS, min(most, max(LEAST_JOBS, enough)))
        jobs += done
        most = max(
            1, done * min(STRETCH_SECONDS, end - session.clock()) / (session.clock() - began)
        )
    return jobs


def _turn_over_caches(session: Session, concurrency: int, leak: Leak) -> None:
    """A full cache seems to grow until all of its entries are ones that were traced."""
    end = session.clock() + min(TURNOVER_SHARE * session.profile.budget, session.time_left() / 3)
    seconds, before = min(STRETCH_SECONDS, session.time_left() / 6), 0
    while True:
        jobs = _run(session, concurrency, CACHE_JOBS, seconds)
        now = sum(filter(None, session.target.ask("traced_bytes").values()))
        if now - before <= ONLY_THE_LEAK * leak.per_job * jobs or session.clock() >= end:
            return
        seconds, before = min(2 * seconds, LONGEST_SECONDS, end - session.clock()), now


def _public(opened: str, file: str) -> str:
    """A file's or thread's name may be made of data. What the source spells out is not."""
    source = "".join(linecache.getlines(file))
    if opened.startswith("/"):
        folder = os.path.dirname(opened)
        return opened if folder == "/dev" or os.path.basename(opened) in source else f"{folder}/…"
    return re.sub(r"\w+", lambda word: word[0] if word[0] in source + KINDS else "…", opened)


def _merged(answers: dict[int, Any], jobs: int, method: str) -> list[Site]:
    sites: dict[tuple[str, int], Site] = {}
    for found in (site for answer in answers.values() for site in answer or ()):
        place, per_job = (found["file"], found["line"]), found.pop("amount") / jobs
        found["opened"] = _public(found.get("opened", ""), place[0])
        known = sites.get(place) or Site(
            per_job=0,
            method=method,
            code=without_strings(linecache.getline(*place).strip()),
            **found,
        )
        sites[place] = dataclasses.replace(known, per_job=known.per_job + per_job)
    return list(sites.values())


def _trace(
    session: Session, concurrency: int, leak: Leak | None, method: str, into_libraries: bool = False
) -> list[Site]:
    target, gauge = session.target, leak.gauge if leak else "live"
    began = target.ask("start_tracing", method=method, gauge=gauge, into_libraries=into_libraries)
    if not any(began.values()):
        return []
    if method == "tracemalloc" and leak:
        _turn_over_caches(session, concurrency, leak)
        target.ask("mark_tracing")
    # Stepping compares one line with the next, which needs one job at a time.
    concurrency = concurrency if method in ("tracemalloc", "memray") else 1
    enough = ENOUGH_BYTES if not leak or leak.resource == "memory" else ENOUGH_HANDLES
    seconds = min(LONGEST_SECONDS, session.time_left() / 3)
    jobs = _run(session, concurrency, enough / leak.per_job if leak else CACHE_JOBS, seconds)
    sites = _merged(
        target.ask("finish_tracing", seconds=min(HOLDER_SECONDS, max(0.1, session.time_left()))),
        jobs,
        method,
    )
    if method == "net change" and leak:
        # A line that gains far more than the leak is allocating something that is freed later.
        rate = leak.per_job
        return [
            dataclasses.replace(s, per_job=min(s.per_job, rate * rate / s.per_job)) for s in sites
        ]
    return sites


def find_sites(session: Session, concurrency: int, leak: Leak | None) -> list[Site]:
    """For a leak, or with None for a cache. Nothing here is recorded as a sample."""
    if leak and (leak.gauge in ("processes", "page_heap") or leak.per_job <= 0):
        return []
    if not leak:
        session.cleared = []
    sites: list[Site] = []
    for method, into_libraries in FOR_HANDLES if leak and leak.resource != "memory" else FOR_MEMORY:
        found = sites + _trace(session, concurrency, leak, method, into_libraries)
        sites = list({(s.file, s.line): s for s in sorted(found, key=lambda s: s.per_job)}.values())
        explained = sum(site.per_job for site in sites)
        if not leak or explained >= MOSTLY_EXPLAINED * leak.per_job or session.time_left() <= 0:
            break
    if leak:  # a table that happens to double in the pass would claim more than all of it
        sites = [dataclasses.replace(s, per_job=min(s.per_job, leak.per_job)) for s in sites]
        elsewhere = sum(site.per_job for site in sites) < MOSTLY_EXPLAINED * leak.per_job
        if elsewhere and leak.gauge in ("uncounted", "rss", "virtual"):
            return []  # it is in a process without an agent, and these lines are bystanders
    else:
        sites = [site for site in sites if site.per_job >= SMALLEST_OBJECT]
    sites.sort(key=lambda site: -site.per_job)
    return [site for site in sites[:SHOWN] if site.per_job >= NEGLIGIBLE * sites[0].per_job]
