"""leakcheck from Python."""

import errno
import shutil
from collections.abc import Callable
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Group

from leakcheck.agent.clock import monotonic
from leakcheck.analysis import compare as comparing
from leakcheck.analysis.capacity.steps import steps
from leakcheck.analysis.jobs import lifecycle
from leakcheck.analysis.judge import judge
from leakcheck.experiment.conduct import Order, conduct, new_run_folder
from leakcheck.experiment.hosted import conduct_hosted, is_hosted
from leakcheck.importers.sources import Source, read_prometheus, read_source
from leakcheck.model.errors import UsageError, suggest
from leakcheck.model.records import Progress, Words
from leakcheck.profile import build_profile, existing, read_gates
from leakcheck.profile.template import command_line
from leakcheck.recording import JobLog, Recording, Run
from leakcheck.recording.storage import MANIFEST, open_run
from leakcheck.recording.tables import as_frame
from leakcheck.rehearsal import scenes as rehearsing
from leakcheck.rehearsal.outcome import Rehearsal
from leakcheck.report import terminal, wording
from leakcheck.report.summary import floor_table, list_series, summarise
lazy from leakcheck.report import html
lazy from leakcheck.report.dashboard import dashboard_figure
lazy from leakcheck.report.figure import Picture, memory_figure

__all__ = [
    "Diagnosis",
    "Interrupted",
    "Progress",
    "UsageError",
    "analyze",
    "compare",
    "diagnose",
    "rehearse",
    "run",
    "soak",
    "step",
    "watch",
]

TargetLike = str | Path | Callable[..., object] | None


class Diagnosis:
    """A recorded run, and what it shows."""

    def __init__(self, recording: Recording, words: Words | None = None) -> None:
        self.result = judge(recording)
        self._recording, self.findings = self.result
        self._run = recording if isinstance(recording, Run) else None
        self._words = words or (self._run.manifest.words if self._run else Words())

    @property
    def verdict(self) -> str | None:
        """leak, inconclusive, cache, saturation or stable; None where nothing could be judged."""
        return self.findings.verdict and str(self.findings.verdict)

    @property
    def exit_code(self) -> int:
        return int(self.findings.exit_code)

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def folder(self) -> Path:
        source = self._recording
        return (
            source.path if isinstance(source, JobLog) else self._run.folder if self._run else Path()
        )

    @property
    def samples(self) -> pd.DataFrame:
        """One row for each settled reading, or for each point of the worst series' floor."""
        return self._run.samples.copy() if self._run else floor_table(self.findings)

    @property
    def steps(self) -> pd.DataFrame:
        """The samples that followed a step of the step load."""
        return steps(self._run.samples) if self._run else as_frame("samples", [])

    @property
    def processes(self) -> pd.DataFrame:
        """One row for each process in each sample."""
        return self._run.processes.copy() if self._run else as_frame("processes", [])

    @property
    def jobs(self) -> pd.DataFrame:
        """One row for each job: enqueued, started, finished, worker and outcome."""
        if isinstance(self._recording, JobLog):
            return self._recording.attempts.copy(deep=False)
        return self._run.jobs.copy(deep=False) if self._run else pd.DataFrame()

    @property
    def series(self) -> pd.DataFrame:
        """One row for each series or process in the input, worst first."""
        return pd.DataFrame(list_series(self.result))

    @property
    def retries(self) -> pd.DataFrame:
        """For a job log: each retry's time, reason and delay."""
        log = self._recording
        return lifecycle.retries(log.attempts) if isinstance(log, JobLog) else pd.DataFrame()

    def failed_with(self, code: str) -> bool:
        return bool(
            self._run and code in (each.code for each in self._run.manifest.errors.values())
        )

    def own_words(self) -> str:
        """What the target said of its failures. It may hold secrets, and is for a terminal."""
        return wording.own_words(self._words, self.result)

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return summarise(self.result)

    def plot(self) -> Picture:
        """Memory against load. Of several series, it shows the worst."""

        return memory_figure(self.result)

    def dashboard(self, workload: str | None = None) -> Picture:
        """Throughput, latency, CPU, memory and failures by concurrency, with the knee marked."""

        if self._run:
            return dashboard_figure(self.result)
        if not self.findings.lifecycle:
            raise UsageError("A memory series has no jobs to show in a dashboard. Use plot().")
        known = {each.name: each for each in self.findings.lifecycle.workloads}
        if (name := workload or next(iter(known), "")) not in known:
            raise UsageError(f"The log has no finished job of {name!r}.{suggest(name, known)}")
        return dashboard_figure(self.result, known[name])

    def to_html(self, *, whole_page: bool = True, with_traces: bool = False) -> str:
        """The page that `leakcheck report` writes."""

        return html.render(self.result, whole_page=whole_page, with_traces=with_traces)

    def _repr_html_(self) -> str:
        words = self.own_words()
        return self.to_html(whole_page=False) + (words and f"<pre>{escape(words)}</pre>")

    def __rich__(self) -> Group:
        return terminal.render(self.result, self.own_words())

    def __repr__(self) -> str:
        return terminal.as_text(self.__rich__())


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. The run so far is in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"the run so far is saved in {folder}")
        self.folder = folder


