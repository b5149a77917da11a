"""A whole run: start the target, carry out the plan, and leave a saved run and no process."""

import contextlib
import math
import os
import platform
import tempfile
import time
from collections.abc import Callable
from datetime import datetime
from importlib import metadata
from pathlib import Path

from leakcheck.analysis import fit
from leakcheck.experiment.plan import Plan
from leakcheck.experiment.session import Session
from leakcheck.experiment.watch import watch
from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.records import Ending, Manifest, Progress, Words
from leakcheck.model.units import KIB, format_duration
from leakcheck.profile import Profile
from leakcheck.recording import TRACES, Recorder
from leakcheck.sampling import roles
from leakcheck.targets.base import Driven, Target
from leakcheck.targets.fleet import FleetTarget
from leakcheck.targets.function import FunctionTarget
from leakcheck.targets.process import ProcessTarget
from leakcheck.targets.pump import OutOfTime
from leakcheck.targets.service import ServiceTarget
from leakcheck.targets.swarm import SwarmedService

RUNS = Path(".leakcheck")
# A wait is a hang when it is overdue by this long, and by this many of the slowest job seen.
HANG_SECONDS, HANG_JOBS = 1.0, 5
# Playwright's client, its driver and Chromium's own processes keep this much when healthy, for each
# job and for each request or response that Playwright remembers.
PLAYWRIGHT_DRIFT = 64 * KIB


def new_run_folder() -> Path:
    try:
        RUNS.mkdir(exist_ok=True)
        (RUNS / ".gitignore").write_text("*\n")
        made = tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=RUNS)
    except OSError as error:
        raise UsageError(f"Cannot save the run in {RUNS}: {error.strerror}. Use --out.") from None
    return RUNS / Path(made).name


def _manifest(profile: Profile, mode: str) -> Manifest:
    machine: dict[str, object] = {
        "platform": platform.platform(),
        "cpus": os.cpu_count(),
        "processor": platform.machine(),
        "python": platform.python_version(),
        "leakcheck": metadata.version("leakcheck-soak"),
    }
    started = datetime.now().astimezone().isoformat(timespec="seconds")
    return Manifest(profile.to_record(), mode, started, machine)


def _describe_instruments(session: Session) -> None:
    target, manifest = session.target, session.recorder.manifest
    manifest.machine |= target.versions
    counters = target.counters()
    serving = [counters[pid] for pid in target.serving() & counters.keys()]
    manifest.exact = any(each.exact for each in serving)
    manifest.jit = any(each.exact and not each.counts_malloc for each in serving)
    manifest.collected = bool(serving or session.profile.target.collect)
    if roles.DRIVER in {target.tree.role(pid) for pid in target.tree.pids()}:
        manifest.drift = PLAYWRIGHT_DRIFT
    if not target.local:
        return
    if not manifest.collected:
        session.note(
            "no_collection",
            "No collection can be forced in this service, so it is judged from outside, at a"
            " coarser resolution. `collect` in a profile can name a command or path that does.",
        )
    elif not manifest.exact:
        session.note("no_exact_counters", "With no exact counter here, RSS sets the resolution.")
    if not target.tree.linux:
        session.note("not_linux", "Outside Linux, memory is psutil's RSS, shared pages and all.")


def _hang(session: Session) -> WorkloadError | None:
    overdue = session.clock() - session.expected_by
    usual = max(session.slowest_job, session.read_seconds)
    if session.jobs and overdue < max(HANG_SECONDS, HANG_JOBS * usual):
        return None
    budget = format_duration(session.profile.budget)
    what = "A job had not returned" if session.monitor.workers else "The target had not answered"
    message = f"{what} when the budget of {budget} ended: it hangs, or needs a larger --budget."
    if place := session.target.stuck_at():
        message += f" It was at:\n{place.rstrip()}"
    return WorkloadError(message)


def _wind_down(target: Driven) -> None:
    target.pump.deadline, target.pump.on_tick = math.inf, lambda: None
    target.tear_down()


def _experiment(session: Session, mode: str, cleanup: contextlib.ExitStack) -> Ending:
    cleanup.callback(session.monitor.flush)
    cleanup.callback(_wind_down, session.target)
    plan = Plan(session, mode)
    try:
        session.target.await_ready()
        if session.profile.target.url:
            fit.preload()  # an import under way would take the GIL from the HTTP driver
        session.take_first_reading()
        _describe_instruments(session)
        ending = plan.reach_verdict()
    except OutOfTime:
        if hang := _hang(session):
            raise hang from None
        ending = Ending.BUDGET
    session.target.verify()
    session.recorder.manifest.ending = ending
    session.end_recording()
    plan.explain(ending)
    return ending


def _target_for(profile: Profile, mode: str, folder: Path) -> Target:
    if mode == "watch":
        return ProcessTarget(profile.target)
    if profile.target.locust:
        return FleetTarget(profile) if profile.target.prometheus else SwarmedService(profile)
    return (
        ServiceTarget(profile) if profile.target.url else FunctionTarget(profile, folder / TRACES)
    )


def conduct(
    profile: Profile,
    mode: str,
    folder: Path,
    on_progress: Callable[[Progress], None],
    began: float,
    repeat: str,
    given: Target | None = None,
) -> Words:
    """Records a run in `folder`. The budget counts from `began`, on the monotonic clock."""
    target = given or _target_for(profile, mode, folder)
    manifest, redact, keep = (
        _manifest(profile, mode),
        profile.redactor(),
        profile.target.keep_output,
    )
    manifest.repeat = repeat
    recorder = Recorder(folder, manifest, redact)
    session, output = None, ""
    try:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(target.close)
            target.launch()
            try:
                if isinstance(target, Driven):
                    session = Session(target, recorder, profile, began, on_progress)
                    manifest.ending = _experiment(session, mode, cleanup)
                elif isinstance(target, ProcessTarget):
                    began = time.monotonic()
                    manifest.ending = watch(target, recorder, profile, began, on_progress)
            except WorkloadError as error:
                manifest.ending, manifest.fault = Ending.FAULT, str(error)
                target.words.append(error.words)
            output = target.child.last_output() if target.child else ""
    finally:
        manifest.notices += target.notices
        if session and manifest.errors:
            commonest = max(manifest.errors, key=lambda outcome: manifest.errors[outcome].count)
            target.words.append(session.error_words[commonest])
        words = Words(redact("\n".join(filter(None, target.words))), redact(output))
        manifest.words = words if keep else Words()
        recorder.close(target.child.output if keep and target.child else "")
    return words
