"""A service on other machines: Locust loads it, and Prometheus has its memory."""

from leakcheck import profile
from leakcheck.model.records import Notice
from leakcheck.sampling.fleet import Fleet
from leakcheck.sampling.prometheus import Prometheus
from leakcheck.targets.swarm import Swarmed

SCRAPE_MARGIN = 1.1  # scrapes are not exactly on time


class FleetTarget(Swarmed):
    local = False

    def __init__(self, plan: profile.Profile) -> None:
        super().__init__()
        target = plan.target
        assert target.prometheus and target.query
        self.prepare_swarm(plan)
        self._interval, self.pid = target.scrape_interval, 0
        server = Prometheus(target.prometheus, target.query, plan.series.timeout)
        self.tree = Fleet(server, plan.series.unit, self._interval)

    def launch(self) -> None:
        self.tree.read({})  # a wrong query is found before any load is sent
        trust = "Nothing shows that the series of --query are the processes behind --url."
        self.notices.append(Notice("unverified_fleet", trust))

    def await_ready(self) -> None:
        self.start_swarm()

    def collect(self) -> None:
        """Waits in the quiet for a scrape that saw it."""
        self.pump.pause(SCRAPE_MARGIN * self._interval)
