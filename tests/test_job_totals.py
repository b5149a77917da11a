import numpy as np
import pytest

from leakcheck.experiment.job_totals import JobTotals
from leakcheck.model.records import Load

FIELDS = [(name, "i8") for name in ("enqueued", "started", "finished", "worker", "outcome")]
JOB = 15_000_000  # nanoseconds


def throughput(jobs_by_worker, failing=()):
    """Of workers that move in step, each a microsecond behind the one before."""
    jobs = [
        (start, start, start + JOB, worker, worker in failing)
        for worker, count in enumerate(jobs_by_worker)
        for start in range(worker * 1000, count * JOB, JOB)
    ]
    totals = JobTotals()
    totals.add(np.array(jobs, dtype=FIELDS))
    return totals.summary(Load(len(jobs_by_worker), len(jobs), 0.2), halted=False).throughput


@pytest.mark.parametrize("one_more", range(21))
def test_throughput_does_not_depend_on_who_starts_just_before_the_deadline(one_more):
    jobs_by_worker = [14] * one_more + [13] * (20 - one_more)
    assert throughput(jobs_by_worker) == pytest.approx(20e9 / JOB, rel=0.001)


def test_failed_jobs_are_no_throughput():
    assert throughput([13] * 4, failing=[0]) == pytest.approx(3e9 / JOB, rel=0.001)
