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

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
POLL_SECONDS = 0.005


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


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


def become(command: tuple[str, ...]) -> None:
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    # It ends even if this process and the controller are killed together.
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


def main(grace: str, *command: str) -> None:
    # Orphans come here instead of to init, where they could be neither measured nor ended.
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    if not (child := os.fork()):
        become(command)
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
