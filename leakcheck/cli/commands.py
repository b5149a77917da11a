"""The commands and their options."""

import time
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., int]

JSON = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object and nothing else."
)
# Values stay text here: the profile checks them, the same way for every interface.
OPTIONS = (
    ("--python", "EXE", "The interpreter that runs the target.  [default: this one]"),
    ("--setup", "NAME", "A function to call once before the jobs."),
    ("--teardown", "NAME", "A function to call once after them."),
    ("--budget", "TIME", "The most time to take.  [default: 60s]"),
    ("--duration", "TIME", "The least time to take, for a long soak."),
    ("--concurrency", "N", "Jobs in flight in the soak.  [default: the top step; 8 without steps]"),
    ("--max-concurrency", "N", "The top step.  [default: 32]"),
    ("--rate", "N", "Soak at this many arrivals a second."),
    ("--warmup", "N|TIME", "Jobs or time to leave out of the fit.  [default: found from the data]"),
    ("--min-jobs", "N", "Run at least this many jobs."),
    ("--cache-bound", "SIZE", "The growth that caches may explain, such as 64MiB."),
    ("--max-leak", "RATE", "The leak to tolerate, such as 1B/job or 5MiB/h."),
    ("--max-memory", "SIZE", "The safety stop.  [default: half of free memory]"),
    ("--out", "DIR", "A new folder for the run.  [default: under .leakcheck/]"),
)
MODES = {
    "run": "Step the load, then soak, and give the verdict.",
    "step": "Only step the load up and down, and find the knee.",
    "soak": "Only hold the load constant.",
}
TARGETS = "TARGET is app.py:job, package.module:job or a profile.toml."


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="leakcheck-soak")
def leakcheck() -> None:
    """Memory is rising: is it a leak, saturation, or a cache?

    \b
    Exit codes: 0 passed, 1 a gate failed, 2 bad usage, 3 inconclusive,
    4 the workload could not be measured, 5 a fault in leakcheck.
    """


def _with_options(command: Command) -> Command:
    command = JSON(command)
    for name, metavar, text in reversed(OPTIONS):
        command = click.option(name, metavar=metavar, help=text)(command)
    return command


def _add_experiment(mode: str, summary: str) -> None:
    @leakcheck.command(mode, help=f"{summary}\n\n{TARGETS}")
    @click.argument("target")
    @_with_options
    def experiment(target: str, as_json: bool, **options: Any) -> int:
        began = time.monotonic()
        from leakcheck.cli.output import diagnose_and_show

        return diagnose_and_show(mode, target, as_json, began=began, **options)


for _mode, _summary in MODES.items():
    _add_experiment(_mode, _summary)


@leakcheck.command()
@click.argument("path")
@JSON
def analyze(path: str, as_json: bool) -> int:
    """Judge a saved run."""
    from leakcheck import api
    from leakcheck.cli.output import show

    return show(api.analyze(path), as_json)


@leakcheck.command()
@JSON
def demo(as_json: bool) -> int:
    """Diagnose a leak, a saturation and a cache."""
    from leakcheck.cli.demo import run_demo

    return run_demo(as_json)
