"""What censuses say of each owner, and when a run stops, on scripted runs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import JOBS, SECONDS, censuses, findings, result, run, samples

import leakcheck
from leakcheck.analysis.compare import compare
from leakcheck.experiment.policy import Action, Probe, Stop, next_action
from leakcheck.model.evidence import Guard, Trimming
from leakcheck.model.records import Ending
from leakcheck.model.units import KIB, MIB


def holder(size=100, guard=None, **known):
    def at(row):
        guards = (Guard("app.py:14:7", guard(row), row.time),) if guard else ()
        return {"bytes": size * row.jobs, "entries": row.jobs, "guards": guards, **known}

    return at


def result_with(*holders, rest=0, ending=Ending.DECIDED, **options):
    frame = samples(readings=12, jobs=10_000)
    frame["live"] += [sum(h(row)["bytes"] for h in holders) for row in frame.itertuples()]
    frame["live"] += rest * frame["jobs"]
    return result(frame, ending, manifest={"censuses": censuses(frame, *holders)}, **options)


def with_evidence(*holders, **options):
    return result_with(*holders, **options).findings


@pytest.mark.parametrize(
    ("known", "evidence"),
    [({"lost": True}, "lost"), ({"trimming": Trimming.NOTHING}, "held"), ({}, "trend")],
)
def test_a_leak_has_its_evidence(known, evidence):
    leak = with_evidence(holder(**known), ending=Ending.BUDGET).memory.leak
    assert (leak.evidence, leak.bytes.per_job) == (evidence, pytest.approx(100, rel=0.02))


@pytest.mark.parametrize(
    ("known", "ceiling"),
    [
        ({"capacity": 10**6}, 100e6),
        ({"guard": lambda row: 200_000 - row.jobs}, 20e6),
        ({"guard": lambda row: 300 - row.time}, 300 * 250 * 100),
        ({"delay": 65}, 65 * 250 * 100),
        ({"capacity": 10**6, "guard": lambda row: 300 - row.time}, 300 * 250 * 100),
    ],
)
def test_a_bound_gives_a_ceiling_and_the_lowest_counts(known, ceiling):
    found = with_evidence(holder(**known))
    assert (found.verdict, found.memory.cache.projected) == ("cache", True)
    assert found.memory.cache.bytes == pytest.approx(ceiling, rel=0.2)


def test_a_guard_that_comes_no_nearer_bounds_nothing():
    assert with_evidence(holder(guard=lambda row: 5), ending=Ending.BUDGET).verdict == "leak"


def test_a_ceiling_over_the_limit_or_the_documented_bound_fails():
    assert with_evidence(holder(capacity=10**9)).exit_code == 1
    assert with_evidence(holder(capacity=10**6), cache_bound="64MiB").exit_code == 1


def test_a_small_leak_beside_a_large_cache_is_found_and_the_cache_is_not_blamed():
    cache = holder(10_000, capacity=10**5, path="app.recent")
    leak = with_evidence(cache, holder(60, trimming=Trimming.NOTHING)).memory.leak
    assert [owner.latest.path for owner in leak.owners] == ["app.kept"]
    assert leak.bytes.per_job == pytest.approx(60, rel=0.1)
    assert with_evidence(cache, rest=60, ending=Ending.BUDGET).memory.leak.evidence == "trend"


def going_on(frame, **manifest):
    return next_action(run(frame, Ending.INTERRUPTED, manifest=manifest))


def test_a_trend_waits_for_the_budget_and_asks_the_heap_meanwhile():
    frame = samples(live=lambda n: 32 * n)
    assert going_on(frame) == Action.SOAK
    assert going_on(frame, probes=("census",)) == Probe("census")
    assert going_on(frame.assign(time=frame["time"] * 1.45)) == Stop(Ending.BUDGET)


def test_a_slow_job_that_keeps_a_little_is_not_passed_early():
    level = samples(readings=16, jobs=75).assign(time=np.linspace(0, 18, 16))
    assert going_on(level) == Stop(Ending.DECIDED)
    assert going_on(level.assign(live=level["live"] + 100 * level["jobs"])) == Action.SOAK


def test_no_pass_comes_before_a_timer_that_is_due():
    assert going_on(samples()) == Stop(Ending.DECIDED)
    assert going_on(samples(), timers={"app.py:4": SECONDS + 5}) == Action.SOAK


def test_slow_jobs_get_a_verdict_or_are_told_at_once_what_budget_would_do():
    slow = samples(readings=20, jobs=20, live=lambda n: 2 * MIB * n)
    assert findings(slow).verdict == "leak"
    slower = samples(readings=2, jobs=2).assign(time=[8, 16], p50=8.0, p95=8.0)
    assert next_action(run(slower, max_concurrency=1)) == Stop(Ending.TOO_SLOW)


def test_a_backlog_that_has_not_drained_is_no_leak():
    frame = samples(live=lambda n: 32 * n)
    frame.loc[len(frame) - 1, "settled"] = False
    assert findings(frame).verdict == "inconclusive"


def noisy(seed, size):
    shocks = np.random.default_rng(seed).normal(0, size, 80)
    return np.convolve(shocks, 0.5 ** np.arange(80))[:80]


GAUGES = st.sampled_from(["live", "uncounted", "ram_files"])


@given(GAUGES, st.integers(0, 999), st.sampled_from([0, KIB, 30 * KIB]))
def test_a_leak_of_twice_the_resolution_never_passes(gauge, seed, noise):
    level = samples(seed=seed, live=lambda n: noisy(seed, noise))
    if resolution := findings(level).memory.resolution:
        leak = 2 * resolution.per_job * level["jobs"]
        assert findings(level.assign(**{gauge: level[gauge] + leak})).exit_code != 0


@given(GAUGES, st.sampled_from(["live", "uncounted", "fds", "virtual"]), st.floats(0.01, 1000))
def test_growth_in_any_gauge_turns_no_failure_into_a_pass(leaking, other, rate):
    frame = samples(**{leaking: lambda n: 32 * n})
    worse = frame.assign(**{other: frame[other] + (rate * frame["jobs"]).round()})
    assert findings(worse, max_leak="16B/job").exit_code == 1


@given(st.integers(0, 999), st.sampled_from([0, 5, 60]), st.sampled_from([0, 50]))
def test_the_same_readings_get_the_same_verdict_as_a_watch_and_as_a_file(seed, leak, warm_up):
    def rise(n):
        return MIB * (leak * n / JOBS + warm_up * np.minimum(5 * n / JOBS, 1) + noisy(seed, 0.3))

    frame = samples(seed=seed, uncounted=rise).assign(jobs=0, live=0, phase="watch")
    frame = frame.assign(rss=(rss := frame["uncounted"] + 100 * MIB), uncounted=rss, peak_rss=rss)
    watched = findings(frame, runtime="unknown", manifest={"mode": "watch"})
    read = leakcheck.analyze(pd.DataFrame({"seconds": frame["time"], "rss_bytes": frame["rss"]}))
    assert watched.verdict == read.verdict


def accepting(leak, rate):
    return {"known_leak": [{"fingerprint": leak.fingerprint, "rate": rate, "reason": "upstream"}]}


def test_a_known_leak_passes_within_its_rate_and_hides_no_other():
    known, other = (holder(path=name, trimming=Trimming.NOTHING) for name in ("a.x", "a.y"))
    leak = with_evidence(known).memory.leak
    assert with_evidence(known, **accepting(leak, "200B/job")).exit_code == 0
    assert with_evidence(known, **accepting(leak, "50B/job")).exit_code == 1
    new = with_evidence(known, other, **accepting(leak, "1KiB/job")).memory.leak
    assert [owner.latest.path for owner in new.owners] == ["a.y"]
    beside = with_evidence(known, rest=60, ending=Ending.BUDGET, **accepting(leak, "1KiB/job"))
    assert beside.memory.leak.bytes.per_job == pytest.approx(60, rel=0.05)


@pytest.mark.parametrize(("gauge", "rate"), [("live", "64B/job"), ("fds", "64/job")])
def test_a_known_leak_with_no_holder(gauge, rate):
    frame = samples(**{gauge: lambda n: 32 * n})
    assert findings(frame, **accepting(findings(frame).memory.leak, rate)).exit_code == 0


def test_compare_tells_a_new_leak_from_an_old_one_of_the_same_rate():
    old, new = (result_with(holder(path=name, trimming=Trimming.NOTHING)) for name in ("x", "y"))
    assert (compare(old, old).passed, compare(old, new).passed) == (True, False)


def test_a_leak_that_is_proved_before_its_curve_shows_it_is_drawn_in_its_own_gauge():
    frame, lost = samples(readings=5, jobs=10_000), holder(lost=True)
    frame["live"] += 100 * frame["jobs"]
    memory = result(frame, manifest={"censuses": censuses(frame, lost)}).findings.memory
    assert (memory.verdict, memory.curves[0].readings.gauge.column) == ("leak", "live")


def test_pages_that_the_last_probes_touched_are_not_the_rate():
    frame = samples(readings=15, jobs=1600)
    frame[["live", "rss"]] += 1000 * frame[["jobs"]].to_numpy()
    frame.loc[frame.index[-2:], "rss"] += [3 * MIB, 6 * MIB]
    leak = result(frame, Ending.BUDGET).findings.memory.leak
    assert leak.bytes.per_job == pytest.approx(1000, rel=0.1)
