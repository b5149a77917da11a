"""A command that leakcheck started, under a guardian."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from leakcheck.model.errors import WorkloadError
from leakcheck.process.poller import READ_BYTES, Poller
from leakcheck.sampling.tree import MARK, ProcessTree

GUARDIAN = Path(__file__).with_name("guardian.py")
KEPT_OUTPUT_BYTES = 64 * 1024
SHOWN_OUTPUT_LINES, LONGEST_LINE = 20, 1000
CLEANUP_SECONDS = 10


def exact_counting_environment() -> dict[str, str]:
    """Allocators count a thread's cached chunks as in use, which fill like a leak of 10 B/job."""
    tunables = [os.environ.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"]
    jemalloc = [os.environ.get("MALLOC_CONF"), "tcache:false"]
    return {
        **os.environ,
        "GLIBC_TUNABLES": ":".join(filter(None, tunables)),
        "MALLOC_CONF": ",".join(filter(None, jemalloc)),
    }


class Child:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        poller: Poller,
        *,
        grace: float,
        descriptors: Sequence[int] = (),
        folder: str | None = None,
    ) -> None:
        mark = os.urandom(8).hex()
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", GUARDIAN, str(grace), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env={**environment, MARK: mark},
            cwd=folder,
            pass_fds=descriptors,
            start_new_session=True,
        )
        self.guardian_pid = self._guardian.pid
        self.tree = ProcessTree(self.guardian_pid, with_root=False, mark=mark)
        self.pid: int | None = None
        self.exit_code: int | None = None
        self._grace, self._output = grace, b""
        assert self._guardian.stdout and self._guardian.stderr
        self._output_pipe = self._guardian.stderr.fileno()
        poller.watch(self._guardian.stdout.fileno(), self._on_status)
        poller.watch(self._output_pipe, self._on_output)

    def _on_status(self, data: bytes) -> None:
        words = data.split()
        news = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        self.pid = news.get(b"started", self.pid)
        self.exit_code = news.get(b"exited", self.exit_code)
        if not data and self.exit_code is None:  # the guardian itself was killed
            self.exit_code = -signal.SIGKILL
            self._guardian.wait()

    def _on_output(self, data: bytes) -> None:
        self._output = (self._output + data)[-KEPT_OUTPUT_BYTES:]

    @property
    def output(self) -> str:
        cut = len(self._output) == KEPT_OUTPUT_BYTES
        return (self._output.partition(b"\n")[2] if cut else self._output).decode(errors="replace")

    def last_output(self) -> str:
        os.set_blocking(self._output_pipe, False)
        with contextlib.suppress(BlockingIOError):
            self._on_output(os.read(self._output_pipe, READ_BYTES))
        os.set_blocking(self._output_pipe, True)
        lines = self.output.splitlines()[-SHOWN_OUTPUT_LINES:]
        # Whole lines only: a secret cut in two would not be recognised.
        last = "\n".join(line if len(line) < LONGEST_LINE else "[a long line]" for line in lines)
        return last.strip()

    def require_alive(self) -> None:
        if (code := self.exit_code) is not None:
            how = (
                f"exited with code {code}"
                if code >= 0
                else f"was killed by signal {-code} ({signal.strsignal(-code)})"
            )
            raise WorkloadError(f"The target {how}.")

    def _end_orphans(self) -> None:
        while orphans := self.tree.running():
            for pid in orphans:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        if self._guardian.poll():  # it was killed, and has left its work to this process
            with contextlib.suppress(PermissionError):
                self._end_orphans()
        # A byte as well as the close: a fork of this process may hold the pipe open.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._on_output(self._guardian.communicate(b"\n", self._grace + CLEANUP_SECONDS)[1])
