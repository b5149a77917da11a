"""Recordings made from a formula, for testing the analysis without running anything."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from leakcheck.analysis.compare import Run
from leakcheck.analysis.judge import judge
from leakcheck.model.records import Ending, Limits, Manifest, Reading, Work
from leakcheck.model.units import GIB, MIB
from leakcheck.profile import with_options
from leakcheck.recording import Recording

JOBS = 1_000_000
SECONDS = 40


def samples(readings=80, jobs=JOBS, seed=0, **series):
    """Each keyword is a column's growth, as a function of the jobs done."""
    gaps = np.random.default_rng(seed).uniform(0.7, 1.3, readings - 1)
    done = 1 + np.append(0, gaps.cumsum() / gaps.sum() * (jobs - 1)).round()
    start = Reading(20 * MIB, 10 * MIB, 4 * MIB, 200 * MIB, 100, 8, 9, 1)
    frame = pd.DataFrame({"jobs": done.astype(int), **asdict(start), **asdict(Work())})
    frame = frame.assign(
        time=np.linspace(0, SECONDS, readings),
        phase="soak",
        cycle=0,
        restarts=0,
        concurrency=8,
        cpu=1.0,
        released=0,
        garbage=0,
        drained=0,
        settled=True,
        seconds=SECONDS / readings,
        p95=0.01,
        completed=np.diff(done, prepend=0).astype(int),
    )
    for name, formula in series.items():
        frame[name] = frame[name] + formula(done)
        if name in ("live", "uncounted"):
            frame["rss"] = frame["rss"] + formula(done)
    return frame.assign(peak_rss=frame["rss"])


def findings(*arguments, **options):
    return run_of(*arguments, **options).findings


def run_of(frame, ending=Ending.BUDGET, caches=(), **options):
    profile = with_options({}, options).to_record()
    manifest = Manifest(
        profile, "soak", "", {}, Limits(8 * GIB, 1024), exact=True, collected=True, ending=ending
    )
    manifest.caches = list(caches)
    recording = Recording(Path(), manifest, frame, frame[:0])
    return Run(recording, judge(recording))


def step_samples(throughput, levels):
    frame = samples(readings=len(levels))
    return frame.assign(
        phase="step", concurrency=levels, throughput=[throughput(n) for n in levels]
    )
