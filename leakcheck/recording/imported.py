"""What other programs recorded."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from leakcheck.model.readings import Readings
from leakcheck.profile import Profile


@dataclass(frozen=True, kw_only=True)
class Imported:
    name: str
    profile: Profile  # its gates and bounds
    irregular: dict[str, int] = field(default_factory=dict)  # odd rows, by kind
    repeat: str = ""  # the command that reads it again


@dataclass(frozen=True, kw_only=True)
class MemorySeries(Imported):
    series: tuple[Readings, ...]
    read_as: str  # the columns and units that were taken
    in_percent: bool = False  # of a total that is not known; see `units.PERCENT`


@dataclass(frozen=True, kw_only=True)
class JobLog(Imported):
    attempts: pd.DataFrame
    path: Path

    @property
    def traces(self) -> Path:
        return Path(f"{self.path}.traces")
