"""What a memory verdict is made from."""

from dataclasses import dataclass

import pandas as pd

from leakcheck.analysis.gauges import Evidence
from leakcheck.model.records import Ending, Manifest
from leakcheck.model.units import format_duration
from leakcheck.profile import Profile

FINEST_RESOLUTION = 0.5  # bytes per job
LEAST_JOBS = 100  # fewer cannot tell warm-up from growth
LEAST_WATCH_SECONDS = 3.0


@dataclass(frozen=True)
class Case:
    """In a watch there are no jobs, and seconds stand in the `jobs` column."""

    samples: pd.DataFrame
    manifest: Manifest
    profile: Profile
    evidence: Evidence

    @property
    def jobs(self) -> float:
        return float(self.samples["jobs"].iloc[-1])

    @property
    def age(self) -> float:
        return float(self.samples["time"].iloc[-1] - self.samples["time"].iloc[0])

    @property
    def all_counted(self) -> bool:
        """A function's child processes have no agent to count for them."""
        function = not (self.profile.target.url or self.manifest.drift)
        return self.manifest.exact and not (function and self.samples["processes"].iloc[-1] > 1)

    @property
    def at_limit(self) -> bool:
        return self.manifest.ending == Ending.LIMIT

    @property
    def ran_its_course(self) -> bool:
        """Whether all the evidence that could be had is in."""
        return self.manifest.ending in (Ending.BUDGET, Ending.EXITED)

    @property
    def ran_as_long_as_asked(self) -> bool:
        load = self.profile.load
        return self.jobs >= (load.min_jobs or 0) and self.age >= (load.duration or 0)

    @property
    def too_short(self) -> str | None:
        if self.manifest.watched:
            short = self.age < LEAST_WATCH_SECONDS
            return f"It was watched for only {format_duration(self.age)}." if short else None
        needed = self.profile.load.min_jobs or LEAST_JOBS
        if self.jobs < needed:
            return f"Only {self.jobs:,.0f} jobs ran, of the {needed:,} needed."
        return None

    @property
    def how_read(self) -> str:
        if self.manifest.watched:
            return "Seen from outside"
        if self.manifest.mode == "log":
            return "At its lowest"
        return "After GC and quiet" if self.manifest.collected else "After quiet"

    def since(self, row: "pd.Series[float]") -> str:
        seconds = format_duration(self.samples["time"].iloc[-1] - row["time"])
        jobs = f"{self.jobs - row['jobs']:,.0f} jobs ({seconds})"
        return f"the last {seconds if self.manifest.watched else jobs}"
