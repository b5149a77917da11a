"""How one recording's amounts are written."""

from collections.abc import Callable
from dataclasses import dataclass

from leakcheck.model.findings import Rate
from leakcheck.model.units import format_share, format_size
from leakcheck.recording import MemorySeries, Recording


@dataclass(frozen=True)
class Spelling:
    size: Callable[[float], str] = format_size
    job: str = "job"

    def per(self, rate: Rate) -> str:
        return "hour" if rate.per_job is None else self.job

    def rate(self, rate: Rate, joint: str = "/") -> str:
        return f"{self.size(rate.value)}{joint}{self.per(rate)}"


PLAINLY = Spelling()


def spelling_of(recording: Recording) -> Spelling:
    if not isinstance(recording, MemorySeries):
        return PLAINLY
    requests = any(each.time is not None and each.jobs is not None for each in recording.series)
    size = format_share if recording.in_percent else format_size
    return Spelling(size, "request" if requests else "job")
