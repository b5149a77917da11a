"""Settle, then read: collect and trim, again and again, until memory stops falling."""

import time
from dataclasses import dataclass, replace

from leakcheck.experiment.target import Target
from leakcheck.model.records import Reading
from leakcheck.model.units import KIB, MIB
from leakcheck.sampling.tree import total

GLANCE_SECONDS = 0.015  # long enough to see a busy consumer at work
REST_SECONDS = 1.2  # long enough to see one that wakes once a second
REST_BUDGET_SHARE = 0.05
LONGEST_REST = 0.2  # of the budget, for a backlog that is still draining
POLL_SECONDS = 0.1
JITTER = KIB  # of live bytes; other memory moves by whole pages
PAGE_JITTER = 64 * KIB
WORTH_A_REST = MIB


@dataclass(frozen=True)
class Settled:
    reading: Reading
    garbage: int
    drained: int
    settled: bool
    drain_seconds: float
    read_seconds: float


def _exceeds(one: Reading, other: Reading) -> bool:
    return (
        one.live > other.live + JITTER
        or one.uncounted > other.uncounted + PAGE_JITTER
        or one.ram_files > other.ram_files
        or one.fds + one.threads + one.processes > other.fds + other.threads + other.processes
    )


def _lower(one: Reading, other: Reading) -> Reading:
    return Reading(**{name: min(value, getattr(other, name)) for name, value in vars(one).items()})


class Settler:
    def __init__(self, target: Target, budget: float) -> None:
        self._rest_seconds = min(REST_SECONDS, REST_BUDGET_SHARE * budget)
        self._longest = LONGEST_REST * budget
        self._target = target
        self.by_process: dict[int, Reading] = {}  # the last reading
        self._floor: Reading | None = None
        self._rests_help = False

    def live(self) -> int:
        return sum(counters.live for counters in self._target.runtimes.counters().values())

    def read(self) -> Reading:
        """Without the room that a heap gives back by itself, which is no backlog."""
        runtimes = self._target.runtimes
        self.by_process = self._target.source.read(runtimes.counters())
        return total(
            replace(reading, uncounted=0) if runtimes.of(pid).sizes_itself else reading
            for pid, reading in self.by_process.items()
        )

    def collect_and_read(self) -> Reading:
        self._target.collect()
        return self.read()

    def settle(self, latest: float, rest: bool = False) -> Settled:
        """Waits for the last floor, or for a spell without a fall; until `latest` at most."""
        began = time.monotonic()
        before_gc, latest = self.live(), min(latest, began + self._longest)
        first = reading = lowest = self.collect_and_read()
        collected = last_fall = time.monotonic()
        floor = self._floor
        grew = floor is not None and first.held > floor.held + WORTH_A_REST
        long = rest or (grew and self._rests_help)
        patience, settled = self._rest_seconds if long else GLANCE_SECONDS, True
        rebound = 0
        while floor is None or rest or _exceeds(reading, floor):
            now = time.monotonic()
            if now - last_fall >= patience or now >= latest:
                # Noise makes new lows too, but comes back from them, which a backlog does not.
                fell = _exceeds(first, replace(reading, live=reading.live + rebound))
                settled = now < latest or not fell
                break
            pause = min(POLL_SECONDS, patience, GLANCE_SECONDS + now - collected)
            self._target.context.poller.pause(pause)
            # A slow collection is repeated only once memory is seen to move.
            reading = self.collect_and_read() if last_fall > collected or long else self.read()
            rebound = max(rebound, reading.live - lowest.live)
            if _exceeds(lowest, reading):
                last_fall, lowest = time.monotonic(), _lower(lowest, reading)
        drained = max(0, first.held - reading.held)
        if long:
            self._rests_help = drained > WORTH_A_REST
        self._floor = reading
        garbage = max(0, before_gc - first.live)
        whole = total(self.by_process.values())
        return Settled(whole, garbage, drained, settled, last_fall - collected, collected - began)
