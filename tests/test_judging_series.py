"""Verdicts on raw series. `benchmarks/series.py` gives the rates on a larger simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from workloads.graphs import DAY, MIB, SHAPES, graph, noise

import leakcheck

X = np.linspace(0, 1, 1000)
USERS = np.array([1, 2, 4, 8, 16, 32, 16, 8, 4, 2, 1] * 2)[(X * 21.99).astype(int)]


def series(mib, seconds=6 * 3600, seed=0, **columns):
    wander = noise(np.random.default_rng(seed), len(X), 100)
    return pd.DataFrame({"time": X * seconds, "rss_bytes": (300 + mib + wander) * MIB, **columns})


def verdict(*arguments, **columns):
    return leakcheck.analyze(series(*arguments, **columns)).verdict


def test_every_shape_with_and_without_a_leak():
    healthy, leaking = (
        pd.Series(
            [leakcheck.analyze(graph(s, leaks, n)[0]).verdict for s in SHAPES for n in range(seeds)]
        )
        for leaks, seeds in ((False, 25), (True, 8))
    )
    assert (healthy == "leak").mean() <= 0.01
    assert (healthy == "inconclusive").mean() <= 0.1
    assert (leaking == "leak").mean() >= 0.93


@pytest.mark.parametrize(
    ("mib", "expected"),
    [
        (0 * X, "stable"),
        (-60 * X, "stable"),
        (100 * (X * 40 % 1), "inconclusive"),
        (200 * (np.arange(1000) % 67 == 30), "stable"),
        (100 * np.minimum(X / 0.5, 1), "cache"),
        (50 * (X > 0.8), "cache"),
        (100 * (1 - np.exp(-X / 0.4)), "inconclusive"),
        (100 * np.minimum(X / 0.8, 1), "inconclusive"),
        (40 * np.floor(X * 3.5), "inconclusive"),
        (50 * (X > 0.98), "inconclusive"),
        (64 * np.floor(X * 9.5), "leak"),
        (200 * (X - 0.6).clip(0), "leak"),
        (100 * (X * 40 % 1) + 30 * X, "leak"),
        (100 * (X * 3 % 1), "inconclusive"),
        (np.where(X < 0.99, 100 * X, -250), "leak"),
        (np.where(X < 0.99, 100 * X, 60), "leak"),
        (300 * (X * 5.5 % 1) + 40 * np.floor(X * 5.5), "leak"),
        (2 ** np.ceil(np.log2(1 + 850 * X)), "leak"),
        (30 * np.floor(X * 5.5) - 200 * (abs(X - 0.8) < 0.025), "leak"),
    ],
)
def test_shape(mib, expected):
    assert verdict(mib) == expected


def test_the_rate_is_that_within_a_life():
    leak = leakcheck.analyze(series(100 * (X * 3.01 % 1), restarts=X * 3.01 // 1)).to_dict()["leak"]
    assert leak["bytes_per_hour"] == pytest.approx(50 * MIB, rel=0.05)
    assert leak["interval_per_hour"][0] < leak["bytes_per_hour"] < leak["interval_per_hour"][1]


def test_falls_that_may_be_either_are_asked_about():
    frame = series(100 * (X * 8.5 % 1), 3600)
    diagnosis = leakcheck.analyze(frame)
    assert (diagnosis.verdict, "--falls" in repr(diagnosis)) == ("inconclusive", True)
    assert leakcheck.analyze(frame, falls="restarts").verdict == "leak"
    assert leakcheck.analyze(frame, falls="collections").passed
    assert leakcheck.analyze(frame[X * 8.5 % 1 > 0.05]).verdict == "leak"  # gaps show restarts


@pytest.mark.parametrize("hours", [1, 2, 3.5])
def test_a_week_of_restarts_at_the_limit_never_passes(hours):
    minutes = np.arange(7 * 24 * 60)
    frame = pd.DataFrame({"minutes": minutes, "rss_mib": 300 + 1600 * (minutes / 60 / hours % 1)})
    assert leakcheck.analyze(frame).verdict == "inconclusive"
    assert leakcheck.analyze(frame, falls="restarts").verdict == "leak"


def test_a_crash_loop_is_no_collectors_saw():
    assert verdict(4000 * (X * 20.37 % 1)) == "inconclusive"


@pytest.mark.parametrize(("leak", "expected"), [(0, "stable"), (80, "leak")])
def test_a_nightly_batch_is_judged_by_the_floor_between(leak, expected):
    assert verdict(5000 * (X * 5.3 % 1 - 0.9).clip(0) + leak * X, 5.3 * DAY) == expected


def test_a_weekend_is_no_plateau():
    assert verdict(300 * np.minimum(X, 4.6 / 7), 7 * DAY) != "cache"


def test_a_plateau_at_the_limit_is_no_ceiling():
    rises = 700 * np.minimum(2 * X, 1)
    assert verdict(rises, limit_mib=1000) == "inconclusive"
    assert verdict(rises, limit_mib=2000) == "cache"


def test_a_plateau_that_is_only_idle_is_no_ceiling():
    rises, busy = 50 * np.minimum(X, 0.5), 20 * (X < 0.5)
    assert verdict(rises, users=busy) == "leak"
    assert verdict(rises, cpu_percent=busy) == "inconclusive"
    assert verdict(200 * np.minimum(X, 0.2), users=busy, cpu_percent=busy) == "cache"


def test_a_young_life_under_a_known_plateau_is_a_warm_up():
    assert verdict(100 * np.minimum(X % 0.8 / 0.3, 1), 3 * DAY) == "inconclusive"
    assert verdict(100 * np.minimum(X % 0.8 / 0.3, 1), 3 * DAY, restarts=X // 0.8) == "cache"


def test_a_young_life_that_climbs_for_longer_than_the_old_one_did_is_a_leak():
    old, new = 400 * np.minimum(X / 0.01, 1), 1000 * (X - 0.75)
    assert verdict(np.where(X < 0.75, old, new), 4 * DAY, restarts=X // 0.75) == "leak"


@pytest.mark.parametrize(("leak", "passed"), [(0, True), (4000, False)])
def test_a_pod_may_live_for_one_morning(leak, passed):
    day = 40 * np.sin(2 * np.pi * 3 * X)
    young = series(day + leak * (X - 0.62), 3 * DAY, 1).assign(pod="new")[abs(X - 0.67) < 0.05]
    pods = pd.concat([series(day, 3 * DAY).assign(pod="old"), young])
    assert leakcheck.analyze(pods).passed == passed


def test_memory_that_lags_the_load_hides_no_leak():
    users = np.array([5, 20, 50, 100, 50, 20] * 5)[(X * 29.99).astype(int)]
    held = 2 * pd.Series(users).ewm(com=4).mean()
    assert verdict(held + 50 * X, users=users) == "leak"
    assert verdict(held, users=users) == "saturation"


@pytest.mark.parametrize(
    ("mib", "users", "expected"),
    [
        (4 * USERS, USERS, "saturation"),
        (4 * USERS + 60 * USERS.cumsum() / USERS.sum(), USERS, "leak"),
        (4 * np.maximum.accumulate(USERS), USERS, "cache"),
        (100 * X, 50 * X, "inconclusive"),
        (100 * X, 50 + 0 * X, "leak"),
    ],
)
def test_the_load_tells_saturation_from_a_leak(mib, users, expected):
    load = pd.DataFrame({"time": X * 1200, "users": users})
    assert leakcheck.analyze(series(mib, 1200), load=load).verdict == expected


def test_a_fleet_has_one_leak_and_no_false_alarm():
    pods = {f"pod-{n}": series(30 * X * (n == 70), seed=n)["rss_bytes"] for n in range(150)}
    found = leakcheck.analyze(pd.DataFrame({"time": X * DAY / 4, **pods})).series
    assert list(found["name"][found["verdict"] == "leak"]) == [found["name"][0]] == ["pod-70"]


@pytest.mark.parametrize(("pace", "passed"), [(1, True), (2, False)])
def test_a_new_pod_may_warm_up_as_an_old_one_did(pace, passed):
    old = series(400 * np.minimum(X, 0.25)).assign(pod="old")
    new = series(pace * 400 * (X - 0.85), seed=1).assign(pod="new")[X >= 0.85]
    assert leakcheck.analyze(pd.concat([old, new])).passed == passed


def test_processes_that_barely_lived_decide_nothing():
    frame = series(0 * X).assign(pid=np.where(X < 0.998, 1, 2))
    result = leakcheck.analyze(frame).to_dict()
    assert (result["passed"], result["series"][1]["verdict"]) == (True, "inconclusive")
    assert leakcheck.analyze(frame[:4]).exit_code == 3


@pytest.mark.parametrize(
    ("mib", "options", "code"),
    [
        (60 * X, {"max_leak": "20MiB/h"}, 0),
        (60 * X, {"max_leak": "5MiB/h"}, 1),
        (0 * X, {"max_leak": "1KiB/h"}, 3),
        (60 * X, {"cache_bound": "1GiB"}, 3),
        (50 * (X > 0.3), {"cache_bound": "10MiB"}, 1),
    ],
)
def test_gates(mib, options, code):
    assert leakcheck.analyze(series(mib), **options).exit_code == code


GRAPHS = st.builds(graph, st.sampled_from(SHAPES), st.booleans(), st.integers(0, 999))


@given(GRAPHS, st.sampled_from([("KiB", 2**10), ("GiB", 2**30)]), st.integers(0, 200))
def test_a_change_of_unit_or_offset_changes_no_verdict(drawn, unit, offset):
    frame = drawn[0]
    other = pd.DataFrame(
        {
            "elapsed_ms": (frame["time"] - frame["time"].iloc[0]) * 1000,
            f"rss ({unit[0]})": (frame["rss_bytes"] + offset * MIB) / unit[1],
            "restarts": frame["restarts"],
        }
    )
    assert leakcheck.analyze(other).verdict == leakcheck.analyze(frame).verdict


@given(st.sampled_from(SHAPES), st.integers(0, 999), st.floats(1, 100))
def test_adding_a_leak_turns_no_failure_into_a_pass(shape, seed, times):
    healthy, leaking = (graph(shape, leaks, seed)[0] for leaks in (False, True))
    worse = leaking + times * (leaking - healthy)
    assert leakcheck.analyze(leaking).passed or not leakcheck.analyze(worse).passed
