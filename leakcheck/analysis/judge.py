"""The one way from a recording to its findings."""

from typing import NamedTuple

from threadpoolctl import threadpool_limits

from leakcheck.analysis.imports import judge_log, judge_series
from leakcheck.analysis.runs import judge_run
from leakcheck.model.findings import Findings
from leakcheck.recording import JobLog, Recording, Run


class Result(NamedTuple):
    recording: Recording
    findings: Findings


def judge(recording: Recording) -> Result:
    if isinstance(recording, Run):
        return Result(recording, judge_run(recording))
    with threadpool_limits(1, "blas"):  # on matrices this small, its threads only spin
        found = judge_log(recording) if isinstance(recording, JobLog) else judge_series(recording)
    return Result(recording, found)
