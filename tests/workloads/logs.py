"""Job logs from a simulated queue, with known answers."""

import heapq

import numpy as np
import pandas as pd

EPOCH = 1_790_000_000.0


def _serve(arrivals, work, servers):
    free, starts = [0.0] * servers, np.empty(len(arrivals))
    for number, (arrived, needed) in enumerate(zip(arrivals, work, strict=True)):
        starts[number] = max(arrived, free[0])
        heapq.heapreplace(free, starts[number] + needed)
    return starts


def _frame(profile, enqueued, started, finished):
    times = {"enqueuedAt": enqueued, "startedAt": started, "finishedAt": finished}
    ids = [f"{profile}-{number}" for number in range(len(enqueued))]
    rounded = {name: (EPOCH + np.asarray(values)).round(6) for name, values in times.items()}
    return pd.DataFrame({"id": ids, **rounded, "profile": profile, "status": "success"})


def queue(pool, jobs=4000, load=0.9, hidden=False, spread=0.3, profile="light", seed=0):
    """Random arrivals. A hidden pool is inside the job, so its wait is logged as running."""
    random = np.random.default_rng(seed)
    arrivals = random.exponential(1 / (load * pool), jobs).cumsum()
    work = random.gamma(spread**-2, spread**2, jobs)
    starts = _serve(arrivals, work, pool)
    return _frame(profile, arrivals, arrivals if hidden else starts, starts + work)


def stepped(pool, levels=(1, 2, 4, 8, 16, 32), jobs=300, profile="light", seed=0):
    """Closed loop: each level's workers start a job as soon as their last one ends."""
    random, now, rows = np.random.default_rng(seed), 0.0, []
    for level in levels:
        workers, free = [now + 1e-3 * n for n in range(level)], [now] * pool
        for _ in range(jobs):
            end = max(workers[0], free[0]) + random.uniform(0.8, 1.2)
            rows.append((workers[0], end))
            heapq.heapreplace(workers, end + 1e-4)
            heapq.heapreplace(free, end)
        now = max(workers) + 1
    started, finished = np.array(rows).T
    return _frame(profile, started, started, finished)
