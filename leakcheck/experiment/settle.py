"""Settle, then read: collect and trim, again and again, until memory stops falling."""

import time
from dataclasses import dataclass

from leakcheck.model.records import Reading
from leakcheck.model.units import KIB, MIB
from leakcheck.sampling.tree import total
from leakcheck.targets.base import Driven

GLANCE_SECONDS = 0.025  # long enough to see a busy consumer at work
REST_SECONDS = 1.2  # long enough to see one that wakes once a second
REST_BUDGET_SHARE = 0.05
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
    def __init__(self, target: Driven, budget: float) -> None:
        self.rest_seconds = min(REST_SECONDS, REST_BUDGET_SHARE * budget)
        self._target = target
        self.by_process: dict[int, Reading] = {}  # the last reading
        self._floor: Reading | None = None
        self._rested_floor = 0
        self._rests_help = True  # until one gives nothing back

    def live(self) -> int:
        return sum(counters.live for counters in self._target.counters().values())

    def read(self) -> Reading:
        self.by_process = self._target.tree.read(self._target.counters())
        return total(self.by_process.values())

    def collect_and_read(self) -> Reading:
        self._target.collect()
        return self.read()

    def settle(self, latest: float, rest: float = 0.0) -> Settled:
        """Waits for the last floor, or for a spell without a fall; until `latest` at most."""
        began = time.monotonic()
        before_gc = self.live()
        first = reading = lowest = self.collect_and_read()
        collected = last_fall = time.monotonic()
        floor = self._floor
        grew = floor is not None and first.held > self._rested_floor + WORTH_A_REST
        patience = max(rest, self.rest_seconds if grew and self._rests_help else GLANCE_SECONDS)
        settled = True
        while floor is None or rest or _exceeds(reading, floor):
            now = time.monotonic()
            if now - last_fall >= patience or now >= latest:
                settled = last_fall == collected or now < latest
                break
            self._target.pump.pause(min(POLL_SECONDS, patience, GLANCE_SECONDS + now - collected))
            # A slow collection is repeated only once memory is seen to move.
            cheap = collected - began < GLANCE_SECONDS
            reading = self.collect_and_read() if cheap or last_fall > collected else self.read()
            if _exceeds(lowest, reading):
                last_fall, lowest = time.monotonic(), _lower(lowest, reading)
                if rest and first.live - lowest.live > WORTH_A_REST:
                    patience = self.rest_seconds  # entries expire with the gaps that they came in
        drained = max(0, first.held - reading.held)
        if floor is None or patience >= self.rest_seconds:
            self._rests_help = floor is None or drained > (first.held - floor.held) / 2 > 0
            self._rested_floor = reading.held
        self._floor = reading
        return Settled(
            reading,
            max(0, before_gc - first.live),
            drained,
            settled,
            last_fall - collected,
            collected - began,
        )
