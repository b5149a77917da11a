"""A whole run: start the target, carry out the plan, and leave a saved run and no process."""

import contextlib
import math
import os
import platform
import tempfile
from collections.abc import Callable
from datetime import datetime
from importlib import metadata
from pathlib import Path

from leakcheck.experiment.plan import Plan
from leakcheck.experiment.session import Progress, Session
from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.records import Ending, Manifest
from leakcheck.model.units import format_duration
from leakcheck.profile import Profile
from leakcheck.recording import Recorder
from leakcheck.targets.base import Target
from leakcheck.targets.function import FunctionTarget
from leakcheck.targets.pump import OutOfTime

RUNS = Path(".leakcheck")
# A wait is a hang when it is overdue by this long, and by this many of the slowest job seen.
HANG_SECONDS, HANG_JOBS = 1.0, 5


def new_run_folder() -> Path:
    try:
        RUNS.mkdir(exist_ok=True)
        (RUNS / ".gitignore").write_text("*\n")
        return Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=RUNS))
    except OSError as error:
        raise UsageError(
            f"Cannot save the run in {RUNS}: {error.strerror}. Choose a folder with --out."
        ) from None


def _manifest(profile: Profile, mode: str) -> Manifest:
    machine: dict[str, object] = {
        "platform": platform.platform(),
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        "leakcheck": metadata.version("leakcheck-soak"),
    }
    return Manifest(
        profile.to_record(),
        mode,
        datetime.now().astimezone().isoformat(timespec="seconds"),
        machine,
    )


def _describe_instruments(session: Session) -> None:
    target, manifest = session.target, session.recorder.manifest
    manifest.machine |= target.versions
    manifest.exact = any(counters.counts_malloc for counters in target.counters().values())
    if not target.tree.linux:
        session.note(
            "not_linux",
            "Outside Linux, memory is psutil's RSS: shared pages count in each process, and swap"
            " not at all.",
        )
    if not manifest.exact:
        session.note(
            "no_exact_counters",
            "Native allocations have no exact counter here, so they are judged by RSS, at a"
            " coarser resolution.",
        )


def _hang(session: Session) -> WorkloadError | None:
    overdue = session.clock() - session.expected_by
    if session.jobs and overdue < max(
        HANG_SECONDS, HANG_JOBS * max(session.slowest_job, session.read_seconds)
    ):
        return None
    budget = format_duration(session.profile.budget)
    what = "A job had not returned" if session.monitor.workers else "The target had not answered"
    place = session.target.stuck_at()
    message = f"{what} when the budget of {budget} ended: it hangs, or needs a larger --budget."
    message += f" It was at:\n{place.rstrip()}" if place else ""
    return session.target.child.failure(message) if session.target.child else WorkloadError(message)


def _measure(session: Session, mode: str) -> Ending:
    try:
        session.target.await_ready()
        _describe_instruments(session)
        return Plan(session, mode).carry_out()
    except OutOfTime:
        if hang := _hang(session):
            raise hang from None
        return Ending.BUDGET


def _wind_down(target: Target) -> None:
    target.pump.deadline, target.pump.on_tick = math.inf, lambda: None
    target.tear_down()


def conduct(
    profile: Profile, mode: str, folder: Path, on_progress: Callable[[Progress], None], began: float
) -> None:
    """Records a run in `folder`. The budget counts from `began`, on the monotonic clock."""
    target = FunctionTarget(profile)
    manifest = _manifest(profile, mode)
    recorder = Recorder(folder, manifest)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(lambda: recorder.close(target.child.output if target.child else ""))
        cleanup.callback(lambda: manifest.notices.extend(target.notices))
        cleanup.callback(target.close)
        target.launch()
        session = Session(target, recorder, profile, began, on_progress)
        cleanup.callback(session.monitor.flush)
        cleanup.callback(_wind_down, target)
        try:
            manifest.ending = _measure(session, mode)
        except WorkloadError as error:
            manifest.ending, manifest.fault = Ending.FAULT, str(error)
