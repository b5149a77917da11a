"""A process tree that leakcheck launched or was pointed at. It signals only the first kind."""

import os

import psutil

from leakcheck import profile
from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.secrets import expand
from leakcheck.sampling.tree import ProcessTree
from leakcheck.targets.base import Target
from leakcheck.targets.child import Child

STOP_SECONDS = 5  # between SIGTERM and SIGKILL


class ProcessTarget(Target):
    def __init__(self, target: profile.Target) -> None:
        super().__init__()
        self._command = [expand(word) for word in target.command or ()]
        self._folder = target.folder
        self._attached: psutil.Process | None = None
        if target.pid:
            try:
                self._attached = psutil.Process(target.pid)
            except psutil.NoSuchProcess:
                raise UsageError(f"--pid: there is no process {target.pid}.") from None

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    def launch(self) -> None:
        if self._attached:
            self.pid = self._attached.pid
            self.tree = ProcessTree(self.pid, with_root=True)
            return
        self.child = Child(
            self._command, self.environment(), self.pump, grace=STOP_SECONDS, folder=self._folder
        )
        self.resources.callback(self.child.close)
        self.tree = self.child.tree

    def await_ready(self) -> None:
        if child := self.child:
            self.pump.until(lambda: child.pid or child.exit_code is not None)
            self.pid = child.pid or child.guardian_pid

    def has_ended(self) -> bool:
        if self.child:
            # A script that put its service in the background has ended, and the service has not.
            return self.child.exit_code is not None and bool(
                self.child.exit_code or not self.tree.pids()
            )
        assert self._attached
        try:
            return (
                self._attached.status() == psutil.STATUS_ZOMBIE or not self._attached.is_running()
            )
        except psutil.NoSuchProcess:
            return True

    def require_alive(self) -> None:
        if self.has_ended():
            super().require_alive()
            raise WorkloadError(f"Process {self.pid} ended.")
