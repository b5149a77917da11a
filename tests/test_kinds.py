"""Each probe, in real processes. `test_replay.py` has every kind, as it was recorded."""

import pytest
from conftest import WORKLOADS, judged
from workloads.kinds import KINDS, faults

LIVE = (
    *("lru_too_large_to_fill", "byte_budget", "five_minute_expiry", "kept_alive_by_a_timer"),
    *("expiry_on_read_alone", "index_that_eviction_forgets", "beside_expiring_entries"),
    *("held_in_flight", "pool_of_22"),
)
BY_THE_TREND = ("in_a_child_process",)  # which takes the whole budget


def soak(name, *options):
    mode = "step" if "knee" in KINDS[name] else "soak"
    return judged(mode, f"{WORKLOADS / 'kinds.py'}:{name}", *options)


@pytest.mark.parametrize("name", LIVE + BY_THE_TREND)
def test_kind(name):
    assert faults(KINDS[name], soak(name, "--budget", 8 if name in BY_THE_TREND else 60)) == []
