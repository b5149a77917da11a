"""Real runs, judged again with no clock. `benchmarks/corpus.py` records and packs them."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from workloads.kinds import faults

import leakcheck
from leakcheck.analysis.judge import judge
from leakcheck.experiment.policy import Stop, next_action
from leakcheck.model.records import Ending
from leakcheck.recording.storage import open_run

STORED = Path(__file__).parent / "stored"
LOOKS = 8
pytestmark = pytest.mark.xdist_group("replay")


def unpacked(name, folders):
    folder = folders.mktemp(name)
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return {run: json.loads((run / "answer.json").read_text()) for run in sorted(folder.iterdir())}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Recorded by the first release, each to its whole budget, with no evidence from the heap."""
    return unpacked("corpus", tmp_path_factory)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    return unpacked("kinds", tmp_path_factory)


def until(run, row):
    time = run.samples["time"].iloc[row]
    censuses = tuple(each for each in run.manifest.censuses if each.time <= time)
    return replace(
        run,
        manifest=replace(run.manifest, censuses=censuses, ending=Ending.DECIDED),
        samples=run.samples.iloc[: row + 1],
        processes=run.processes[run.processes["time"] <= time],
    )


def test_no_case_that_the_first_release_got_right_is_lost(corpus):
    assert len(corpus) >= 100
    lost = {
        run.name: verdict
        for run, answer in corpus.items()
        if answer["recorded"] in (right := answer["truth"]["verdicts"])
        and (verdict := leakcheck.analyze(run).verdict) not in right
    }
    assert lost == {}


def test_every_kind_is_judged_rightly_from_its_evidence(kinds):
    wrong = {
        run.name: found
        for run, answer in kinds.items()
        if (found := faults(answer["truth"], leakcheck.analyze(run).to_dict()))
    }
    assert (len(kinds) > 40, wrong) == (True, {})


def test_no_look_stops_a_run_with_the_wrong_answer(kinds):
    stops = 0
    for folder, answer in kinds.items():
        run, leaks = open_run(folder), "leak" in answer["truth"]["verdicts"]
        for row in np.unique(np.geomspace(4, len(run.samples) - 1, LOOKS).round().astype(int)):
            if next_action(so_far := until(run, row)) == Stop(Ending.DECIDED):
                stops += 1
                assert (judge(so_far).findings.verdict == "leak") == leaks, (folder.name, row)
    assert stops > len(kinds) / 2
