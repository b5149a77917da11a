import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import JOBS, findings, samples

from leakcheck.model.records import Ending
from leakcheck.model.units import KIB, MIB


def noise(size, seed=1):
    return lambda n: np.random.default_rng(seed).normal(0, size, len(n))


def filling(size, jobs):
    return lambda n: size * np.minimum(n / jobs, 1)


def doubling_table(n):
    return 24 * 2 ** np.ceil(np.log2(n))


LEAKS = {
    "linear": (lambda n: 32 * n, 32),
    "one byte": (lambda n: 1.0 * n, 1),
    "noisy": (lambda n: 32 * n + noise(100 * KIB)(n), 32),
    "stairs": (lambda n: n // 50_000 * MIB, MIB / 50_000),
    "with a doubling table": (lambda n: 64 * n + doubling_table(n), 98),
    "behind a cache": (lambda n: 16 * n + filling(50 * MIB, 0.4 * JOBS)(n), 16),
    "behind a saw": (lambda n: 64 * n + n % 17_000 * 200, 64),
    "under a taller saw": (lambda n: 32 * n + n % 61_000 * 200, 32),
    "half a tooth": (lambda n: 12 * n + n % 61_000 * 200, 12),
    "small, behind a late cache": (lambda n: n + filling(200 * MIB, 0.6 * JOBS)(n), 1),
    "with a one-off step": (lambda n: 16 * n + (n > 0.6 * JOBS) * 40 * MIB, 16),
}
BOUNDED = {
    "fills": filling(30 * MIB, 0.3 * JOBS),
    "fills late": filling(30 * MIB, 0.6 * JOBS),
    "finite keys": lambda n: 30 * MIB * (1 - np.exp(-n / 70_000)),
    "saw": lambda n: n % 130_000 * 100,
    "long saw": lambda n: n % 520_000 * 20,
    "one-off": lambda n: (n > 0.2 * JOBS) * 20.0 * MIB,
    "noisy plateau": lambda n: filling(30 * MIB, 1000)(n) + noise(200 * KIB)(n),
}
UNDECIDED = {
    "still slowing": lambda n: 30 * MIB * (1 - np.exp(-n / JOBS)),
    "logarithmic": lambda n: MIB * np.log(n),
    "three stairs": lambda n: n // 300_000 * 5.0 * MIB,
    "filled at the last moment": filling(30 * MIB, 0.88 * JOBS),
}


@pytest.mark.parametrize("name", LEAKS)
def test_leak_and_its_rate(name):
    formula, rate = LEAKS[name]
    found = findings(samples(live=formula))
    assert (found.verdict, found.exit_code) == ("leak", 1)
    assert found.memory.leak.bytes.per_job == pytest.approx(rate, rel=0.25)


@pytest.mark.parametrize("name", BOUNDED)
def test_bounded_growth_is_a_cache(name):
    found = findings(samples(live=BOUNDED[name]))
    assert (found.verdict, found.exit_code) == ("cache", 0)


@pytest.mark.parametrize("name", UNDECIDED)
def test_doubt_never_passes(name):
    found = findings(samples(live=UNDECIDED[name]))
    assert (found.verdict, found.exit_code) == ("inconclusive", 3)


def test_level_memory_is_stable_at_the_finest_resolution():
    memory = findings(samples()).memory
    assert (memory.verdict, memory.resolution.per_job) == ("stable", pytest.approx(0.5, rel=0.05))


def test_noise_coarsens_the_resolution_until_it_means_nothing():
    assert findings(samples(jobs=20_000, live=noise(50 * KIB))).memory.resolution.per_job > 5
    assert findings(samples(jobs=200, live=noise(20 * MIB))).verdict == "inconclusive"


def test_one_odd_reading_does_not_hide_a_leak():
    frame = samples(jobs=8000, live=lambda n: 16 * n)
    frame.loc[70, "live"] += 40 * KIB
    assert findings(frame).verdict == "leak"


def test_the_rate_counts_small_mappings_that_leak_with_their_objects():
    frame = samples(jobs=10_000, live=lambda n: 5 * n, uncounted=lambda n: 200 * n)
    assert findings(frame).memory.leak.bytes.per_job == pytest.approx(205, rel=0.05)


@pytest.mark.parametrize(("touched", "verdict"), [(60 * MIB, "cache"), (200 * MIB, "leak")])
def test_rss_may_catch_up_with_a_full_cache(touched, verdict):
    frame = samples(live=filling(70 * MIB, 0.1 * JOBS))
    frame["rss"] = frame["rss"].iloc[0] + touched * frame["jobs"] / JOBS
    assert findings(frame).verdict == verdict


def test_untouched_pages_that_turn_resident_are_no_leak():
    full = filling(70 * MIB, 0.1 * JOBS)
    frame = samples(live=full, uncounted=lambda n: 9 * n - full(n) / 7)
    assert findings(frame).verdict != "leak"


def test_too_few_jobs():
    assert findings(samples(readings=10, jobs=12)).verdict == "inconclusive"
    assert findings(samples(), min_jobs=2 * JOBS).verdict == "inconclusive"


@pytest.mark.parametrize("resource", ["fds", "threads", "processes"])
def test_handles_lead_over_the_memory_that_they_hold(resource):
    leak = findings(samples(live=lambda n: 9 * n, **{resource: lambda n: n // 2000})).memory.leak
    assert leak.resource == resource
    assert leak.amount.per_job == pytest.approx(1 / 2000, rel=0.05)


def test_a_timer_leak_counts_however_many_jobs_share_it():
    frame = samples(jobs=10**9)
    frame["live"] += frame["time"] * 10_000
    leak = findings(frame).memory.leak
    assert leak.driver == "time"
    assert leak.bytes.per_hour == pytest.approx(36e6, rel=0.05)


def test_growth_cut_short_before_its_horizon_is_no_leak_yet():
    frame = samples(jobs=5000, live=lambda n: 100 * n)
    assert findings(frame, Ending.INTERRUPTED).verdict == "inconclusive"
    assert findings(frame, Ending.LIMIT).verdict == "leak"


@pytest.mark.parametrize(
    ("limit", "verdict"),
    [("64B/job", "stable"), ("16B/job", "leak"), ("10GiB/h", "stable"), ("1GiB/h", "leak")],
)
def test_explicit_tolerance(limit, verdict):
    assert findings(samples(live=lambda n: 32 * n), max_leak=limit).verdict == verdict


def test_a_tolerated_leak_hides_none_in_another_gauge():
    frame = samples(live=lambda n: 32 * n, virtual=lambda n: 4096 * n)
    assert findings(frame, max_leak="64B/job").memory.leak.gauge == "virtual"


def test_explicit_tolerance_is_never_relaxed():
    frame = samples(jobs=20_000, live=noise(50 * KIB))
    assert findings(frame, max_leak="1B/job").verdict == "inconclusive"
    assert findings(samples(live=lambda n: 0.05 * n)).verdict == "stable"
    assert findings(samples(live=lambda n: 0.05 * n), max_leak="0.02B/job").verdict == "leak"


@pytest.mark.parametrize(
    ("formula", "bound", "verdict", "code"),
    [
        (BOUNDED["fills"], "64MiB", "cache", 0),
        (BOUNDED["fills"], "16MiB", "cache", 1),
        (LEAKS["linear"][0], "64MiB", "inconclusive", 3),
        (LEAKS["linear"][0], "16MiB", "leak", 1),
    ],
)
def test_documented_bound(formula, bound, verdict, code):
    found = findings(samples(live=formula), cache_bound=bound)
    assert (found.verdict, found.exit_code) == (verdict, code)


def test_jobs_that_begin_to_fail_late_do_not_pass():
    frame = samples()
    frame.loc[60:, "failed"] = frame["completed"]
    found = findings(frame)
    assert (found.verdict, found.exit_code) == (None, 4)


def test_gates_from_the_profile():
    frame = samples().assign(failed=1000)
    failed = findings(frame, max_p95="5ms", max_peak_memory="1GiB", max_failure_rate=0.01).gates
    assert [gate.name for gate in failed if not gate.passed] == ["p95", "failure_rate"]
    assert findings(frame, min_knee=4).exit_code == 3


def test_noise_raises_no_false_alarm():
    for seed in range(100):
        steps = np.random.default_rng(seed).normal(0, 20 * KIB, 80)
        wander = np.convolve(steps, 0.8 ** np.arange(80))[:80]
        assert findings(samples(seed=seed, live=lambda n, w=wander: w)).verdict != "leak"


def test_the_interval_holds_the_rate_of_a_rare_leak():
    held = 0
    for seed in range(60):
        events = np.random.default_rng(seed)
        frame = samples(seed=seed)
        frame["live"] += events.poisson(frame["completed"] / 2000).cumsum() * 20_000
        leak = findings(frame).memory.leak
        held += bool(leak) and leak.interval[0].value <= 10 <= leak.interval[1].value
    assert held >= 50


SHAPES = [*BOUNDED.values(), *UNDECIDED.values(), *(formula for formula, _ in LEAKS.values())]


@given(st.sampled_from(SHAPES), st.integers(0, 2**34))
def test_an_offset_changes_no_verdict(formula, offset):
    moved = samples(live=lambda n: formula(n).round())
    moved["live"] += offset
    assert findings(moved).verdict == findings(samples(live=lambda n: formula(n).round())).verdict


@given(st.sampled_from(SHAPES), st.integers(100, 10_000))
def test_nothing_hides_a_large_leak(formula, rate):
    assert findings(samples(live=lambda n: formula(n) + rate * n)).exit_code != 0
