"""Every kind of leak and non-leak, in real processes. `benchmarks/kinds.py` uses full budgets."""

import pytest
from conftest import WORKLOADS, judged
from workloads.kinds import KINDS, faults

# These need time to show their nature; the rest are cut short to keep the suite quick.
BUDGETS = {
    "rare_bursts": "20s",
    "entries_that_expire": "15s",
    "lru_too_large_to_fill": "18s",
    "behind_a_filling_cache": "18s",
    "late_initialisation": "30s",
    "finite_memo": "30s",
    "draining_backlog": "20s",
    "shared_mmap_to_the_limit": "60s",
    "flushed_by_a_slow_timer": "60s",
    "inside_a_bounded_cache": "18s",
    "in_a_hot_entry": "18s",
    "a_deque_for_each_user": "18s",
    "fragmentation": "10s",
}
# The largest pool is the hardest, and the others here take the whole budget.
BENCHMARK_ONLY = ("pool_of_3", "pool_of_12", "beside_a_flushed_batch", "entries_that_expire_slowly")


@pytest.mark.parametrize("name", [name for name in KINDS if name not in BENCHMARK_ONLY])
def test_kind(name):
    mode, budget = ("step", "60s") if "knee" in KINDS[name] else ("soak", BUDGETS.get(name, "9s"))
    result = judged(mode, f"{WORKLOADS / 'kinds.py'}:{name}", "--budget", budget)
    assert faults(KINDS[name], result) == []
