"""Two experiments that growth must survive before it is called a leak."""

import dataclasses

from leakcheck.analysis.retention import UNCOUNTED_JITTER
from leakcheck.experiment.session import Session
from leakcheck.experiment.soak import SHORTEST_STRETCH
from leakcheck.model.records import DeclaredCache, Phase, Reading

EXPIRY_SECONDS = 10.0  # a run that fills memory sooner still waits for entries this old to expire
EXPIRY_BUDGET_SHARE = 0.3
REAL_PART = 0.02  # of the growth; smaller caches change neither the verdict nor the rate


def rest(session: Session, concurrency: int) -> list[DeclaredCache]:
    """A backlog drains in a long quiet, and expired entries go with the jobs in the middle of it.

    Gives the declared caches that those jobs grew.
    """
    target, quiet = session.target, session.settler.rest_seconds
    growing: list[DeclaredCache] = []
    young = min(EXPIRY_SECONDS, EXPIRY_BUDGET_SHARE * session.profile.budget) - session.clock()
    target.pump.pause(max(0, min(young, session.time_left() - quiet)))
    target.survey_caches()
    # The survey takes memory in the target, so it has to end before the reading.
    session.advance(
        Phase.SOAK,
        concurrency,
        SHORTEST_STRETCH,
        rest=quiet,
        before_reading=lambda: growing.extend(target.growing_caches()),
    )
    return growing


def _freed(before: Reading, after: Reading) -> int:
    outside = before.uncounted - after.uncounted
    return max(0, before.live - after.live) + (outside if outside > UNCOUNTED_JITTER else 0)


def empty_declared_caches(session: Session, growing: list[DeclaredCache]) -> int:
    """Empties and weighs them, and gives the growth that is left.

    Where they explain a real part of the growth, they are kept empty from then on.
    """
    target, weighed = session.target, []
    before = session.allowance.latest
    growth = max(0, before.held - session.allowance.baseline.held)
    for cache in growing:
        target.clear_cache(cache.name)
        after = session.settler.collect_and_read()
        fds = max(0, before.fds - after.fds)
        weighed.append(dataclasses.replace(cache, bytes=_freed(before, after), fds=fds))
        before = after
    if any(cache.fds for cache in weighed) or sum(c.bytes for c in weighed) > REAL_PART * growth:
        session.recorder.manifest.caches = weighed
        session.cleared = [cache.name for cache in weighed]
    return _freed(before, session.allowance.baseline)
