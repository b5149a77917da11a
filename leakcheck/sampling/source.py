"""Where readings of memory come from."""

from collections.abc import Mapping
from typing import Protocol

from leakcheck.model.records import Counters, Reading


class MemorySource(Protocol):
    delay: float  # how long it takes to see a change

    def pids(self) -> set[int]: ...

    def describe(self, pid: int) -> tuple[str, str]:
        """Its name and its role."""

    def glance(self) -> tuple[int, float]:
        """Cheap estimates: the memory, and the CPU seconds used so far."""

    def read(self, counters: Mapping[int, Counters]) -> dict[int, Reading]: ...

    def end_period(self, *, loaded: bool) -> None:
        """Called as a stretch of load begins, and as it ends."""

    def limits(self, pid: int) -> dict[str, float]:
        """On `memory`, and on single gauges."""
