"""Two experiments that growth must survive before it is called a leak."""

import dataclasses

from leakcheck.analysis.retention import UNCOUNTED_JITTER
from leakcheck.experiment.session import Session
from leakcheck.experiment.settle import REST_SECONDS
from leakcheck.experiment.soak import SHORTEST_STRETCH
from leakcheck.model.records import Phase, Reading

EXPIRY_SECONDS = 10.0  # a run that fills memory sooner still waits for entries this old to expire
EXPIRY_BUDGET_SHARE = 0.3
REAL_PART = 0.02  # of the growth; smaller caches change neither the verdict nor the rate


def rest(session: Session, concurrency: int) -> None:
    """A backlog drains in a long quiet, and expired entries go with the job that follows it."""
    budget = session.profile.budget
    young = min(EXPIRY_SECONDS, EXPIRY_BUDGET_SHARE * budget) - session.clock()
    session.target.pump.pause(max(0, min(young, session.time_left() - REST_SECONDS)))
    quiet = min(REST_SECONDS, EXPIRY_BUDGET_SHARE * budget / 2)
    session.advance(
        Phase.SOAK, concurrency, SHORTEST_STRETCH, jobs=session.allowance.jobs(), rest=quiet
    )


def _freed(before: Reading, after: Reading) -> int:
    outside = before.uncounted - after.uncounted
    return max(0, before.live - after.live) + (outside if outside > UNCOUNTED_JITTER else 0)


def empty_declared_caches(session: Session) -> int:
    """Empties and weighs those that grew since the survey, and gives the growth that is left.

    Where they explain a real part of the growth, they are kept empty from then on.
    """
    target, weighed = session.target, []
    before = session.allowance.latest
    growth = max(0, before.held - session.allowance.baseline.held)
    for cache in target.growing_caches():
        target.clear_cache(cache.name)
        after = session.settler.collect_and_read()
        fds = max(0, before.fds - after.fds)
        weighed.append(dataclasses.replace(cache, bytes=_freed(before, after), fds=fds))
        before = after
    if any(cache.fds for cache in weighed) or sum(c.bytes for c in weighed) > REAL_PART * growth:
        session.recorder.manifest.caches = weighed
        session.cleared = [cache.name for cache in weighed]
    return _freed(before, session.allowance.baseline)
