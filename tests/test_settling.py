"""What a quiet that the budget cuts short says, on scripted readings."""

from types import SimpleNamespace

import pytest

from leakcheck.experiment import settle
from leakcheck.model.records import Reading

NOISE = [0, -7, -4, 3, -5, -9, -2, 2, -11, 0, -13, -6]
BACKLOG = list(range(0, -24, -2))


@pytest.mark.parametrize(("kilobytes", "settled"), [(NOISE, True), (BACKLOG, False)])
def test_noise_is_no_backlog(kilobytes, settled, monkeypatch):
    pauses = []
    poller = SimpleNamespace(pause=pauses.append)
    settler = settle.Settler(SimpleNamespace(context=SimpleNamespace(poller=poller)), budget=300)
    settler.live = lambda: 0
    settler.collect_and_read = lambda: Reading(live=10**8 + 1000 * kilobytes[len(pauses)])
    monkeypatch.setattr(settle, "time", SimpleNamespace(monotonic=lambda: len(pauses) / 4))
    assert settler.settle(latest=(len(kilobytes) - 1) / 4, rest=True).settled == settled
