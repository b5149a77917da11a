"""A Python function as the job, run by the agent in a child process."""

import contextlib
import fcntl
import mmap
import os
import select
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leakcheck import agent, profile
from leakcheck.model.errors import UsageError, WorkloadError, suggest
from leakcheck.model.records import Counters, JobError, Load, Notice
from leakcheck.model.secrets import expand
from leakcheck.sampling.roles import DRIVER
from leakcheck.targets.base import JOB, Driven, JobSink, failure
from leakcheck.targets.child import Child
from leakcheck.targets.link import Link
from leakcheck.targets.pump import READ_BYTES, OutOfTime
from leakcheck.targets.residents import Residents

BOOT = Path(agent.__file__).with_name("boot.py")
TEAR_DOWN_SECONDS = 10
EXIT_SECONDS = 0.3  # for atexit handlers; freeing a large heap object by object is not awaited


class Channels(NamedTuple):
    """One side's descriptors: three pipes, and the file that holds the shared deadline."""

    commands: int
    replies: int
    jobs: int
    deadline: int


def open_channels() -> tuple[Channels, Channels]:
    """The controller's ends, and the agent's."""
    commands, replies, jobs = os.pipe(), os.pipe(), os.pipe()
    with contextlib.suppress(AttributeError, OSError):  # only a speed-up, and only on Linux
        fcntl.fcntl(jobs[1], fcntl.F_SETPIPE_SZ, READ_BYTES)
    with tempfile.TemporaryFile() as shared:
        shared.truncate(8)
        deadline = os.dup(shared.fileno()), os.dup(shared.fileno())
    return (
        Channels(commands[1], replies[0], jobs[0], deadline[0]),
        Channels(commands[0], replies[1], jobs[1], deadline[1]),
    )


def _raise_any(news: dict[str, Any], what: str) -> None:
    if wrong := news.get("bad_target"):
        raise UsageError(wrong["message"] + suggest(wrong["word"], wrong["valid"]))
    if "crashed" in news:
        raise failure(what, news["crashed"])


class FunctionTarget(Driven):
    def __init__(self, plan: profile.Profile, traces: Path) -> None:
        super().__init__()
        target = plan.target
        self._python = target.python or sys.executable
        roles = {"job": target.function, "setup": target.setup, "teardown": target.teardown}
        self._order: dict[str, object] = {
            "functions": {
                "references": {role: name for role, name in roles.items() if name},
                "path": [os.getcwd(), *([] if target.python else sys.path)],
            },
            "command": [expand(word) for word in target.command or ()],
            "browser": target.browser,
            "chromium": target.chromium,
            "traces": str(traces.absolute()) if target.keep_output else None,
            "workers": plan.workers,
        }
        self._sink: JobSink = lambda jobs: None
        self._partial = b""
        self._idle = False
        self._ready = False
        self._errors: dict[int, dict[str, Any]] = {}
        self._folder = target.folder if target.command else None

    def _connect(self, ours: Channels) -> None:
        for descriptor in ours:
            self.resources.callback(os.close, descriptor)
        self._jobs, self._deadline = ours.jobs, memoryview(mmap.mmap(ours.deadline, 8)).cast("q")
        self._link = Link(ours.replies, ours.commands, self.pump)
        self.pump.watch(self._jobs, self._on_jobs)

    def launch(self) -> None:
        ours, theirs = open_channels()
        self._connect(ours)
        environment = Residents(self.pump, self.agents, self.resources).environment(python=False)
        command = [self._python, str(BOOT), "serve", *map(str, theirs)]
        self.child = Child(
            command, environment, self.pump, grace=0, descriptors=theirs, folder=self._folder
        )
        self.resources.callback(self.child.close)
        for descriptor in theirs:
            os.close(descriptor)
        self.tree = self.child.tree

    def _started(self) -> int | None:
        return self.child.pid if self.child else None

    def _exited(self) -> bool:
        return self.child is not None and self.child.exit_code is not None

    def await_ready(self) -> None:
        self._link.send(self._order)
        inbox = self._link.inbox
        self.pump.until(lambda: (inbox and self._started()) or self._exited())
        self.pump.until(lambda: inbox or self._link.closed, EXIT_SECONDS)
        _raise_any(inbox, "The target failed to load")
        super().require_alive()
        self.pid = self._started() or 0
        self.agents[self.pid] = self._link
        self.versions["target_python"] = inbox.pop("ready")
        self._idle = self._ready = True

    def require_alive(self) -> None:
        if self._ready:  # until then, `await_ready` has more to say than an exit code
            super().require_alive()

    def lose_agent(self, pid: int) -> None:
        if pid != self.pid:
            super().lose_agent(pid)
            return
        self.pump.until(self._exited, seconds=1)
        self.require_alive()
        raise WorkloadError("The target closed its connection to leakcheck.")

    def _on_jobs(self, data: bytes) -> None:
        data = self._partial + data
        count = len(data) // JOB.itemsize
        self._partial = data[count * JOB.itemsize :]
        if count:
            self._sink(np.frombuffer(data, JOB, count))

    def begin(self, load: Load, sink: JobSink) -> None:
        self._sink, self._idle = sink, False
        self._deadline[0] = time.monotonic_ns() + round(load.seconds * 1e9)
        self.ask("drive", concurrency=load.concurrency, jobs=load.jobs, rate=load.rate)

    def finished(self) -> bool:
        if "done" in self._link.inbox and not select.select([self._jobs], [], [], 0)[0]:
            new_errors = self._link.inbox.pop("done")
            self._errors |= {int(number): error for number, error in new_errors.items()}
            self._idle = True
            _raise_any(self._link.inbox.pop("stopped", {}), "A job ended the run")
        return self._idle

    def counters(self) -> dict[int, Counters]:
        """Playwright's driver is collected too, but its heap is not the job's."""
        return {
            pid: each for pid, each in super().counters().items() if self.tree.role(pid) != DRIVER
        }

    def describe(self, outcome: int) -> tuple[JobError, str]:
        error = self._errors[outcome]
        return JobError(error["code"], error["category"], error["message"]), error["words"]

    def halt(self) -> None:
        self._deadline[0] = 0

    def stuck_at(self) -> str:
        self.pump.deadline = time.monotonic() + EXIT_SECONDS
        with contextlib.suppress(OutOfTime, WorkloadError):
            return "".join(filter(None, self.ask("running_jobs").values()))
        return ""

    def tear_down(self) -> None:
        if not self._ready or self._exited():
            return
        self.halt()
        if not self.pump.until(self.finished, EXIT_SECONDS):
            return
        inbox = self._link.inbox
        self._link.send(["teardown", {}])
        self.pump.until(lambda: "torn_down" in inbox or self._link.closed, TEAR_DOWN_SECONDS)
        late = {"message": f"It did not finish within {TEAR_DOWN_SECONDS} s.", "words": ""}
        if problem := inbox.get("torn_down", late):
            failed = failure("The tear-down failed", problem)
            self.notices.append(Notice("teardown_failed", str(failed)))
            self.words.append(failed.words)
        self.pump.until(lambda: not self.child or self._exited(), EXIT_SECONDS)
