"""After a leak in a mix of requests: sends each alone, to name the one that leaks."""

from leakcheck.analysis.runs import look
from leakcheck.experiment.probes.heap import take_census
from leakcheck.experiment.session import Session
from leakcheck.model.findings import Leak
from leakcheck.recording import Run
from leakcheck.runtimes.runtime import CENSUS

ROUNDS = 2
STRETCH_SECONDS = 0.25


def _owned_gain(session: Session, paths: set[str]) -> float:
    """A census that is not kept."""
    kept = session.writer.manifest.censuses
    take_census(session)
    latest = session.writer.manifest.censuses[len(kept) :]
    session.writer.update(censuses=kept)
    return sum(h.gained for census in latest for h in census.holdings if h.path in paths)


def weigh_routes(session: Session, concurrency: int, leak: Leak, run: Run) -> None:
    """Beside a cache, only what the leak's own holders gain is put down to a route."""
    driver, gauge = session.driver, "rss" if leak.gauge == "unused" else leak.gauge
    paths = {owner.latest.path for owner in leak.owners if not owner.latest.lost}
    beside_a_cache = any(owner.nature.is_explained for owner in look(run, None).owners)
    by_holder = paths and beside_a_cache and CENSUS in run.manifest.probes
    gains = {name: [0.0, 0] for name in driver.routes}
    seconds = min(STRETCH_SECONDS, session.time_left() / (3 * ROUNDS * len(driver.routes)))
    try:
        if by_holder:
            _owned_gain(session, paths)
        for turn in range(ROUNDS * len(driver.routes)):
            if session.time_left() <= 0:
                return
            driver.send_only(number := turn % len(driver.routes))
            before = getattr(session.limits.latest, gauge)
            gain = gains[driver.routes[number]]
            gain[1] += session.probe(concurrency, seconds)
            gain[0] += (
                _owned_gain(session, paths)
                if by_holder
                else getattr(session.limits.latest, gauge) - before
            )
            if turn + 1 >= len(driver.routes):
                rates = {name: max(0, amount) / max(1, n) for name, (amount, n) in gains.items()}
                session.writer.update(routes=rates)
    finally:
        driver.send_only(None)
