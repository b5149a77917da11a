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

import numpy as np

from leakcheck import agent, profile
from leakcheck.model.errors import UsageError, WorkloadError, suggest
from leakcheck.model.records import Counters, JobError, Load, Notice
from leakcheck.model.secrets import expand
from leakcheck.sampling.roles import DRIVER
from leakcheck.sampling.tree import ProcessTree
from leakcheck.targets import shipping
from leakcheck.targets.base import JOB, Driven, JobSink
from leakcheck.targets.child import Child
from leakcheck.targets.link import Link
from leakcheck.targets.pump import READ_BYTES, OutOfTime
from leakcheck.targets.residents import Residents

BOOT = Path(agent.__file__).with_name("boot.py")
TEAR_DOWN_SECONDS = 10
EXIT_SECONDS = 0.3  # for atexit handlers; freeing a large heap object by object is not awaited


class FunctionTarget(Driven):
    child: Child

    def __init__(self, plan: profile.Profile, traces: Path) -> None:
        super().__init__()
        self._python = plan.target.python or sys.executable
        self._order = {
            "functions": shipping.pack(plan.target),
            "command": [expand(word) for word in plan.target.command or ()],
            "browser": plan.target.browser,
            "chromium": plan.target.chromium,
            "traces": str(traces.absolute()),
            "workers": plan.workers,
        }
        self._sink: JobSink = lambda jobs: None
        self._partial = b""
        self._idle = False
        self._ready = False
        self._errors: dict[int, JobError] = {}
        self._folder = plan.target.folder if plan.target.command else None

    def launch(self) -> None:
        (commands, to_agent), (from_agent, replies), (self._jobs, jobs) = (
            os.pipe(),
            os.pipe(),
            os.pipe(),
        )
        for descriptor in (to_agent, from_agent, self._jobs):
            self.resources.callback(os.close, descriptor)
        with contextlib.suppress(AttributeError, OSError):  # only a speed-up, and only on Linux
            fcntl.fcntl(jobs, fcntl.F_SETPIPE_SZ, READ_BYTES)
        environment = Residents(self.pump, self.agents, self.resources).environment(python=False)
        with tempfile.TemporaryFile() as shared:
            shared.truncate(8)
            self._deadline = memoryview(mmap.mmap(shared.fileno(), 8)).cast("q")
            theirs = (commands, replies, jobs, shared.fileno())
            command = [self._python, str(BOOT), "serve", *map(str, theirs)]
            self.child = Child(
                command, environment, self.pump, grace=0, descriptors=theirs, folder=self._folder
            )
        self.resources.callback(self.child.close)
        for descriptor in (commands, replies, jobs):
            os.close(descriptor)
        self.tree = ProcessTree(self.child.guardian_pid, with_root=False)
        self._link = Link(from_agent, to_agent, self.pump)
        self.pump.watch(self._jobs, self._on_jobs)

    def await_ready(self) -> None:
        self._link.send(self._order)
        inbox = self._link.inbox
        self.pump.until(lambda: (inbox and self.child.pid) or self.child.exit_code is not None)
        self.pump.until(lambda: inbox or self._link.closed, EXIT_SECONDS)
        if wrong := inbox.get("bad_target"):
            raise UsageError(wrong["message"] + suggest(wrong["word"], wrong["valid"]))
        if "crashed" in inbox:
            raise WorkloadError(f"The target failed to load:\n{inbox['crashed']}")
        self.child.require_alive()
        assert self.child.pid
        self.pid = self.child.pid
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
        self.pump.until(lambda: self.child.exit_code is not None, seconds=1)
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
            self._errors |= {int(number): JobError(**error) for number, error in new_errors.items()}
            self._idle = True
        return self._idle

    def counters(self) -> dict[int, Counters]:
        """Playwright's driver is collected too, but its heap is not the job's."""
        return {
            pid: each for pid, each in super().counters().items() if self.tree.role(pid) != DRIVER
        }

    def describe(self, outcome: int) -> JobError:
        return self._errors[outcome]

    def halt(self) -> None:
        self._deadline[0] = 0

    def stuck_at(self) -> str:
        self.pump.deadline = time.monotonic() + EXIT_SECONDS
        with contextlib.suppress(OutOfTime, WorkloadError):
            return "".join(filter(None, self.ask("running_jobs").values()))
        return ""

    def tear_down(self) -> None:
        if not self._ready or self.child.exit_code is not None:
            return
        self.halt()
        if not self.pump.until(self.finished, EXIT_SECONDS):
            return
        inbox = self._link.inbox
        self._link.send(["teardown", {}])
        self.pump.until(lambda: "torn_down" in inbox or self._link.closed, TEAR_DOWN_SECONDS)
        if problem := inbox.get("torn_down", f"It did not finish within {TEAR_DOWN_SECONDS} s."):
            self.notices.append(Notice("teardown_failed", f"The tear-down failed. {problem}"))
        self.pump.until(lambda: self.child.exit_code is not None, EXIT_SECONDS)
