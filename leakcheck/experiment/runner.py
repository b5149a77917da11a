"""Carries out the policy's actions, and then explains what it found. Only this has a clock."""

from leakcheck.analysis.jobs import delivery
from leakcheck.analysis.runs import look
from leakcheck.experiment import soak
from leakcheck.experiment.policy import Action, Probe, Stop, next_action
from leakcheck.experiment.probes import heap, routes, sites
from leakcheck.experiment.session import Session
from leakcheck.experiment.steps import Stepper
from leakcheck.model.errors import WorkloadError
from leakcheck.model.records import Ending, Phase
from leakcheck.model.units import format_size
from leakcheck.process.poller import OutOfTime
from leakcheck.runtimes.runtime import CENSUS

STEP_SHARE = {"run": 0.25, "step": 0.5}  # of the budget, for the first two cycles
RUN_OUT = {"held": "memory", "fds": "descriptors", "ram_files": "room for RAM-backed files"}


class Runner:
    def __init__(self, session: Session, mode: str) -> None:
        self._session, self._mode = session, mode
        self._soaker: soak.Soaker | None = None
        self._stepper: Stepper | None = None

    @property
    def soaker(self) -> soak.Soaker:
        if not self._soaker:
            session, concurrency = self._session, self._session.profile.soak_concurrency
            if self._stepper:
                # The highest load that works shows the most: it has contention, and the most jobs.
                working = delivery.highest_working_level(session.writer.so_far().samples)
                concurrency = session.profile.load.concurrency or min(self._stepper.top, working)
            self._soaker = soak.Soaker(session, concurrency)
        return self._soaker

    def _cycle(self) -> None:
        if not self._stepper:
            self._stepper = Stepper(
                self._session, STEP_SHARE[self._mode] * self._session.time_left()
            )
        self._stepper.cycle()

    def _note_limit(self) -> None:
        session = self._session
        if (full := session.limits.full) == "rss":
            stop = format_size(session.monitor.stop)
            session.writer.note(
                "safety_stop", f"Stopped at the safety stop of {stop} (--max-memory)."
            )
        else:
            what = RUN_OUT.get(full, full or "room")
            session.writer.note("resource_limit", f"Stopped early, to leave the machine {what}.")

    def reach_verdict(self) -> Ending:
        session, soaking = self._session, self._mode == "soak"
        concurrency = session.profile.soak_concurrency
        soak.warm_up(session, concurrency)
        soak.ramp(session, *((concurrency, Phase.SOAK) if soaking else (1, Phase.WARMUP)))
        while not isinstance(action := next_action(session.writer.so_far()), Stop):
            if isinstance(action, Probe):
                (heap.take_census if action.name == CENSUS else heap.ask_timers)(session)
            elif session.time_left() <= 0:
                return Ending.BUDGET
            elif action == Action.CYCLE:
                self._cycle()
            else:
                self.soaker.rest() if action == Action.REST else self.soaker.stretch()
        if action.ending == Ending.LIMIT:
            self._note_limit()
        return action.ending

    def explain(self) -> None:
        """Looks for the route and the lines behind a final verdict, which it cannot change."""
        session, run = self._session, self._session.writer.so_far()
        if run.samples.empty:  # a short budget can end before the first reading
            return
        memory, note = look(run, run.manifest.ending).memory, session.writer.note
        try:
            if memory.leak and len(session.driver.routes) > 1:
                routes.weigh_routes(session, self.soaker.concurrency, memory.leak, run)
            if session.time_left() > 0 and (grows := sites.what_grows(memory)):
                sites.find_sites(session, self.soaker.concurrency, *grows)
        except OutOfTime:
            note("no_sites", "The budget ended during the search for the site.")
        except WorkloadError as error:
            note("no_sites", f"The search for the site failed. {error}")
