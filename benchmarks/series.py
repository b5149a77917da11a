"""Accuracy on simulated memory graphs, beside two usual trend tests, and speed on large inputs.

Usage: python benchmarks/series.py [accuracy|speed]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from scipy import stats

import leakcheck

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workloads.graphs import SHAPES, graph

SEEDS = range(10_000, 10_200)  # none that the tests use
WEEK = 7 * 24 * 60


def answers(shape, leaks, seed):
    frame, rate = graph(shape, leaks, seed)
    result = leakcheck.analyze(frame).to_dict()
    low, high = result["leak"]["interval_per_hour"] if result["leak"] else (None, None)
    trends = {"Mann-Kendall": stats.kendalltau, "regression": stats.linregress}
    return {
        "leaks": leaks,
        "shape": shape,
        "leakcheck": result["verdict"] == "leak",
        "inconclusive": result["verdict"] == "inconclusive",
        "passed": result["passed"],
        "interval holds": float(low <= rate <= high) if leaks and high else None,
        **{
            name: test(frame["time"], frame["rss_bytes"], alternative="greater").pvalue < 0.025
            for name, test in trends.items()
        },
    }


def accuracy():
    rows = pd.DataFrame(
        answers(shape, leaks, seed) for shape in SHAPES for leaks in (False, True) for seed in SEEDS
    )
    print(f"Percent of {len(rows):,} series; a tool's column is how often it said leak.")
    for by in (["leaks", "shape"], ["leaks"]):
        print((100 * rows.groupby(by).mean(numeric_only=True)).round(1).to_string())


def timed(title, frame, path):
    frame.to_csv(path, index=False)
    began = time.perf_counter()
    command = [sys.executable, "-m", "leakcheck", "analyze", path, "--json"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    whole, began = time.perf_counter() - began, time.perf_counter()
    verdict = leakcheck.analyze(frame).verdict
    print(
        f"{title}: {verdict} (exit {os.waitstatus_to_exitcode(status)}); from CSV {whole:.2f} s,"
        f" {usage.ru_utime + usage.ru_stime:.2f} CPU-s; as a DataFrame"
        f" {time.perf_counter() - began:.2f} s"
    )


def speed():
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/series.csv"
        for points in (1000, 10**6, 10**7):
            timed(f"{points:,} points", graph("saw", True, 1, points)[0], path)
        dated = graph("plain", True, 1, 10**6)[0]
        dated["time"] = pd.to_datetime(dated["time"], unit="s")
        timed("1,000,000 points with dates", dated, path)
        shapes = [shape for shape in SHAPES if shape not in ("gaps", "all")]
        pods = {
            f"pod-{n}": graph(shapes[n % len(shapes)], n == 0, n, WEEK)[0]["rss_bytes"]
            for n in range(1000)
        }
        wide = pd.DataFrame({"time": pd.date_range("2026-10-01", periods=WEEK, freq="min"), **pods})
        timed("1,000 series of a week, wide", wide, path)
        timed("the same, long", wide.melt("time", var_name="pod", value_name="rss_bytes"), path)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("accuracy", "speed"):
        {"accuracy": accuracy, "speed": speed}[part]()
