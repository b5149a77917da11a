"""Runs a command, and ends every process that it started once standard input closes.

A script of its own, so that the tree ends even if the controller is killed or the workload hangs.
Usage: guardian.py GRACE_SECONDS COMMAND...   It prints "started PID", then "exited CODE".
"""

import contextlib
import ctypes
import glob
import os
import signal
import sys
import threading

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.005


def report(line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, f"{line}\n".encode(errors="replace"))


def reap(child: int, all_ended: threading.Event) -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == child:
                report(f"exited {os.waitstatus_to_exitcode(status)}")
    all_ended.set()


def kill_children() -> None:
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as stat:
            if int(stat.read().rpartition(b") ")[2].split()[1]) == os.getpid():
                os.kill(int(path.split("/")[2]), signal.SIGKILL)


def main(grace: str, *command: str) -> None:
    if sys.platform == "linux":
        # Orphans come here instead of to init, where they could be neither measured nor ended.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    streams = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)]
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=streams,
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        report("exited 127")
        return
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    all_ended = threading.Event()
    threading.Thread(target=reap, args=(child, all_ended), daemon=True).start()
    report(f"started {child}")
    with contextlib.suppress(KeyboardInterrupt, ProcessLookupError, PermissionError):
        os.read(0, 1)
        # To the group, since a shell or npm in front of a service does not pass it on.
        os.killpg(child, signal.SIGTERM)
        all_ended.wait(float(grace))
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    while not all_ended.wait(POLL_SECONDS):
        kill_children()


if __name__ == "__main__":
    main(*sys.argv[1:])
