"""Progress on standard error, and results on standard output."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from leakcheck import api
from leakcheck.cli.painter import painter
from leakcheck.experiment.conduct import import_in_the_background
from leakcheck.model.errors import Exit, UsageError
from leakcheck.model.records import Progress
from leakcheck.report import ci
from leakcheck.report.wording import progress_line

PICTURE = "memory.png"
LOG_EVERY_SECONDS = 10  # where there is no terminal to redraw, as in CI


@contextlib.contextmanager
def live_progress() -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("starting", refresh_per_second=8) as status:
            yield lambda now: status.update(Text(progress_line(now)))
        return
    logged = 0.0

    def log(now: Progress) -> None:
        nonlocal logged
        if now.seconds - logged >= max(LOG_EVERY_SECONDS, logged / 10):
            logged = now.seconds
            click.echo(progress_line(now), err=True)

    yield log


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    junit: str | None = None
    markdown: str | None = None

    def __post_init__(self) -> None:
        for path in filter(None, (self.junit, self.markdown)):
            prepare_file(Path(path))

    def write(self, results: list[api.Diagnosis]) -> None:
        runs = [diagnosis.result for diagnosis in results]
        if self.junit:
            Path(self.junit).write_bytes(ci.junit(runs))
        if self.markdown:  # added to, as other steps share GitHub's summary file
            with Path(self.markdown).open("a", encoding="utf-8") as file:
                file.write(ci.markdown(runs))


def prepare_file(path: Path) -> None:
    """Finds a bad path before the run, and not after it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        is_new = not path.exists()
        path.open("a").close()
        if is_new:
            path.unlink()
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def show_own_words(diagnosis: api.Diagnosis) -> None:
    """Beside JSON, which is often kept."""
    if words := diagnosis.own_words():
        click.echo(f"The target said:\n{words}", err=True)


def show(diagnosis: api.Diagnosis, as_json: bool, exit_code: int | None = None) -> int:
    code = exit_code or diagnosis.exit_code
    if as_json:
        print_json(diagnosis.to_dict() | {"passed": code == 0, "exit_code": code})
        show_own_words(diagnosis)
    else:
        Console().print(diagnosis)
    return code


def diagnose_with_picture(mode: str, target: str | None, **options: Any) -> api.Diagnosis:
    with painter() as paint:
        if mode != "watch":  # which has no verdict to hurry, and often no rise to fit
            import_in_the_background()
        with live_progress() as on_progress:
            diagnosis = api.diagnose(mode, target, on_progress=on_progress, **options)
        if diagnosis.verdict:
            paint(diagnosis.result, diagnosis.folder / PICTURE)
    return diagnosis


def finish(diagnosis: api.Diagnosis, outputs: Outputs) -> int:
    outputs.write([diagnosis])
    return show(diagnosis, outputs.as_json)


def show_interrupted(folder: Path, as_json: bool) -> int:
    click.echo("Interrupted. The run so far:", err=True)
    code = Exit.SIGNAL_BASE + click.get_current_context().obj["signal"]
    return show(api.analyze(folder), as_json, code)
