"""False alarms in simulated healthy runs, and accuracy on graphs from a second generator.

Usage: python benchmarks/simulated.py [runs|graphs] [COUNT]

The judge was not built on either generator. A run has no heap to ask, so the curve alone decides.
"""

import sys
from collections import Counter
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import scripted

import leakcheck
from leakcheck.analysis.runs import look
from leakcheck.experiment.policy import Stop, next_action
from leakcheck.model.records import Ending
from leakcheck.model.units import KIB, MIB

READINGS, LOOK_EVERY = 90, 15


def between(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def in_flight(random, count):
    """Entries that come at random and stay for a while, as a standard deviation of 1."""
    stay = int(between(random, 1, count / 12))
    held = np.convolve(random.poisson(20, count + stay), np.ones(stay), "valid")[:count]
    return (held - 20 * stay) / np.sqrt(20 * stay)


def bounded(random, x):
    """One of the ways in which healthy memory rises by 1, or stays level."""
    early = random.uniform(0.02, 0.45)
    return [
        0 * x,
        np.sqrt(np.minimum(x / early, 1)),
        1 - (1 - np.minimum(x / early, 1)) ** 3,
        np.mean([x > at for at in random.uniform(0, early, 5)], axis=0),
        1.0 * (x > random.uniform(0.05, 0.8)),
    ][random.integers(5)]


def healthy_run(seed):
    random = np.random.default_rng(seed)
    frame = scripted.samples(READINGS, int(between(random, 3e3, 3e6)), seed)
    x = (frame["jobs"] / frame["jobs"].max()).to_numpy()
    for gauge, noise in (("live", (100, 200 * KIB)), ("uncounted", (KIB, 200 * KIB))):
        added = between(random, *noise) * in_flight(random, READINGS)
        added += between(random, 10 * KIB, 50 * MIB) * bounded(random, x) * (gauge == "live")
        frame[gauge] += added.round()
        frame["rss"] += added.round()
    for end in range(LOOK_EVERY, READINGS, LOOK_EVERY):
        if next_action(so_far := scripted.run(frame[:end], Ending.DECIDED)) == Stop(Ending.DECIDED):
            return str(look(so_far, Ending.DECIDED).memory.verdict)
    return str(look(scripted.run(frame), Ending.BUDGET).memory.verdict)


def graph(seed):
    """A service with a daily load, spikes and rounding. A leak comes in events of varying size."""
    random, leaks = np.random.default_rng(seed), bool(seed % 2)
    count, days = int(between(random, 200, 6000)), between(random, 0.05, 10)
    x, sigma = np.linspace(0, 1, count), between(random, 0.5, 6)
    mib = random.uniform(100, 3000) + sigma * in_flight(random, count)
    mib += sigma * between(random, 5, 80) * bounded(random, x)
    if days > 3:
        mib += sigma * between(random, 1, 12) * np.abs(np.sin(np.pi * (x * days + random.random())))
    mib += sigma * 30 * (random.random(count) < random.choice([0, 0.002, 0.02]))
    events = random.exponential(1, count) * (random.random(count) < between(random, 0.1, 1))
    mib += leaks * sigma * between(random, 10, 80) * events.cumsum() / events.sum()
    frame = pd.DataFrame(
        {"seconds": x * days * 86_400, "rss_mib": mib.round(random.choice([0, 2]))}
    )
    return "leaking" if leaks else "healthy", leakcheck.analyze(frame).verdict


if __name__ == "__main__":
    what = "".join(sys.argv[1:2]) or "runs"
    function, usual = {"runs": (healthy_run, 10_000), "graphs": (graph, 2000)}[what]
    with Pool(2) as pool:
        counts = Counter(pool.map(function, range(int("".join(sys.argv[2:]) or usual)), 20))
    for outcome, count in sorted(counts.items()):
        print(outcome, count)
