"""Recordings made from a formula, for testing the analysis without running anything."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from leakcheck.analysis.judge import judge
from leakcheck.model.evidence import Census, Holding
from leakcheck.model.records import Ending, Reading, Work
from leakcheck.model.units import GIB, MIB
from leakcheck.profile import with_options
from leakcheck.recording import Run
from leakcheck.recording.manifest import Manifest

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
        rested=False,
        full="",
        seconds=SECONDS / readings,
        p50=0.001,
        p95=0.01,
        completed=np.diff(done, prepend=0).astype(int),
    )
    for name, formula in series.items():
        frame[name] = frame[name] + formula(done)
        if name in ("live", "uncounted"):
            frame["rss"] = frame["rss"] + formula(done)
    return frame.assign(peak_rss=frame["rss"])


def censuses(frame, *holders):
    """One at each reading. A holder is a function from its row to the fields of a `Holding`."""
    taken, before = [], None
    for row in frame.itertuples():
        now = [{"path": "app.kept", "type": "list", **holder(row)} for holder in holders]
        holdings = tuple(
            Holding(gained=each["bytes"] - was["bytes"], **each)
            for each, was in zip(now, before or (), strict=False)
        )
        taken.append(Census(row.time, row.jobs, holdings, rested=row.rested, ended=row.time))
        before = now
    return tuple(taken)


def run(frame, ending=Ending.BUDGET, runtime="cpython", manifest=None, **options):
    known = {"limits": {"memory": 8 * GIB, "fds": 1024}, "mode": "soak", **(manifest or {})}
    made = Manifest(with_options({}, options).to_record(), budget=60, ending=ending, **known)
    processes = frame.assign(pid=1, name="python", role="main", runtime=runtime)
    return Run(Path(), made, frame, processes)


def result(*arguments, **options):
    return judge(run(*arguments, **options))


def findings(*arguments, **options):
    return result(*arguments, **options).findings


def step_samples(throughput, levels):
    frame = samples(readings=len(levels))
    return frame.assign(
        phase="step", concurrency=levels, throughput=[throughput(n) for n in levels]
    )
