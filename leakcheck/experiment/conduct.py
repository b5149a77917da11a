"""A whole run: start the target, carry out the experiment, and leave a saved run and no process."""

import contextlib
import math
import os
import platform
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from importlib import metadata
from pathlib import Path

from leakcheck.analysis.memory.growth import statsmodels
from leakcheck.experiment.runner import Runner
from leakcheck.experiment.session import Session
from leakcheck.experiment.target import Target, launch
from leakcheck.experiment.watch import Watcher
from leakcheck.load.function import FunctionDriver
from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.records import Ending, Progress, Words
from leakcheck.model.units import format_duration
from leakcheck.process.channels import Channels
from leakcheck.process.context import Context
from leakcheck.process.poller import OutOfTime
from leakcheck.profile import Profile
from leakcheck.recording.manifest import Manifest
from leakcheck.recording.storage import RunWriter

RUNS = Path(".leakcheck")
SWITCH_SECONDS = 1e-4  # each system call of a reading waits this long for the importing thread
# A wait is a hang when it is overdue by this long, and by this many of the slowest job seen.
HANG_SECONDS, HANG_JOBS = 1.0, 5


@dataclass(frozen=True)
class Order:
    profile: Profile
    mode: str
    folder: Path
    began: float  # on the monotonic clock; the budget counts from here
    repeat: str


def import_in_the_background() -> None:
    """For a controller with a process of its own, while the target starts and the first jobs go."""
    usual = sys.getswitchinterval()

    def load() -> None:
        statsmodels()
        sys.setswitchinterval(usual)

    sys.setswitchinterval(SWITCH_SECONDS)
    threading.Thread(target=load, daemon=True).start()


def new_run_folder() -> Path:
    try:
        RUNS.mkdir(exist_ok=True)
        (RUNS / ".gitignore").write_text("*\n")
        made = tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=RUNS)
    except OSError as error:
        raise UsageError(f"Cannot save the run in {RUNS}: {error.strerror}. Use --out.") from None
    return RUNS / Path(made).name


def _manifest(order: Order) -> Manifest:
    machine: dict[str, object] = {
        "platform": f"{platform.system()} {platform.release()}",
        "cpus": os.cpu_count(),
        "processor": platform.machine(),
        "python": platform.python_version(),
        "leakcheck": metadata.version("leakcheck-soak"),
    }
    started, profile = datetime.now().astimezone().isoformat(timespec="seconds"), order.profile
    return Manifest(
        profile.to_record(),
        order.mode,
        started,
        machine,
        budget=profile.budget,
        launched=bool(profile.target.command),
        repeat=order.repeat,
    )


def _describe_instruments(session: Session) -> None:
    target, writer = session.target, session.writer
    serving = [runtime for pid, runtime in target.runtimes.items() if pid in target.serving()]
    collected = any(each.collects for each in serving) or bool(session.profile.target.collect)
    writer.update(
        machine=writer.manifest.machine | getattr(target.driver, "versions", {}),
        collected=collected,
        idle_cpu=session.driver.idle_cpu,
    )
    if not (tree := target.program.tree):
        return
    if not collected:
        writer.note(
            "no_collection",
            "No collection can be forced in this service, so it is judged from outside, at a"
            " coarser resolution. `jvm`, `pprof` or `collect` in a profile can change that.",
        )
    elif not session.limits.latest.live:
        writer.note("no_exact_counters", "With no exact counter here, RSS sets the resolution.")
    if not tree.linux:
        writer.note("not_linux", "Outside Linux, memory is psutil's RSS, shared pages and all.")


def _hang(session: Session) -> WorkloadError | None:
    overdue = session.clock() - session.expected_by
    usual = max(session.slowest_job, session.read_seconds)
    if session.jobs and overdue < max(HANG_SECONDS, HANG_JOBS * usual):
        return None
    budget = format_duration(session.profile.budget)
    what = "A job had not returned" if session.monitor.workers else "The target had not answered"
    message = f"{what} when the budget of {budget} ended: it hangs, or needs a larger --budget."
    if place := session.driver.stuck_at():
        message += f" It was at:\n{place.rstrip()}"
    return WorkloadError(message)


def _wind_down(session: Session) -> None:
    session.poller.deadline, session.poller.on_tick = math.inf, lambda: None
    session.driver.tear_down()
    if errors := session.writer.manifest.errors:
        commonest = max(errors, key=lambda outcome: errors[outcome].count)
        session.target.context.words.append(session.error_words[commonest])


def _experiment(session: Session, mode: str, cleanup: contextlib.ExitStack) -> None:
    cleanup.callback(session.monitor.flush)
    cleanup.callback(_wind_down, session)
    runner, target = Runner(session, mode), session.target
    try:
        if target.endpoint:
            statsmodels()  # an import under way would take the GIL from the HTTP driver
        target.await_ready()
        session.take_first_reading()
        _describe_instruments(session)
        ending = runner.reach_verdict()
    except OutOfTime:
        if hang := _hang(session):
            raise hang from None
        ending = Ending.BUDGET
    target.require_alive()
    if target.endpoint:
        target.endpoint.verify()
    session.writer.update(ending=ending)
    session.end_recording()
    runner.explain()


def _telling(target: Target) -> Callable[[Progress], None]:
    """Progress, for a caller that shows it."""
    driver = target.driver
    assert isinstance(driver, FunctionDriver)
    return lambda now: driver.link.send(["progress", vars(now)]) if driver.ready else None


def conduct(
    order: Order, on_progress: Callable[[Progress], None] | None, hosted: Channels | None = None
) -> Words:
    """Records a run. With no `on_progress`, a caller that hosts the jobs is told of it."""
    profile, redact, keep = (
        order.profile,
        order.profile.redactor(),
        order.profile.target.keep_output,
    )
    writer, context = RunWriter(order.folder, _manifest(order), redact), Context()
    child, output = None, ""
    try:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(context.close)
            target = launch(context, profile, order.mode == "watch", order.folder, hosted)
            child, on_progress = target.program.child, on_progress or _telling(target)
            try:
                if target.driver:
                    session = Session(target, writer, profile, order.began, on_progress)
                    _experiment(session, order.mode, cleanup)
                else:
                    Watcher(target, writer, profile, on_progress).watch()
            except WorkloadError as error:
                writer.update(ending=Ending.FAULT, fault=str(error))
                context.words.append(error.words)
            output = child.last_output() if child else ""
    finally:
        words = Words(redact("\n".join(filter(None, context.words))), redact(output))
        notices = (*writer.manifest.notices, *context.notices)
        writer.update(notices=notices, words=words if keep else Words())
        writer.close(child.output if keep and child else "")
    return words
