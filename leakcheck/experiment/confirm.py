"""The experiments that growth must survive before it is called a leak."""

import dataclasses

from leakcheck.agent.caches import RECENT
from leakcheck.analysis.retention import UNCOUNTED_JITTER
from leakcheck.experiment.session import Session
from leakcheck.experiment.soak import SHORTEST_STRETCH
from leakcheck.model.records import DeclaredCache, Phase, Reading

EXPIRY_SECONDS = 10.0  # a run that fills memory sooner still waits for entries this old to expire
EXPIRY_BUDGET_SHARE = 0.3
REAL_PART = 0.02  # of the growth; smaller caches change neither the verdict nor the rate
AGEING = 4.0  # old entries this much heavier than new ones are growing inside the cache


def survey(session: Session, concurrency: int) -> list[DeclaredCache]:
    """The declared caches that one more stretch makes grow."""
    growing: list[DeclaredCache] = []
    session.target.survey_caches()
    # The survey takes memory in the target, so it has to end before the reading.
    session.advance(
        Phase.SOAK,
        concurrency,
        SHORTEST_STRETCH,
        before_reading=lambda: growing.extend(session.target.growing_caches()),
    )
    return growing


def rest(session: Session, concurrency: int) -> None:
    """A backlog drains in a long quiet, and expired entries go with the few jobs that end it."""
    quiet = session.settler.rest_seconds
    young = min(EXPIRY_SECONDS, EXPIRY_BUDGET_SHARE * session.profile.budget) - session.clock()
    session.target.pump.pause(max(0, min(max(quiet, young), session.time_left())))
    jobs = min(concurrency, session.allowance.jobs())
    session.advance(Phase.SOAK, concurrency, SHORTEST_STRETCH, jobs=jobs, rest=quiet / 8)


def freed(before: Reading, after: Reading) -> int:
    outside = before.uncounted - after.uncounted
    return max(0, before.live - after.live) + (outside if outside > UNCOUNTED_JITTER else 0)


def _empty_and_weigh(session: Session, caches: list[DeclaredCache]) -> list[DeclaredCache]:
    before, weighed = session.allowance.latest, []
    for cache in caches:
        entries = session.target.clear_cache(cache.name, spare_hot=True) or cache.entries
        with_hot = session.settler.collect_and_read()
        session.target.clear_cache(cache.name)
        after = session.settler.collect_and_read()
        weighed.append(
            dataclasses.replace(
                cache,
                entries=entries,
                bytes=freed(before, after),
                fds=max(0, before.fds - after.fds),
                hot_bytes=freed(with_hot, after),
            )
        )
        before = after
    return weighed


def weigh(session: Session, growing: list[DeclaredCache]) -> list[DeclaredCache]:
    """Empties the caches, and gives those that hold a real part of the growth."""
    growth = max(0, session.allowance.latest.held - session.allowance.baseline.held)
    weighed = _empty_and_weigh(session, growing)
    real = any(cache.fds for cache in weighed) or sum(c.bytes for c in weighed) > REAL_PART * growth
    return weighed if real else []


def entries_grow(session: Session, concurrency: int, weighed: list[DeclaredCache]) -> bool:
    """A bound on the number of entries is no bound where they, or a hot one, keep growing."""
    session.probe(concurrency, SHORTEST_STRETCH)
    fresh = _empty_and_weigh(session, weighed)
    as_new = hot_as_new = 0.0
    for old, new in zip(weighed, fresh, strict=True):
        as_new += new.bytes * old.entries / new.entries
        # The hot entries were made anew too, so they weigh no more than all the new ones.
        hot_as_new += new.bytes * max(1, RECENT / new.entries)
    aged = (
        sum(old.bytes for old in weighed) - AGEING * as_new,
        sum(old.hot_bytes for old in weighed) - AGEING * hot_as_new,
    )
    return max(aged) > UNCOUNTED_JITTER
