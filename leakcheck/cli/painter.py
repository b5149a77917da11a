"""Draws a run's picture in a second process, which loads matplotlib while the run goes on."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from leakcheck.analysis.judge import Result
lazy from leakcheck.report.figure import memory_figure, warm_up

LOWEST_PRIORITY = 19
PATIENCE_SECONDS = 1.0  # at that priority, a busy machine may never get round to it


def _draw(result: Result, path: Path) -> None:

    with contextlib.suppress(OSError):  # a full disk is no reason to lose the verdict
        path.write_bytes(memory_figure(result)._repr_png_())


def _serve(orders: Connection, other_end: Connection) -> None:
    other_end.close()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # it ends with its pipe
        signal.signal(number, signal.SIG_IGN)
    os.nice(LOWEST_PRIORITY)  # so that it takes no time from the target

    warm_up()
    with contextlib.suppress(EOFError, OSError):
        orders.send("ready")
        _draw(*orders.recv())


@contextlib.contextmanager
def painter() -> Iterator[Callable[[Result, Path], None]]:
    theirs, ours = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, ours))
    process.start()
    theirs.close()

    def paint(result: Result, path: Path) -> None:
        if ours.poll():
            with contextlib.suppress(OSError):
                ours.send((result, path))
                process.join(PATIENCE_SECONDS)
        if process.exitcode != 0:
            process.kill()
            _draw(result, path)

    with ours:
        try:
            yield paint
        finally:
            process.kill()
            process.join()
