"""The order of the experiments, and the rule for stopping."""

import dataclasses
from collections.abc import Callable

from leakcheck.analysis import work
from leakcheck.analysis.capacity import steps
from leakcheck.analysis.gauges import gauges_for
from leakcheck.analysis.memory import judge_memory
from leakcheck.experiment import attribute, confirm, sites, soak
from leakcheck.experiment.session import Session
from leakcheck.experiment.step import Stepper
from leakcheck.model.errors import WorkloadError
from leakcheck.model.findings import Memory, Verdict
from leakcheck.model.records import DeclaredCache, Ending, Phase
from leakcheck.model.units import MIB, format_size
from leakcheck.targets.pump import OutOfTime

STEP_SHARE = {"run": 0.25, "step": 0.5}  # of the budget, for the first two cycles
LAST_CALL = 0.5  # of the budget: later, there would be no time to see what emptied caches leave
TO_SEE_A_PLATEAU = 1.7  # times as long as the filling took
CLEARED_SECONDS = 2.8  # of soak with the caches emptied, for enough readings to judge
EXPLAIN_SHARE, EXPLAIN_SECONDS = 0.15, 4.0  # kept back from a leak or cache, to find its site
# Growth that the emptied caches do not explain may be bursts, which take longer to show again.
UNEXPLAINED_BYTES, UNEXPLAINED_SECONDS = MIB, 10.0


