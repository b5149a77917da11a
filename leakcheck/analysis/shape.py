"""The shape of one series of readings: a steady rise, a plateau, or neither yet.

A leak never gives anything back, so the judgement is on the *floor*: at each reading, the lowest
value seen from then on. Whatever stood above the floor came back later, and is the *noise*.
Saws, batches, backlogs and expiring entries are all noise in this sense.
"""

from dataclasses import dataclass

import numpy as np

from leakcheck.analysis import fit
from leakcheck.analysis.fit import Series

# Warm-up is taken to end at the first of these shares of the run after which the rise is steady.
# None is later than half: any short piece of a curve looks straight.
WARM_UP_ENDS = (1 / 4, 1 / 2)
BLOCKS = 4  # a steady floor rises in each of this many equal parts; a few stairs do not
LEAST_BLOCK_SHARE = 0.02  # of the whole rise; less is jitter between stairs
OUTSIZED_STEPS = 2  # a table that doubles does so twice in the last three quarters of a run
RISE_OVER_NOISE = 5.0  # a wandering level rarely climbs five times its largest fall
PLATEAU_OVER_NOISE = 1.5  # readings miss a saw's extremes, so a tooth can exceed the noise seen
SLOWING_PER_DOUBLING = -0.1  # a rate that loses a tenth each time the run doubles may be ending
SLOWING_T = -2.5  # and the loss has to stand out from the scatter of rare events
PLATEAU_SHARE = 1 / 3  # of the run, at least
PAUSE_FACTOR = 2.5  # a plateau outlasts earlier pauses by this; a doubling array's pauses grow by 2
CLEARLY_BETTER = 0.5  # scatter against one axis over scatter against the other


@dataclass(frozen=True)
class Rise:
    """A floor that climbs all the way through a late part of the run."""

    start: int
    amount: float
    noise: float
    slowing: bool
    timed: bool  # whether time fits it better than jobs
    driver: str  # jobs, time or unknown

    @property
    def above_noise(self) -> bool:
        return self.amount > RISE_OVER_NOISE * self.noise

    @property
    def steady(self) -> bool:
        return self.above_noise and not self.slowing


@dataclass(frozen=True)
class Plateau:
    start: int
    hidden: float  # the most that a leak could have added along it


def floor_of(values: Series) -> Series:
    return np.minimum.accumulate(values[::-1])[::-1]


def index_at(x: Series, share: float) -> int:
    """The last reading at or before that share of the way."""
    return int(np.searchsorted(x, x[0] + share * (x[-1] - x[0]), side="right")) - 1


def typical_rises(x: Series, floor: Series) -> Series:
    """Each step's rise, with the steepest few held to the pace of the next."""
    steps = np.diff(x)
    rates = np.diff(floor) / steps
    spared = min(OUTSIZED_STEPS, len(rates) // BLOCKS)
    return np.asarray(np.minimum(rates, np.sort(rates)[-1 - spared]) * steps)


def _climbs_throughout(x: Series, rises: Series) -> bool:
    edges = np.unique([index_at(x, block / BLOCKS) for block in range(BLOCKS)])
    if np.add.reduceat(rises, edges).min() <= LEAST_BLOCK_SHARE * rises.sum():
        return False
    rose_at = np.concatenate([x[:1], x[1:][rises > 0]])
    return bool(x[-1] - rose_at[-1] <= PAUSE_FACTOR * np.diff(rose_at).max())


def _rise_from(
    start: int, jobs: Series, seconds: Series, values: Series, least: float
) -> Rise | None:
    jobs, seconds, values = jobs[start:], seconds[start:], values[start:]
    floor = floor_of(values)
    rises = typical_rises(jobs, floor)
    if rises.sum() < least or not _climbs_throughout(jobs, rises):
        return None
    by_jobs, by_time = fit.pace(jobs, rises), fit.pace(seconds, typical_rises(seconds, floor))
    pace, other = sorted((by_jobs, by_time), key=lambda each: each.scatter)
    driver = "jobs" if pace is by_jobs else "time"
    return Rise(
        start,
        amount=float(floor[-1] - floor[0]),
        noise=float(np.sort(values - floor)[-2]),  # one odd reading is not noise
        timed=pace is by_time,
        slowing=pace.per_doubling < SLOWING_PER_DOUBLING and pace.t_value < SLOWING_T,
        driver=driver if pace.scatter < CLEARLY_BETTER * other.scatter else "unknown",
    )


def find_rise(
    jobs: Series, seconds: Series, values: Series, least: float, readings: int
) -> Rise | None:
    """The longest steady rise of at least `least` over that many readings, else any rise."""
    starts = (index_at(jobs, share) for share in WARM_UP_ENDS)
    found = [
        rise
        for start in starts
        if len(jobs) - start >= readings
        and (rise := _rise_from(start, jobs, seconds, values, least))
    ]
    return next((rise for rise in found if rise.steady), found[0] if found else None)


def find_plateau(jobs: Series, values: Series, leeway: float, readings: int) -> Plateau | None:
    """The longest late stretch that rises by no more than its noise and `leeway`."""
    floor = floor_of(values)
    noise = np.maximum.accumulate((values - floor)[::-1])[::-1]
    allowed = leeway + PLATEAU_OVER_NOISE * noise
    level = floor[-1] - floor <= allowed
    # Noise from early in the run, such as start-up memory being freed, excuses nothing later.
    level[: index_at(jobs, WARM_UP_ENDS[0])] = False
    start = int(level.argmax())
    length = jobs[-1] - jobs[start]
    # A flat spell is no plateau while it could be one more pause between bursts.
    stairs = np.flatnonzero(np.diff(floor) > allowed[start])
    flat_since = np.searchsorted(floor, floor[stairs] - allowed[start])
    pause = (jobs[stairs + 1] - jobs[flat_since]).max(initial=0)
    needed = max(PLATEAU_SHARE * (jobs[-1] - jobs[0]), PAUSE_FACTOR * pause)
    if len(jobs) - start < readings or length < needed:
        return None
    return Plateau(start, hidden=float(floor[-1] - floor[start] + noise[start]))
