"""After a leak in a mix of requests: sends each alone, to name the one that leaks."""

from leakcheck.experiment.session import Session

ROUNDS = 3
STRETCH_SECONDS = 0.4


def weigh_routes(session: Session, concurrency: int, gauge: str) -> None:
    """Nothing here is recorded as a sample, so it cannot change the verdict."""
    target = session.target
    gains = {name: [0.0, 0] for name in target.routes}
    seconds = min(STRETCH_SECONDS, session.time_left() / (3 * ROUNDS * len(target.routes)))
    for turn in range(ROUNDS * len(target.routes)):
        if session.time_left() <= 0:
            return
        number = turn % len(target.routes)
        target.send_only(number)
        before = getattr(session.allowance.latest, gauge)
        jobs = session.probe(concurrency, seconds)
        gains[target.routes[number]][0] += getattr(session.allowance.latest, gauge) - before
        gains[target.routes[number]][1] += jobs
        if turn + 1 >= len(target.routes):
            session.recorder.manifest.routes = {
                name: max(0, gain) / max(1, count) for name, (gain, count) in gains.items()
            }
