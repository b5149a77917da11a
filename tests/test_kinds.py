"""Each probe, in real processes. `test_replay.py` has every kind, as it was recorded."""

import pytest
from conftest import WORKLOADS, judged
from workloads.kinds import KINDS, faults

LIVE = (
    *("byte_budget", "five_minute_expiry", "kept_alive_by_a_timer"),
    *("expiry_on_read_alone", "index_that_eviction_forgets"),
)


@pytest.mark.parametrize("name", LIVE)
def test_kind(name):
    assert faults(KINDS[name], judged("soak", f"{WORKLOADS / 'kinds.py'}:{name}")) == []
