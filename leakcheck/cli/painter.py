"""Draws a run's picture in a second process, which loads matplotlib while the run goes on."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from leakcheck.analysis.judge import Result

LOWEST_PRIORITY = 19


def _paint(orders: Connection, other_end: Connection) -> None:
    other_end.close()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # it ends with its pipe
        signal.signal(number, signal.SIG_IGN)
    os.nice(LOWEST_PRIORITY)  # so that it takes no time from the target
    from leakcheck.report.figure import memory_figure, warm_up

    warm_up()
    # A full disk is no reason to lose the verdict.
    with contextlib.suppress(EOFError, OSError):
        result, path = orders.recv()
        path.write_bytes(memory_figure(result)._repr_png_())


@contextlib.contextmanager
def painter() -> Iterator[Callable[[Result, Path], None]]:
    theirs, ours = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_paint, args=(theirs, ours))
    process.start()
    theirs.close()

    def paint(result: Result, path: Path) -> None:
        ours.send((result, path))
        process.join()

    with ours:
        try:
            yield paint
        finally:
            process.kill()
            process.join()
