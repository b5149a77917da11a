"""A function as the job, called by the agent in its process."""

import contextlib
import mmap
import os
import select
import signal
import time
from typing import Any

import numpy as np

from leakcheck.agent.classify import classify_text
from leakcheck.load.driver import JOB, JobSink, LoadDriver
from leakcheck.model.errors import UsageError, WorkloadError, suggest
from leakcheck.model.records import JobError, Load, Notice
from leakcheck.process.channels import Channels
from leakcheck.process.context import Context
from leakcheck.process.link import Link, failure
from leakcheck.process.poller import OutOfTime
from leakcheck.process.programs import Program

TEAR_DOWN_SECONDS = 10
EXIT_SECONDS = 0.3  # for atexit handlers; freeing a large heap object by object is not awaited


class FunctionDriver(LoadDriver):
    def __init__(
        self, context: Context, program: Program, channels: Channels, order: dict[str, object]
    ) -> None:
        self.program, self._context, self._poller = program, context, context.poller
        self._sink: JobSink = lambda jobs: None
        self._partial = b""
        self._idle = self.ready = self._sent = False
        self._errors: dict[int, dict[str, Any]] = {}
        for descriptor in channels:
            context.resources.callback(os.close, descriptor)
        self._jobs = channels.jobs
        self._deadline = memoryview(mmap.mmap(channels.deadline, 8)).cast("q")
        self.link = Link(channels.replies, channels.commands, self._poller)
        self.link.on_lost = self._lost
        self._poller.watch(self._jobs, self._on_jobs)
        self._order = order
        context.resources.callback(self._interrupt_a_hang)

    @staticmethod
    def _raise_any(news: dict[str, Any], what: str) -> None:
        if wrong := news.get("bad_target"):
            raise UsageError(wrong["message"] + suggest(wrong["word"], wrong["valid"]))
        if "crashed" in news:
            raise failure(what, news["crashed"])

    def _exited(self) -> bool:
        child = self.program.child
        return child.exit_code is not None if child else self.program.has_ended()

    def await_ready(self) -> None:
        inbox = self.link.inbox
        self._sent = True
        self.link.send(self._order)
        self.program.await_start()
        self._poller.until(lambda: inbox or self._exited())
        self._poller.until(lambda: inbox or self.link.closed, EXIT_SECONDS)
        self._raise_any(inbox, "The target failed to load")
        self.ready = True
        self.require_alive()
        self.link.pid, self.link.runtime = self.program.pid, inbox["ready"]["runtime"]
        self.versions, self._idle = inbox.pop("ready")["versions"], True

    def require_alive(self) -> None:
        if self.ready:  # until then, `await_ready` has more to say than an exit code
            (self.program.child or self.program).require_alive()

    def _lost(self) -> None:
        self._poller.until(self._exited, seconds=1)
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
        self.link.ask("drive", concurrency=load.concurrency, jobs=load.jobs, rate=load.rate)

    def finished(self) -> bool:
        if "done" in self.link.inbox and not select.select([self._jobs], [], [], 0)[0]:
            self._errors |= {int(n): error for n, error in self.link.inbox.pop("done").items()}
            self._idle = True
            self._raise_any(self.link.inbox.pop("stopped", {}), "A job ended the run")
        return self._idle

    def describe(self, outcome: int) -> tuple[JobError, str]:
        error = self._errors[outcome]
        category = error.get("category") or classify_text(error["words"])[1]
        return JobError(error["code"], category, error["message"]), error["words"]

    def halt(self) -> None:
        self._deadline[0] = 0

    def stuck_at(self) -> str:
        self._poller.deadline = time.monotonic() + EXIT_SECONDS
        with contextlib.suppress(OutOfTime, WorkloadError):
            return str(self.link.ask("running_jobs") or "") if self.ready else ""
        return ""

    def _interrupt_a_hang(self) -> None:
        """The caller's process cannot be ended, so it is given its thread back."""
        self.halt()
        stuck = not (self._idle or self.link.inbox or not self._sent)
        if stuck and self.program.outlives_the_run and not self.program.has_ended():
            os.kill(self.program.pid, signal.SIGURG)

    def tear_down(self) -> None:
        if not self.ready or self._exited():
            return
        self.halt()
        if not self._poller.until(self.finished, EXIT_SECONDS):
            return
        inbox = self.link.inbox
        self.link.send(["teardown", {}])
        self._poller.until(lambda: "torn_down" in inbox or self.link.closed, TEAR_DOWN_SECONDS)
        late = {"message": f"It did not finish within {TEAR_DOWN_SECONDS} s.", "words": ""}
        if problem := inbox.get("torn_down", late):
            failed = failure("The tear-down failed", problem)
            self._context.notices.append(Notice("teardown_failed", str(failed)))
            self._context.words.append(failed.words)
        self._poller.until(lambda: not self.program.child or self._exited(), EXIT_SECONDS)
