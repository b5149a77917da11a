"""What a run and a watch share: a target, the record of it, and the clock."""

import time
from abc import ABC, abstractmethod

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

    def clock(self) -> float:
        return time.monotonic() - self.began

    def record(self, checkpoint: Checkpoint, readings: dict[int, Reading], work: Work) -> None:
        self.last, self._latest = checkpoint, readings
        self._first = {pid: self._first.get(pid, reading) for pid, reading in readings.items()}
        runtimes = list(self.target.runtimes)
        limits = self.target.source.limits(
            min(self._serving & readings.keys(), default=self.target.program.pid)
        )
        heaps = [limit for runtime in runtimes if (limit := runtime.heap_limit())]
        self.writer.update(limits=limits | ({"live": min(heaps)} if heaps else {}))
        self.writer.add_sample(checkpoint, total(readings.values()), work)
        self.writer.add_processes(checkpoint, readings, self.target.describe)

    def may_have_grown(self, pid: int) -> bool:
        """A census spares a process, such as a server's master, that is as it began."""
        first, now = self._first.get(pid), self._latest.get(pid)
        if first and now and abs(now.held - first.held) > IDLE_BYTES:
            self._grown.add(pid)
        return pid in self._grown or len(self._latest) == 1

    @abstractmethod
    def time_left(self) -> float: ...

    @abstractmethod
    def expose(self, concurrency: int, enough: float, seconds: float) -> float:
        """Lets the target work, unrecorded, for up to `enough` jobs. Gives the exposure it got."""
