"""The commands and their options."""

import time
from collections.abc import Callable
from typing import Any
lazy from pathlib import Path

import click
lazy from rich.console import Console

from leakcheck.cli.options import (
    ANALYZE_OPTIONS,
    LOAD_OPTIONS,
    SHARED_OPTIONS,
    WATCH_OPTIONS,
    Options,
    with_options,
)
lazy from leakcheck import api
lazy from leakcheck.cli import output, suite
lazy from leakcheck.cli.demo import run_demo
lazy from leakcheck.cli.init import write_profile
lazy from leakcheck.cli.output import print_json
lazy from leakcheck.report import comparison, rehearsal, summary

JSON = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object and nothing else."
)
MODES = {
    "run": "Step the load, then soak, and give the verdict.",
    "step": "Only step the load up and down, and find the knee.",
    "soak": "Only hold the load constant.",
}
TARGETS = """\b
  app.py:job, package.module:job    a function, plain or async
  jobs.mjs:job                      a function that a Node module exports
  feed.py:job -- COMMAND...         the function drives; the command, or --pid, is measured
  profile.toml, folder/             a profile, or each in a folder
  --url URL -- COMMAND...           a service to start
  --url URL --pid PID               a service that is running
  -- COMMAND...                     a command as the job
  --url URL --locust FILE ...       Locust's load, on either kind of service or,
                                    with --prometheus, on a fleet"""


def with_outputs(command: Callable[..., int]) -> Callable[..., int]:
    junit = click.option("--junit", metavar="FILE", help="Also write JUnit XML.")
    markdown = click.option("--markdown", metavar="FILE", help="Also add a Markdown summary here.")
    return JSON(junit(markdown(command)))


class TakesCommand(click.Command):
    """Everything after `--` is a command, and is passed on as `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = args[end + 1 :] or None
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="leakcheck-soak")
def leakcheck() -> None:
    """Memory is rising: is it a leak, saturation, or a cache?

    \b
    Exit codes: 0 passed, 1 a gate failed, 2 bad usage, 3 inconclusive,
    4 the workload could not be measured, 5 a fault in leakcheck.
    """


def _add_experiment(mode: str, text: str, options: Options) -> None:
    def experiment(
        as_json: bool,
        junit: str | None,
        markdown: str | None,
        target: str | None = None,
        **given: Any,
    ) -> int:
        began = time.monotonic()

        outputs = output.Outputs(as_json, junit, markdown)
        try:
            if target and Path(target).is_dir():
                return suite.run_suite(mode, Path(target), outputs, **given)
            return output.finish(
                output.diagnose_with_picture(mode, target, began=began, **given), outputs
            )
        except api.Interrupted as interrupted:
            return output.show_interrupted(interrupted.folder, as_json)

    command = with_options(options + SHARED_OPTIONS)(with_outputs(experiment))
    if mode in MODES:
        command = click.argument("target", required=False)(command)
    leakcheck.command(mode, cls=TakesCommand, help=text)(command)


for _mode, _summary in MODES.items():
    _add_experiment(_mode, f"{_summary}\n\n{TARGETS}", LOAD_OPTIONS)
_add_experiment(
    "watch",
    "Observe a process without loading it.\n\nIt is judged at its end, at --budget or at Ctrl-C.",
    WATCH_OPTIONS,
)


@leakcheck.command()
@click.argument("path", required=False)
@with_options(ANALYZE_OPTIONS)
@with_outputs
def analyze(
    path: str | None, as_json: bool, junit: str | None, markdown: str | None, **options: Any
) -> int:
    """Judge a saved run, a memory series, a job log, or what Prometheus holds.

    A series may be a table (CSV, JSON, Parquet, .xlsx), a capture of top, ps, pidstat, docker
    stats, kubectl top or jstat, a GC log, or a file of perfmon, psrecord, mprof, Grafana or
    Prometheus. The result says which columns and units it took.
    """

    return output.finish(api.analyze(path, **options), output.Outputs(as_json, junit, markdown))


@leakcheck.command()
@click.argument("target")
@click.option("--check", metavar="NAME", help="A function that raises if the outcome is wrong.")
@click.option("--setup", metavar="NAME", help="A function that makes each scene's test data.")
@click.option("--python", metavar="EXE", help="The interpreter.  [default: this one]")
@click.option("--budget", metavar="TIME", help="For each run of the workflow.  [default: 60s]")
@JSON
def rehearse(target: str, as_json: bool, **options: Any) -> int:
    """Run a workflow through timeouts, kills and repeats, on test data."""

    with Console(stderr=True).status("rehearsing"):
        result = api.rehearse(target, **options)
    if as_json:
        print_json(summary.NOTHING_TO_JUDGE | rehearsal.summarise(result))
    else:
        Console().print(rehearsal.render(result))
    return result.exit_code


@leakcheck.command()
@click.argument("run", required=False)
@click.option("--out", "-o", metavar="FILE", help="The page to write.  [default: RUN/report.html]")
@with_options(ANALYZE_OPTIONS)
@click.option("--with-traces", is_flag=True, help="Embed the latest traces, which are sensitive.")
@JSON
def report(
    run: str | None, out: str | None, with_traces: bool, as_json: bool, **options: Any
) -> int:
    """Write whatever `analyze` judges as one self-contained HTML page."""

    diagnosis, run = api.analyze(run, **options), run or "."
    page = Path(out or (run if Path(run).is_dir() else f"{run}.html"))
    page = page / "report.html" if page.is_dir() else page
    output.prepare_file(page)
    if with_traces:
        page.touch()
        page.chmod(0o600)
    page.write_text(diagnosis.to_html(with_traces=with_traces), encoding="utf-8", errors="replace")
    if as_json:
        output.print_json(diagnosis.to_dict() | {"report": str(page)})
    else:
        click.echo(page)
    return 0


@leakcheck.command()
@click.argument("old")
@click.argument("new")
@JSON
def compare(old: str, new: str, as_json: bool) -> int:
    """Fail if the NEW run is worse than the OLD, beyond noise."""

    latest = api.analyze(new)
    result = api.compare(old, latest)
    if as_json:
        print_json(latest.to_dict() | comparison.summarise(result))
    else:
        Console().print(comparison.render(result))
    return result.exit_code


@leakcheck.command(cls=TakesCommand)
@click.argument("target", required=False)
@click.option("--url", metavar="URL", help="For a service.")
@click.option("--browser", metavar="kept|fresh", help="For a browser job.")
@click.option("--out", metavar="FILE", default="leakcheck.toml", show_default=True)
def init(target: str | None, out: str, **options: Any) -> int:
    """Write a commented profile for a target."""

    write_profile(Path(out), target, **options)
    click.echo(f"Wrote {out}. Next: leakcheck run {out}")
    return 0


@leakcheck.command()
@JSON
def demo(as_json: bool) -> int:
    """Diagnose a leak, a saturation and a cache."""

    return run_demo(as_json)
