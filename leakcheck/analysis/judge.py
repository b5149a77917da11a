"""The one way from a recording to its findings."""

from typing import NamedTuple

from leakcheck.analysis.imports import judge_log, judge_series
from leakcheck.analysis.runs import judge_run
from leakcheck.analysis.threads import one_thread
from leakcheck.model.findings import Findings
from leakcheck.recording import JobLog, Recording, Run


class Result(NamedTuple):
    recording: Recording
    findings: Findings


def judge(recording: Recording) -> Result:
    with one_thread():
        if isinstance(recording, Run):
            return Result(recording, judge_run(recording))
        found = judge_log(recording) if isinstance(recording, JobLog) else judge_series(recording)
    return Result(recording, found)
