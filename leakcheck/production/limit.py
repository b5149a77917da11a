"""Estimation: the concurrency to allow, from recent jobs. No clock, no locks, no I/O."""

import math
from dataclasses import dataclass

SLOW = 1.5  # times the knee's P95
FAILING = 0.1
NEAR_MEMORY = 0.9  # of the maximum
BACK_OFF = 0.8
LOWEST_SHARE = 0.25  # of the knee: less would add an outage of our own to whatever is wrong
CAME_BACK = 0.97  # of the memory at which lowering began
WINDOWS_TO_COME_BACK = 5  # at the lowest limit


@dataclass(frozen=True)
class Window:
    p95: float
    failure_rate: float
    memory: int


class Limit:
    """Falls by a fifth under stress, and climbs back a tenth of the knee at a time."""

    def __init__(self, knee: int, p95: float | None, max_memory: float | None) -> None:
        self.value, self.leak = knee, False
        self._knee, self._lowest = knee, math.ceil(knee * LOWEST_SHARE)
        self._slow = p95 * SLOW if p95 else math.inf
        self._full = max_memory * NEAR_MEMORY if max_memory else math.inf
        self._memory_before: int | None = None
        self._windows_at_lowest = 0

    def _memory_presses(self, memory: int) -> bool:
        if memory < self._full:
            self._memory_before, self._windows_at_lowest, self.leak = None, 0, False
            return False
        self._memory_before = self._memory_before or memory
        stuck = self.value == self._lowest and memory > CAME_BACK * self._memory_before
        self._windows_at_lowest = self._windows_at_lowest + 1 if stuck else 0
        # Memory that fewer jobs do not give back is not theirs, and throttling cannot cure it.
        self.leak = self.leak or self._windows_at_lowest >= WINDOWS_TO_COME_BACK
        return not self.leak

    def update(self, window: Window) -> int:
        pressed = self._memory_presses(window.memory)
        if pressed or window.p95 > self._slow or window.failure_rate > FAILING:
            self.value = max(self._lowest, int(self.value * BACK_OFF))
        else:
            self.value = min(self._knee, self.value + math.ceil(self._knee / 10))
        return self.value