def diagnose(
    mode: str,
    target: TargetLike,
    *,
    out: str | Path | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    began: float | None = None,
    fatal: tuple[type[BaseException], ...] = (),
    **options: object,
) -> Diagnosis:
    """What `run`, `step` and `soak` share. The budget counts from `began`, a monotonic time."""
    __tracebackhide__ = True
    began = began or monotonic()
    profile = build_profile(target, options, watching=mode == "watch")
    folder = Path(out) if out else new_run_folder()
    was_empty = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    try:
        order = Order(profile, mode, folder, began, command_line(mode, target, options))
        if is_hosted(profile):
            words = conduct_hosted(order, on_progress, fatal)
        else:
            words = conduct(order, on_progress or (lambda _: None))
    except UsageError:
        if was_empty and folder.is_dir():  # so that the corrected command can use the same --out
            shutil.rmtree(folder, ignore_errors=True)
        raise
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UsageError(
            f"Cannot write to {folder}: {error.strerror}. Free some space, or use --out."
        ) from None
    except KeyboardInterrupt:
        if (folder / MANIFEST).exists():
            raise Interrupted(folder) from None
        raise
    return Diagnosis(open_run(folder), words)


def run(target: TargetLike = None, **options: Any) -> Diagnosis:
    """Steps the load, then soaks. Options are the command line's, with underscores."""
    return diagnose("run", target, **options)


def step(target: TargetLike = None, **options: Any) -> Diagnosis:
    """Steps the load up and down until the verdict is clear."""
    return diagnose("step", target, **options)


def soak(target: TargetLike = None, **options: Any) -> Diagnosis:
    """Holds the load constant until the verdict is clear."""
    return diagnose("soak", target, **options)


def watch(**options: Any) -> Diagnosis:
    """Observes `pid=`, or starts and observes `command=`, until it or the budget ends."""
    return diagnose("watch", None, **options)


def _source(given: object, what: str) -> Source:
    if isinstance(given, pd.Series):
        given = given.to_frame()
    if not isinstance(given, str | Path | pd.DataFrame):
        raise UsageError(f"{what} takes a path or a DataFrame, not a {type(given).__name__}.")
    return given if isinstance(given, pd.DataFrame) else existing(Path(given))


def analyze(
    source: str | Path | pd.DataFrame | None = None,
    *,
    profile: str | Path | None = None,
    load: str | Path | pd.DataFrame | None = None,
    **options: Any,
) -> Diagnosis:
    """Judges a saved run, a memory series, a job log, or `query=` at `prometheus=`."""
    found = None if source is None else _source(source, "analyze")
    if isinstance(found, Path) and found.is_dir():
        if profile or load is not None or any(options.values()):
            raise UsageError("A saved run is judged by its own gates, and takes no options.")
        return Diagnosis(open_run(found))
    plan, beside = read_gates(profile, options), None if load is None else _source(load, "--load")
    if not plan.target.prometheus if found is None else options.get("prometheus"):
        raise UsageError("Give either a path, or --prometheus URL --query Q.")
    recording = read_prometheus(plan, beside) if found is None else read_source(found, plan, beside)
    given = {"profile": profile, "load": beside, **options}
    shown = {key: value for key, value in given.items() if not isinstance(value, pd.DataFrame)}
    path = found if isinstance(found, Path) else None
    return Diagnosis(replace(recording, repeat=command_line("analyze", path, shown)))


def rehearse(target: str | Path, **options: Any) -> Rehearsal:
    """Runs a workflow through timeouts, kills and repeats, and judges each outcome by `check=`."""
    profile = build_profile(target, options)
    functions = (profile.target.function, profile.target.check, profile.target.setup or "")
    if not all(isinstance(function, str) for function in functions):
        raise UsageError("rehearse needs app.py:workflow, and --check NAME to judge its outcome.")
    return rehearsing.rehearse(profile)


def compare(old: Diagnosis | str | Path, new: Diagnosis | str | Path) -> comparing.Comparison:
    """Whether the new run is worse than the old, beyond noise."""
    runs = (each if isinstance(each, Diagnosis) else analyze(each) for each in (old, new))
    return comparing.compare(*(each.result for each in runs))
