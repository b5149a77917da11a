"""A run or a watch of leakcheck's own."""

import functools
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from leakcheck.profile import Profile
from leakcheck.recording.manifest import Manifest
from leakcheck.recording.tables import read_table

TRACES, SNAPSHOTS = "traces", "snapshots"


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: Manifest
    samples: pd.DataFrame
    processes: pd.DataFrame

    @functools.cached_property
    def profile(self) -> Profile:
        return Profile.model_validate(self.manifest.profile)

    @property
    def name(self) -> str:
        return str(self.manifest.profile.get("name"))

    @property
    def repeat(self) -> str:
        return self.manifest.repeat

    @property
    def has_jobs(self) -> bool:
        return self.manifest.mode != "watch"

    @property
    def traces(self) -> Path:
        """The folder of failed jobs' tracebacks, screenshots and pages."""
        return self.folder / TRACES

    @functools.cached_property
    def trace(self) -> pd.DataFrame:
        return read_table(self.folder, "trace")

    @functools.cached_property
    def jobs(self) -> pd.DataFrame:
        stored = read_table(self.folder, "jobs")
        started = stored["enqueued_ns"] + stored["wait_ns"]
        codes = {0: "success"} | {n: error.code for n, error in self.manifest.errors.items()}
        return pd.DataFrame(
            {
                "enqueued": stored["enqueued_ns"] / 1e9,
                "started": started / 1e9,
                "finished": (started + stored["run_ns"]) / 1e9,
                "worker": stored["worker"],
                "outcome": stored["outcome"]
                .astype("category")
                .map(lambda n: codes.get(n, "failed"))
                .astype("category"),
            },
            copy=False,
        )
