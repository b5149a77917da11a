"""Seeded memory graphs of known truth, with every shape that monitoring shows."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

MIB, DAY = 2**20, 86_400
LONGEST_TOOTH = 2 * 3600
SHAPES = ("plain", "warm-up", "saw", "daily", "step", "gaps", "uneven", "restarts", "all")
LEAK_IN_SIGMAS = (8, 60)  # what a leak adds in one life, in the noise's standard deviations


def noise(random, points, effective):
    """Autocorrelated, with a standard deviation of 1 and that effective sample size."""
    rho = max(0, (points - effective) / (points + effective))
    shocks = random.normal(0, np.sqrt(1 - rho**2), points)
    shocks[0] = random.normal()
    return lfilter([1], [1, -rho], shocks)


def log_uniform(random, low, high):
    return np.exp(random.uniform(np.log(low), np.log(high)))


def warm_up(random, age):
    """Of any of four forms, and over within half of the life."""
    length = random.uniform(0.05, 0.5)
    return [
        1 - np.exp(-4.5 * age / length),
        np.minimum(age / length, 1),
        1 / (1 + np.exp(5 - 10 * age / length)),
        1 - np.exp(-40 * age / length) / 2 - np.exp(-4 * age / length) / 2,
    ][random.integers(4)]


def graph(shape, leaks, seed, points=None, sigmas=LEAK_IN_SIGMAS):
    """A frame of `time` and `rss_bytes`, and the leak's rate in bytes an hour."""
    random = np.random.default_rng([seed, SHAPES.index(shape)])

    def has(feature):
        return shape == feature or (shape == "all" and random.random() < 0.6)

    daily, lives = has("daily"), random.integers(2, 6) if has("restarts") else 1
    points = points or int(log_uniform(random, 300, 5000)) * lives
    span = random.uniform(3, 14) * DAY * lives if daily else log_uniform(random, 0.1, 7) * DAY
    x = np.sort(random.uniform(0, 1, points)) if has("uneven") else np.linspace(0, 1, points)
    starts = np.append(0, (np.arange(1, lives) + random.uniform(-0.2, 0.2, lives - 1)) / lives)
    age = (x - starts[np.searchsorted(starts, x, "right") - 1]) * lives
    sigma = log_uniform(random, 0.5, 8)
    mib = random.uniform(200, 2000) + sigma * noise(
        random, points, min(points, lives * log_uniform(random, 30, 1000))
    )
    if has("warm-up") or lives > 1:
        mib += sigma * log_uniform(random, 10, 100) * warm_up(random, age)
    if has("saw"):
        fewest = min(max(25 * lives, span / LONGEST_TOOTH), points / 4)
        teeth = log_uniform(random, fewest, points / 4)
        phase = np.cumsum(np.diff(x, prepend=0) * teeth * random.uniform(0.5, 1.5, points))
        mib += sigma * log_uniform(random, 5, 60) * (phase % 1)
    if daily:
        wave = np.sin(2 * np.pi * (x * span / DAY + random.random()))
        mib += (
            sigma * log_uniform(random, 2, 20) * (wave.clip(0) if random.random() < 0.5 else wave)
        )
    if has("step"):
        size = sigma * log_uniform(random, 4, 50) * random.choice([1, 1, -1])
        mib += size * (x > random.uniform(0.1, 0.9))
    kept = np.ones(points, bool)
    for _ in range(3 * has("gaps")):
        kept &= np.abs(x - random.random()) > random.uniform(0.01, 0.05) / lives
    rise = sigma * log_uniform(random, *sigmas) * leaks
    frame = pd.DataFrame({"time": 1.79e9 + x * span, "rss_bytes": (mib + rise * age) * MIB})
    # What its owner would know: a restart count, and that a heap's falls are collections.
    frame["restarts"] = np.searchsorted(starts, x, "right") - 1
    return frame[kept].round(), rise * lives * MIB / span * 3600
