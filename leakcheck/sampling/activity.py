"""Whether a tree is at work: it uses more CPU than when idle, or a thread waits somewhere new."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from leakcheck.sampling.tree import ProcessTree

LOOK_SECONDS = 0.02
LEAST_WORK = 0.02  # of a core, above twice its idle use
LONGEST_WAIT = 2.0  # seconds with no CPU, after which a new wait is taken for an idle one


class Activity:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree, self._idle_cpu = tree, 0.0
        self._idle_waits: dict[str, set[bytes]] = {}  # each thread's system calls
        self.restart()

    def _waits(self) -> Iterator[tuple[str, bytes]]:
        for pid in self._tree.pids():
            with contextlib.suppress(OSError):
                for thread in os.listdir(f"/proc/{pid}/task"):
                    call = Path(f"/proc/{pid}/task/{thread}/syscall").read_bytes().split()[0]
                    if call.isdigit():
                        yield thread, call

    def _learn_waits(self) -> None:
        for thread, call in self._waits():
            self._idle_waits.setdefault(thread, set()).add(call)

    def learn_idle(self, pause: Callable[[float], None], seconds: float) -> float:
        """Gives the cores that it uses by itself."""
        began, before = time.monotonic(), self._tree.glance()[1]
        self._idle_waits.clear()
        while (took := time.monotonic() - began) < seconds:
            self._learn_waits()
            pause(LOOK_SECONDS)
        self._idle_cpu = (self._tree.glance()[1] - before) / took
        return self._idle_cpu

    def restart(self) -> None:
        self._looked = self._worked = self._used_cpu = time.monotonic()
        self._cpu = self._tree.glance()[1]

    def quiet_seconds(self) -> float:
        if (took := (now := time.monotonic()) - self._looked) >= LOOK_SECONDS:
            before, self._cpu, self._looked = self._cpu, self._tree.glance()[1], now
            if self._cpu - before > (2 * self._idle_cpu + LEAST_WORK) * took:
                self._worked = self._used_cpu = now
            elif now - self._used_cpu > LONGEST_WAIT:
                self._learn_waits()
            elif any(call not in self._idle_waits.get(n, {call}) for n, call in self._waits()):
                self._worked = now  # as in a task that sleeps, or waits for a database
        return self._looked - self._worked
