"""Progress on standard error, and results on standard output."""

import contextlib
import importlib
import json
import threading
from collections.abc import Callable, Iterator
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from leakcheck import api
from leakcheck.analysis import fit
from leakcheck.experiment.monitor import Progress
from leakcheck.model.errors import Exit
from leakcheck.model.records import Phase
from leakcheck.model.units import format_duration, format_size

PICTURE = "memory.png"
LOG_EVERY_SECONDS = 10  # where there is no terminal to redraw, as in CI


def _progress_line(now: Progress) -> str:
    if now.phase == Phase.WATCH:
        return f"watching: RSS {format_size(now.rss)} after {now.seconds:.0f} s; Ctrl-C judges it"
    load = f"{now.concurrency} in flight" if now.concurrency else "settling"
    return (
        f"{now.phase}: {now.jobs:,} jobs, RSS {format_size(now.rss)},"
        f" {now.seconds:.0f} s of at most {format_duration(now.budget)}, {load}"
    )


@contextlib.contextmanager
def live_progress() -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("starting", refresh_per_second=8) as status:
            yield lambda now: status.update(Text(_progress_line(now)))
        return
    logged = 0.0

    def log(now: Progress) -> None:
        nonlocal logged
        if now.seconds - logged >= max(LOG_EVERY_SECONDS, logged / 10):
            logged = now.seconds
            click.echo(_progress_line(now), err=True)

    yield log


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def show(diagnosis: api.Diagnosis, as_json: bool, exit_code: int | None = None) -> int:
    code = exit_code or diagnosis.exit_code
    if as_json:
        print_json(diagnosis.to_dict() | {"passed": code == 0, "exit_code": code})
    else:
        Console().print(diagnosis)
    return code


def _preload() -> None:
    """One after the other: threads that import the same packages can see them half made."""
    fit.preload()
    importlib.import_module("leakcheck.report.figure")


def diagnose_with_picture(mode: str, target: str | None, **options: Any) -> api.Diagnosis:
    loading = threading.Thread(target=_preload, daemon=True)
    loading.start()
    with live_progress() as on_progress:
        diagnosis = api.diagnose(mode, target, on_progress=on_progress, **options)
    if diagnosis.verdict:
        loading.join()
        diagnosis.plot().savefig(diagnosis.folder / PICTURE, dpi=110)
    return diagnosis


def diagnose_and_show(mode: str, target: str | None, as_json: bool, **options: Any) -> int:
    try:
        return show(diagnose_with_picture(mode, target, **options), as_json)
    except api.Interrupted as interrupted:
        click.echo("Interrupted. The run so far:", err=True)
        code = Exit.SIGNAL_BASE + click.get_current_context().obj["signal"]
        return show(api.analyze(interrupted.folder), as_json, code)
