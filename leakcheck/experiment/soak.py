"""The soak runner: constant load, with readings spaced to suit the job and the collector."""

from leakcheck.analysis.memory.policy import CENSUSES, TAIL
from leakcheck.experiment.policy import time_to_explain
from leakcheck.experiment.session import Session
from leakcheck.model.records import Phase
from leakcheck.model.units import MIB

SHORTEST_STRETCH, LONGEST_STRETCH = 0.05, 60.0  # seconds
READINGS_PER_AGE = 24  # stretches lengthen with the run, so its late half has about 16 readings
LOAD_PER_READING = 3  # times the cost of a reading, so that most of the budget goes to jobs
# One stretch runs on without a pause, to show the backlog or garbage that production would see.
UNBROKEN_SHARE, UNBROKEN_DRAIN_SHARE = 0.2, 0.1  # of the shortest soak, and of the budget
PILES_UP = 8 * MIB  # above the floor, within a stretch
# Where work piles up, lengthening stretches would raise its high-water mark like a leak. So a long
# one comes first, and the rest have fewer jobs, until readings would be too many to keep.
HIGH_WATER_SECONDS, UNDER_HIGH_WATER, HIGH_WATER_HOLDS = 2.5, 0.6, 600.0


def warm_up(session: Session, concurrency: int) -> None:
    """Runs any --warmup."""
    load = session.profile.load
    began = session.clock()
    while session.can_go_on():
        jobs, seconds = (
            load.warmup_jobs - session.jobs,
            load.warmup_seconds - (session.clock() - began),
        )
        if jobs <= 0 and seconds <= 0:
            break
        allowed = min(jobs, session.limits.jobs(concurrency)) if jobs > 0 else None
        session.advance(
            Phase.WARMUP, concurrency, seconds if seconds > 0 else LONGEST_STRETCH, jobs=allowed
        )


def ramp(session: Session, concurrency: int, phase: Phase) -> None:
    """Lengthens stretches until time ends them, or a resource does."""
    while session.can_go_on():
        allowed = session.limits.jobs(concurrency)
        work = session.advance(phase, concurrency, SHORTEST_STRETCH)
        if work.completed < allowed or session.limits.jobs(concurrency) < 2 * allowed:
            return


class Soaker:
    def __init__(self, session: Session, concurrency: int) -> None:
        self._session, self.concurrency = session, concurrency
        self._began = session.clock()
        self._unbroken_done = False
        self._most_jobs = 0

    def _unbroken(self, seconds: float) -> None:
        budget = self._session.profile.budget
        self._session.advance(
            Phase.SOAK,
            self.concurrency,
            min(seconds, budget / READINGS_PER_AGE),
            drain_seconds=UNBROKEN_DRAIN_SHARE * budget,
        )

    def stretch(self) -> None:
        session, budget = self._session, self._session.profile.budget
        if not (self._unbroken_done or session.writer.manifest.censuses):
            self._unbroken_done = True
            self._unbroken(UNBROKEN_SHARE * session.profile.load.pass_after)
            swing = session.monitor.peak - session.limits.latest.rss
            if swing > PILES_UP and session.can_go_on() and not session.monitor.passed_stop:
                self._unbroken(HIGH_WATER_SECONDS)
                self._most_jobs = max(
                    self.concurrency, int(UNDER_HIGH_WATER * session.work.completed)
                )
        else:
            censuses, cost = session.writer.manifest.censuses, session.read_seconds
            worthwhile = min(LOAD_PER_READING * cost, budget / READINGS_PER_AGE / 2)
            if censuses and censuses[-1].time == session.last.time:
                # The first few are wanted soon, as they may be all that a proof needs.
                taken = min(censuses[-1].ended - censuses[-1].time, budget / READINGS_PER_AGE * 2)
                worthwhile = worthwhile + taken if len(censuses) > CENSUSES else TAIL * taken
            arrival = 1 / session.profile.load.rate if session.profile.load.rate else 0
            wanted = max(worthwhile, (session.clock() - self._began) / READINGS_PER_AGE)
            # A late stretch leaves its reading time to settle, and a growth time to be explained.
            reserve = time_to_explain(budget)
            room = max(session.time_left() - reserve, TAIL * reserve)
            seconds = max(SHORTEST_STRETCH, arrival, min(wanted, room))
            jobs = session.limits.jobs(self.concurrency)
            if self._most_jobs and session.clock() < HIGH_WATER_HOLDS:
                jobs = min(jobs, self._most_jobs)
            session.advance(Phase.SOAK, self.concurrency, min(seconds, LONGEST_STRETCH), jobs=jobs)
        if session.monitor.passed_stop and not session.limits.full and self.concurrency > 1:
            self.concurrency //= 2
            session.writer.note(
                "concurrency_lowered",
                "Jobs in flight reached --max-memory, so the soak went on with fewer.",
            )

    def rest(self) -> None:
        """A few jobs, and then a quiet that is long enough for a backlog to drain."""
        jobs = min(self.concurrency, self._session.limits.jobs(self.concurrency))
        self._session.advance(Phase.SOAK, self.concurrency, SHORTEST_STRETCH, jobs=jobs, rest=True)
