"""Every threshold of the memory verdict, with its reason."""

from dataclasses import dataclass, replace

from leakcheck.model import fingerprint
from leakcheck.model.evidence import Site
from leakcheck.model.readings import Gauge
from leakcheck.model.units import KIB, MIB, LeakRate

# Gauges: the steady rise that is a leak, and the unsteady one that is ordinary.

# A pool opens up to one for each job in flight, at a time of its choosing.
PROCESSES, THREADS, FDS, GOROUTINES = (
    Gauge(name, 5, 2, name, may_be_cache=False, per_worker=1)
    for name in ("processes", "threads", "fds", "goroutines")
)
CONTEXTS, PAGES = (replace(FDS, column=n, resource=n, per_worker=0) for n in ("contexts", "pages"))
# Exact, but the interpreter's own tables resize now and then.
COUNTED = Gauge("live", 8 * KIB, 64 * KIB, per_thread=12 * KIB)
FILES = replace(COUNTED, column="ram_files", tolerance=COUNTED.leeway, per_thread=0)  # whole pages
# Read from outside, memory also moves as stacks deepen and an allocator's newest MiB is touched.
RESIDENT = Gauge("uncounted", 2 * MIB, 2 * MIB)
UNCOUNTED = replace(RESIDENT, tolerance=256 * KIB)  # which leaves the allocators' heaps out
# A compiler that runs beside the program adds its notes to the heap for minutes.
MANAGED = Gauge("live", MIB, RESIDENT.leeway)
# Fragmentation, and a managed heap's own sizing, are large and slow.
SELF_SIZED = Gauge("uncounted", 32 * MIB, 32 * MIB, may_be_cache=False)
UNUSED = replace(SELF_SIZED, column="unused", in_use=False)
# A thread reserves a stack and an arena.
ADDRESSES = Gauge("virtual", 512 * MIB, 512 * MIB, "memory", False, False, per_thread=72 * MIB)
PLAYWRIGHT_DRIFT = 64 * KIB  # what its client, its driver and Chromium keep of a healthy job

# From outside, a heap that sizes itself may be all room, in which a leak does not show.
ROOMY = replace(RESIDENT, may_be_cache=False, room=1)

OF_A_TREE = (PROCESSES, THREADS, FDS, FILES, ADDRESSES)
OF_A_RUNTIME = {
    "cpython": (COUNTED, UNCOUNTED, UNUSED),
    "playwright": (
        replace(COUNTED, drift=PLAYWRIGHT_DRIFT / 6),
        UNCOUNTED,
        replace(MANAGED, column="page_heap"),
    ),
    "browser": (replace(SELF_SIZED, drift=PLAYWRIGHT_DRIFT),),
    "node": (MANAGED, SELF_SIZED),
    "node with playwright": (CONTEXTS, PAGES, replace(MANAGED, drift=PLAYWRIGHT_DRIFT), SELF_SIZED),
    "jvm": (MANAGED, SELF_SIZED),
    "go": (GOROUTINES, MANAGED, SELF_SIZED),
    "node from outside": (ROOMY,),
    "go from outside": (ROOMY,),
    "jvm from outside": (replace(SELF_SIZED, room=ROOMY.room),),
    "unknown": (RESIDENT,),
}

# The floor.

FLOOR_POINTS = 72  # enough to show a week's daily cycle, and quick to fit
LOW_SHARE = 0.2  # each point is this quantile of its stretch: under the spikes, above a brief dip
SUDDEN = 6.0  # times the usual change between readings, which noise does not reach
GAP = 1.8  # times the usual spacing: at least one reading is missing
LEAST_READINGS = 6  # for a level, a rate and the noise, after a warm-up
LEAST_JOBS, LEAST_SECONDS = 15, 3.0  # less cannot tell warm-up from growth
MOST_LIVES = 16  # that are judged one by one, longest first; the rest are laid over each other
TAIL = 0.1  # of the readings: a shorter end is an exit or a pause, and shows no trend of its own

# The fit. Prices are in deviance: the more forms a term can take, the more easily it fits noise.

WARM_UPS = (1 / 32, 1 / 4, 1 / 2, 5 / 8)  # the shares of the exposure that may be left out
PLATEAU = 1 - WARM_UPS[-1]  # the last part, which a pass is level in: more than a week's weekend
SHARPER = 2.0  # a shorter window is used only if it has this many times less noise
GRAINS = 16  # no fit is credited with more precision than this part of the tolerance
LOAD_PRICE, CYCLE_PRICE, SHAPE_PRICE = 2.0, 6.0, 15.0
WANDER_PRICE = 3.0  # noise that is a random walk can imitate any trend
READINGS_PER_TERM = 5
STAIRS, STAIR_SHARE = 4, 1 / 20  # so many steps, each this share of the largest, may be a habit

# The verdict.

FALSE_ALARMS = 0.001  # for a whole run or input, shared equally among its gauges and lives
SIGMAS = 3.0  # a difference of this many standard errors is not noise
FINEST_RATE = 0.5  # bytes a job; nothing that a job allocates is smaller, unless it is rare
MOSTLY = 0.5  # of a rise, a time or the memory: the point from which one thing stands for it
PAUSE = 2.5  # a plateau outlasts earlier pauses by this; a doubling table's grow by 2
FULL = 0.01  # a cache that adds less than this share of itself, unsteadily, has filled
SPILL = 0.05  # of a cache's growth, which its tables and the allocator add to it
MATERIAL = MIB  # the least that is worth calling a cache or a backlog
ORDINARY_SWING, SWING_PER_WORKER = 4 * MIB, 192 * KIB  # of any busy process
SAFE_SHARE = 0.8  # of the memory limit, for advice on concurrency

# The heap's evidence.

CENSUSES = 3  # of growth in a row: one step, or a table that resizes, is no habit
SAME_PACE = 0.1  # two paces that differ by less than this share are one
POOL = 4  # entries for each job in flight, which is more than a pool that is filling adds
KEYS_SECONDS = 4.0  # for keys to recur, before a table that never forgets is called a leak


@dataclass(frozen=True)
class Policy:
    """What the user allows, and where this judgement stands among a run's looks."""

    max_leak: LeakRate | None = None
    cache_bound: float | None = None
    final: bool = True  # only a run's last look may call a trend a leak
    at_limit: bool = False  # so that nothing that is allowed can excuse the growth
    tests: int = 1  # that share the false alarms
    accepted: tuple[tuple[str, LeakRate], ...] = ()  # each known leak's fingerprint and rate
    sites: tuple[Site, ...] = ()  # which complete a fingerprint

    def accepts(self, name: str) -> LeakRate | None:
        return next((rate for known, rate in self.accepted if fingerprint.same(known, name)), None)

    def limit_on(self, gauge: Gauge) -> LeakRate | None:
        known = self.accepts(fingerprint.of_gauge(gauge.column, self.sites))
        return known or (self.max_leak if gauge.resource == "memory" else None)
