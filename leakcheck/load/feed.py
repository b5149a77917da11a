"""A function makes the load on another program. A stretch ends when that has done the work."""

import math
import time

from leakcheck.load.driver import JobSink
from leakcheck.load.endpoint import CALM_AT_MOST, await_calm
from leakcheck.load.function import FunctionDriver
from leakcheck.model.records import Load
from leakcheck.process.programs import Program
from leakcheck.sampling.activity import Activity

IDLE_SECONDS = 1.1  # to see what it does by itself, as a worker that polls once a second does
QUIET_SECONDS = 0.06  # of no work, after which it has drained
ASK_SECONDS = 0.05
ASLEEP, STARTING = 0.02, 0.25  # of a core


class Feed(FunctionDriver):
    def feed(self, fed: Program, can_be_asked: bool) -> None:
        assert fed.tree
        self._fed, self._activity, self._can_be_asked = fed, Activity(fed.tree), can_be_asked
        self._sent_at = self._next_question = 0.0
        self._drained = True

    def await_ready(self) -> None:
        """The function is loaded, and its set-up runs, only once the program is ready for it."""
        poller, end = self._poller, time.monotonic() + CALM_AT_MOST
        await_calm(self._fed, poller)
        before, idle = math.inf, self._activity.learn_idle(poller.pause, IDLE_SECONDS)
        # On a busy machine a start-up takes little of a core, and shows only in that it ends.
        while self._fed.child and (idle > STARTING or ASLEEP < idle < before / 2):
            self._fed.require_alive()
            if time.monotonic() > end:
                break
            before, idle = idle, self._activity.learn_idle(poller.pause, IDLE_SECONDS)
        self.idle_cpu = idle
        super().await_ready()

    def begin(self, load: Load, sink: JobSink) -> None:
        self._sent_at, self._drained = math.inf, False
        super().begin(load, sink)

    def _says_so(self, now: float) -> bool:
        if not self._can_be_asked:
            return True
        if now >= self._next_question:
            self._next_question = math.inf
            self.link.send(["ask_drained", {}])
        if "drained" not in self.link.inbox:
            return False
        self._next_question = now + ASK_SECONDS
        answer = self.link.inbox.pop("drained")
        self._raise_any(answer, "--drained failed")
        return bool(answer["value"])

    def finished(self) -> bool:
        if not super().finished():
            return False
        if not self._drained:
            now = time.monotonic()
            if self._sent_at == math.inf:
                self._sent_at = now
                self._activity.restart()
            quiet = self._activity.quiet_seconds()
            self._drained = quiet >= QUIET_SECONDS and self._says_so(now)
            self.drain_seconds = max(0, now - self._sent_at - QUIET_SECONDS)
        return self._drained

    def stuck_at(self) -> str:
        waiting = self._idle and not self._drained
        return "the wait for the measured program to drain" if waiting else super().stuck_at()

    def tear_down(self) -> None:
        self._drained = True
        super().tear_down()
