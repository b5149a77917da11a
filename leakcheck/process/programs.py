"""The program that is measured: one that leakcheck starts, one that it is shown, or its caller."""

import contextlib
import os
from collections.abc import Mapping, Sequence

import psutil

from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.process.child import Child
from leakcheck.process.context import Context
from leakcheck.sampling.tree import ProcessTree, runs

STOP_SECONDS = 5  # between SIGTERM and SIGKILL


class Program:
    """As it stands, one on other machines, of which nothing is known here."""

    pid = 0
    tree: ProcessTree | None = None
    child: Child | None = None
    outlives_the_run = False  # so that what it leaks stays

    def await_start(self) -> None:
        """Returns once `pid` is set."""

    def has_ended(self) -> bool:
        return False

    def require_alive(self) -> None:
        if self.has_ended():
            raise WorkloadError(f"Process {self.pid} ended.")


class Launched(Program):
    child: Child

    def __init__(
        self,
        context: Context,
        command: Sequence[str],
        environment: Mapping[str, str],
        folder: str | None,
        grace: float = STOP_SECONDS,
        descriptors: Sequence[int] = (),
    ) -> None:
        self._poller = context.poller
        self.child = Child(
            command,
            environment,
            context.poller,
            grace=grace,
            descriptors=descriptors,
            folder=folder,
        )
        context.resources.callback(self.child.close)
        self.tree, self.pid = self.child.tree, self.child.guardian_pid

    def await_start(self) -> None:
        self._poller.until(lambda: self.child.pid or self.child.exit_code is not None)
        self.pid = self.child.pid or self.pid

    def has_ended(self) -> bool:
        # A script that put its service in the background has ended, and the service has not.
        code = self.child.exit_code
        return code is not None and bool(code or not self.child.tree.pids())

    def require_alive(self) -> None:
        if self.has_ended():
            self.child.require_alive()


class Attached(Program):
    """It is never signalled."""

    outlives_the_run = True

    def __init__(self, pid: int) -> None:
        try:
            self._process = psutil.Process(pid)
        except psutil.NoSuchProcess:
            raise UsageError(f"--pid: there is no process {pid}.") from None
        self.pid, self.tree = pid, ProcessTree(pid, with_root=True)

    def has_ended(self) -> bool:
        return not (self._process.is_running() and runs(self.pid))


def _is_own_pool(child: psutil.Process, caller: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return child.cmdline() == caller.cmdline() or "multiprocessing" in " ".join(child.cmdline())
    return False


class Caller(Program):
    """The process that called leakcheck, as the controller that it started sees it."""

    outlives_the_run = True

    def __init__(self, mark: str) -> None:
        caller = psutil.Process(os.getppid())
        self.pid, self.tree = caller.pid, ProcessTree(caller.pid, with_root=True, mark=mark)
        # Such as this process, or a database that a fixture started.
        others = [child for child in caller.children() if not _is_own_pool(child, caller)]
        for other in others:
            with contextlib.suppress(psutil.Error):
                self.tree.leave_out(each.pid for each in (other, *other.children(recursive=True)))
        self.tree.leave_out([os.getpid()])

    def has_ended(self) -> bool:
        return os.getppid() != self.pid
