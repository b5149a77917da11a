"""What a run and a watch share: a target, the record of it, and the clock."""

import time
from abc import ABC, abstractmethod

from leakcheck.analysis.memory.policy import CENSUSES
from leakcheck.experiment.target import Target
from leakcheck.model.records import Checkpoint, Reading, Work
from leakcheck.profile import Profile
from leakcheck.recording.storage import RunWriter
from leakcheck.sampling.tree import total

IDLE_BYTES = 4096


class Recorder(ABC):
    last: Checkpoint

    def __init__(self, target: Target, writer: RunWriter, profile: Profile, began: float) -> None:
        """`began` is on the monotonic clock."""
        self.target, self.writer, self.profile, self.began = target, writer, profile, began
        self.poller = target.context.poller
        self._first: dict[int, Reading] = {}
        self._latest: dict[int, Reading] = {}
        self._serving: frozenset[int] = frozenset()  # whose limits apply
        self._grown: set[int] = set()
        self.failed_probes: set[str] = set()

    def clock(self) -> float:
        return time.monotonic() - self.began

    def record(self, checkpoint: Checkpoint, readings: dict[int, Reading], work: Work) -> None:
        self.last, self._latest = checkpoint, readings
        self._first = {pid: self._first.get(pid, reading) for pid, reading in readings.items()}
        limits = self.target.source.limits(
            min(self._serving & readings.keys(), default=self.target.program.pid)
        )
        self.writer.update(limits=limits | self._heap_limit(), probes=self._probes())
        self.writer.add_sample(checkpoint, total(readings.values()), work)
        self.writer.add_processes(checkpoint, readings, self.target.describe)

    def _probes(self) -> tuple[str, ...]:
        offered = {probe for runtime in self.target.runtimes for probe in runtime.probes}
        return tuple(sorted(offered - self.failed_probes))

    def _heap_limit(self) -> dict[str, float]:
        """On all live bytes: what they come to when the first of the heaps is full."""
        growth = {pid: now.live - self._first[pid].live for pid, now in self._latest.items()}
        whole = max(1, sum(each for each in growth.values() if each > 0))
        rooms = [
            (limit - self._latest[pid].live)
            * (whole / growth[pid] if growth[pid] > 0 else len(growth))
            for pid, runtime in self.target.runtimes.items()
            if pid in growth and (limit := runtime.heap_limit())
        ]
        return {"live": total(self._latest.values()).live + min(rooms)} if rooms else {}

    def may_have_grown(self, pid: int) -> bool:
        """A census spares a process, such as a server's master, that is as it began."""
        first, now = self._first.get(pid), self._latest.get(pid)
        if first and now and abs(now.held - first.held) > IDLE_BYTES:
            self._grown.add(pid)
        return pid in self._grown or len(self._latest) == 1

    def suspect(self) -> str:
        """Of the holders that gained at each of the last few censuses, the fastest."""
        late = [
            {each.path: each.gained for each in census.holdings if each.gained > IDLE_BYTES}
            for census in self.writer.manifest.censuses[-CENSUSES:]
        ]
        steady = set.intersection(*map(set, late)) if len(late) == CENSUSES else set()
        return max(steady, key=lambda path: late[-1][path], default="")

    @abstractmethod
    def time_left(self) -> float: ...

    @abstractmethod
    def expose(self, concurrency: int, enough: float, seconds: float) -> float:
        """Lets the target work, unrecorded, for up to `enough` jobs. Gives the exposure it got."""
