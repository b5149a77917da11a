"""A function in the process that called leakcheck, as the controller that it started sees it."""

import contextlib
import os
import signal
from pathlib import Path

import psutil

from leakcheck import profile
from leakcheck.model.errors import WorkloadError
from leakcheck.sampling.tree import MARK, ProcessTree
from leakcheck.targets.function import Channels, FunctionTarget
from leakcheck.targets.residents import Residents


def _other_programs(caller: psutil.Process) -> set[int]:
    """Such as a database that a fixture started. A pool's workers run the caller's own program."""
    others = set()
    for child in caller.children():
        with contextlib.suppress(psutil.Error):
            if (
                child.pid == os.getpid()
                or child.exe() != caller.exe()
                or not _is_pool(child, caller)
            ):
                others |= {each.pid for each in (child, *child.children(recursive=True))}
    return others


def _is_pool(child: psutil.Process, caller: psutil.Process) -> bool:
    return child.cmdline() == caller.cmdline() or "multiprocessing" in " ".join(child.cmdline())


class CallerTarget(FunctionTarget):
    spares_its_host = True

    def __init__(self, plan: profile.Profile, traces: Path, channels: Channels) -> None:
        super().__init__(plan, traces)
        self._channels, self.pid = channels, os.getppid()
        self._order["functions"] = {"references": {}, "path": []}

    def launch(self) -> None:
        mark, others = os.urandom(8).hex(), _other_programs(psutil.Process(self.pid))
        self.tree = ProcessTree(self.pid, with_root=True, mark=mark)
        self.tree.leave_out({os.getpid(), *others})
        environment = Residents(self.pump, self.agents, self.resources).environment(python=False)
        shared = {name: environment[name] for name in ("LEAKCHECK_SOCKET", "NODE_OPTIONS")}
        self._order["environment"] = shared | {MARK: mark}
        self._connect(self._channels)
        self.resources.callback(self._interrupt_a_hang)

    def _started(self) -> int | None:
        return self.pid

    def require_alive(self) -> None:
        if os.getppid() != self.pid:
            raise WorkloadError("The process that called leakcheck has ended.")

    def tell(self, name: str, **arguments: object) -> None:
        if self._ready:
            self._link.send([name, arguments])

    def _interrupt_a_hang(self) -> None:
        self.halt()
        if not (self._idle or self._link.inbox) and os.getppid() == self.pid:
            os.kill(self.pid, signal.SIGURG)
