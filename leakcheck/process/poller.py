"""The controller's one event loop: every wait also drains pipes and feeds the trace."""

import math
import os
import selectors
import time
from collections.abc import Callable

TICK_SECONDS = 0.02  # a leak of 2 GB/s overshoots the safety stop by 40 MB
READ_BYTES = 2**20


class OutOfTime(Exception):
    """The budget ended during a wait."""


class Poller:
    def __init__(self) -> None:
        self.deadline = math.inf
        self.on_tick: Callable[[], None] = lambda: None
        self.tick_seconds = TICK_SECONDS
        self.selector = selectors.DefaultSelector()
        self._next_tick = 0.0

    def watch(self, descriptor: int, on_data: Callable[[bytes], None]) -> None:
        """Passes on whatever arrives, then empty bytes once the other end has closed."""

        def ready(_events: int) -> None:
            try:
                data = os.read(descriptor, READ_BYTES)
            except ConnectionResetError:
                data = b""
            if not data:
                self.selector.unregister(descriptor)
            on_data(data)

        self.selector.register(descriptor, selectors.EVENT_READ, ready)

    def turn(self, seconds: float) -> bool:
        """Handles what arrives within `seconds`, and says whether anything did."""
        events = self.selector.select(max(0, min(seconds, self._next_tick - time.monotonic())))
        for key, mask in events:
            key.data(mask)
        if (now := time.monotonic()) >= self._next_tick:
            self._next_tick = now + self.tick_seconds
            self.on_tick()
        return bool(events)

    def until(self, done: Callable[[], object], seconds: float = math.inf) -> bool:
        end = time.monotonic() + seconds
        while not done():
            now = time.monotonic()
            if now >= end:
                return False
            if now >= self.deadline:
                raise OutOfTime
            self.turn(min(end, self.deadline) - now)
        return True

    def pause(self, seconds: float) -> None:
        self.until(lambda: False, seconds)