class Plan:
    def __init__(self, session: Session, mode: str) -> None:
        self._session, self._mode = session, mode
        self._soaker = soak.Soaker(session, session.profile.soak_concurrency)
        self._caches_tested = self._readings_are_final = False
        self._may_fail_at = self._may_pass_at = 0.0

    def explain(self, ending: Ending) -> None:
        """Looks for the route and the lines behind a final verdict, which it cannot change."""
        session, concurrency = self._session, self._soaker.concurrency
        memory = self._judge(ending)
        if memory.verdict not in (Verdict.LEAK, Verdict.CACHE):
            return
        try:
            if memory.leak and len(session.target.routes) > 1:
                attribute.weigh_routes(session, concurrency, memory.leak.gauge)
            if session.time_left() > 0:
                session.recorder.manifest.sites = sites.find_sites(
                    session, concurrency, memory.leak
                )
        except OutOfTime:
            session.note("no_sites", "The budget ended during the search for the site.")
        except WorkloadError as error:
            session.note("no_sites", f"The search for the site failed. {error}")

    def reach_verdict(self) -> Ending:
        session, load = self._session, self._session.profile.load
        soak.warm_up(session, session.profile.soak_concurrency)
        if self._mode == "soak":
            soak.ramp(session, session.profile.soak_concurrency, Phase.SOAK)
            return self._until_decided(self._soaker.stretch)
        soak.ramp(session, 1, Phase.WARMUP)
        stepper = Stepper(session, STEP_SHARE[self._mode] * session.time_left())
        stepper.explore()
        # The highest load that works shows the most leaks: it has contention, and the most jobs.
        working = min(stepper.top, work.highest_working_level(session.samples()))
        self._soaker = soak.Soaker(session, load.concurrency or working)
        if self._mode == "step":
            return self._until_decided(stepper.cycle)
        ending = self._begin_with(self._soaker.stretch)
        if ending == Ending.DECIDED and not self._judge().growing and self._a_cycle_left_more():
            return self._begin_with(stepper.cycle)
        return ending

    def _begin_with(self, advance: Callable[[], None]) -> Ending:
        if self._session.can_go_on():
            advance()
        return self._until_decided(advance)

    def _until_decided(self, advance: Callable[[], None]) -> Ending:
        session = self._session
        while session.time_left() > 0:
            memory = self._judge()
            if self._needs_challenge(memory):
                self._challenge()
                memory = self._judge()
            if self._at_limit(memory):
                self._note_limit()
                return Ending.LIMIT
            if self._readings_are_final:
                return Ending.DECIDED if memory.conclusive else Ending.BUDGET
            earliest = self._may_fail_at if memory.growing else self._may_pass_at
            if memory.conclusive and session.clock() >= earliest:
                return Ending.DECIDED
            if self._time_to_explain():
                return Ending.BUDGET
            advance()
        return Ending.LIMIT if session.allowance.full else Ending.BUDGET

    def _time_to_explain(self) -> bool:
        session = self._session
        reserve = min(EXPLAIN_SHARE * session.profile.budget, EXPLAIN_SECONDS)
        wanted = (Verdict.LEAK, Verdict.CACHE)
        return session.time_left() < reserve and self._judge(Ending.BUDGET).verdict in wanted

    def _judge(self, ending: Ending = Ending.DECIDED) -> Memory:
        """The verdict if the run ended now."""
        session = self._session
        ending = Ending.LIMIT if session.allowance.full or session.exhausted else ending
        manifest = dataclasses.replace(session.recorder.manifest, ending=ending)
        return judge_memory(
            session.samples(), session.recorder.processes(), manifest, session.profile, None
        )

    def _at_limit(self, memory: Memory) -> bool:
        session = self._session
        return bool(session.allowance.full) or (session.exhausted and memory.growing)

    def _a_cycle_left_more(self) -> bool:
        """A leak that needs the load to change, or to be low, is not seen in the soak."""
        manifest = self._session.recorder.manifest
        feet = steps(self._session.samples()).query("concurrency == 1").groupby("cycle").last()
        more = any(
            (feet[gauge.column].diff() > gauge.leeway).any() for gauge in gauges_for(manifest)
        )
        return more and not (self._session.cleared or manifest.drift)

    def _needs_challenge(self, memory: Memory) -> bool:
        session = self._session
        if session.cleared or (session.clock() < self._may_fail_at and not self._at_limit(memory)):
            return False
        if self._at_limit(memory) or (memory.verdict == Verdict.LEAK and memory.conclusive):
            return True
        late = session.clock() > LAST_CALL * session.profile.budget
        return memory.growing and late and not self._caches_tested

    def _challenge(self) -> None:
        """Gives the growth its chance to turn out a backlog, an expiry or a declared cache."""
        session, concurrency = self._session, self._soaker.concurrency
        growing = confirm.survey(session, concurrency)
        confirm.rest(session, concurrency)
        self._caches_tested = True
        if not growing:
            return
        # A ceiling that can be measured within the budget is not projected.
        full_at = session.clock() * max(cache.capacity / cache.entries for cache in growing)
        if full_at * TO_SEE_A_PLATEAU < session.last_start and not session.allowance.full:
            self._may_fail_at = full_at * TO_SEE_A_PLATEAU
        elif weighed := confirm.weigh(session, growing):
            self._soak_behind(weighed)

    def _soak_behind(self, emptied: list[DeclaredCache]) -> None:
        session = self._session
        if confirm.entries_grow(session, self._soaker.concurrency, emptied):
            names = ", ".join(cache.name for cache in emptied)
            session.note(
                "entries_grow", f"The entries of {names} keep growing, so its size bounds nothing."
            )
            self._readings_are_final = True  # emptying it has spoilt any further ones
            return
        session.recorder.manifest.caches = emptied
        session.cleared = [cache.name for cache in emptied]
        self._soaker.restart()
        self._soaker.stretch()
        unexplained = confirm.freed(session.allowance.latest, session.allowance.baseline)
        patience = UNEXPLAINED_SECONDS if unexplained > UNEXPLAINED_BYTES else CLEARED_SECONDS
        self._may_fail_at = session.clock() + CLEARED_SECONDS
        self._may_pass_at = session.clock() + patience

    def _note_limit(self) -> None:
        session = self._session
        if (full := session.allowance.full) == "rss":
            stop = format_size(session.monitor.stop)
            session.note("safety_stop", f"Stopped at the safety stop of {stop} (--max-memory).")
        else:
            session.note("resource_limit", f"Stopped at the limit on {full or 'a resource'}.")
