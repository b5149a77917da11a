"""The step-load controller: up and down by doubling, then between steps around the knee."""

from leakcheck.analysis.capacity.steps import level_to_refine
from leakcheck.experiment.policy import CYCLES
from leakcheck.experiment.resource_limits import JOBS_PER_WORKER
from leakcheck.experiment.session import Session
from leakcheck.model.records import Phase

REFINEMENTS = 5
SHORTEST_STEP, SHORTEST_SERVICE_STEP = 0.03, 0.1  # seconds; a service has to be connected to
OVERRUN = 1.5  # of a cycle's share of the time, which only slow jobs or readings use
STEPS_IN_ALL = 27  # two cycles to 32, and the refinements


class Stepper:
    def __init__(self, session: Session, seconds: float) -> None:
        """The first cycles and the refinement are planned to take at most `seconds`."""
        self.cycles = 0
        self.top = session.profile.top_step
        self._session, self._end = session, session.clock() + seconds
        shortest = SHORTEST_SERVICE_STEP if session.profile.target.is_service else SHORTEST_STEP
        wanted = max(shortest, JOBS_PER_WORKER * session.work.p50)
        self._step_seconds = min(wanted, seconds / STEPS_IN_ALL)
        self._cycle_seconds = seconds / CYCLES * OVERRUN

    def _step(self, level: int) -> float:
        """Runs one step, and gives the time that it took."""
        began = self._session.clock()
        self._session.advance(Phase.STEP, level, self._step_seconds, cycle=self.cycles)
        return self._session.clock() - began

    def _stop_at(self, level: int, why: str) -> None:
        self.top = level
        self._session.writer.note(
            "steps_capped", f"The steps stopped at a concurrency of {level}: {why}"
        )

    def _check_room_above(self, level: int, climbed: float, took: float) -> None:
        """The next step may hold twice the memory and take twice the time."""
        monitor, floor = self._session.monitor, self._session.limits.latest.rss
        if monitor.passed_stop:
            self._stop_at(max(1, level // 2), "more would pass --max-memory.")
        elif level >= self.top:
            return
        elif floor + 2 * (monitor.peak - floor) > monitor.stop > 2 * floor:
            self._stop_at(level, "more would pass --max-memory.")
        elif self.cycles == 1 and level > 1 and 2 * (climbed + took) > self._cycle_seconds:
            self._stop_at(level, "more would not fit in the budget.")

    def _climb(self) -> list[int]:
        session, levels, began = self._session, [], self._session.clock()
        level = 1
        while session.can_go_on():
            took = self._step(level)
            levels.append(level)
            self._check_room_above(level, session.clock() - began, took)
            if level >= self.top:
                break
            level = min(2 * level, self.top)
        return levels

    def cycle(self) -> None:
        self.cycles += 1
        session, began = self._session, self._session.clock()
        for level in reversed(self._climb()[:-1]):
            # Where readings are slow, the way down is taken in one step.
            in_time = session.clock() - began < self._cycle_seconds / 2
            if session.can_go_on() and (in_time or level == 1):
                self._step(level)
        if self.cycles == CYCLES:
            self._refine()

    def _refine(self) -> None:
        for _ in range(REFINEMENTS):
            level = level_to_refine(self._session.writer.so_far().samples)
            if level is None or not self._session.can_go_on() or self._session.clock() > self._end:
                break
            for _ in range(CYCLES):
                self._step(level)
