"""Job logs in the queues' own terms, and in users'."""

import json
from pathlib import Path

import pytest
from celery.events.state import State
from rq.job import JobStatus
from workloads.logs import EPOCH, queue

import leakcheck
from leakcheck.importers.jobs.outcomes import MEANINGS

REFUSED = "ConnectionError('password sesame refused')"


def jobs_of(rows, **options):
    text = json.dumps(rows) if isinstance(rows, dict) else "\n".join(map(json.dumps, rows))
    Path("log.json").write_text(text)
    summary = leakcheck.analyze("log.json", **options).to_dict()
    assert "sesame" not in json.dumps(summary)
    return summary["jobs"]


def test_bullmq_keeps_the_last_error_of_a_job_that_then_succeeds():
    def job(n, made, traces, **more):
        at = int(1000 * (EPOCH + n))
        error = {"failedReason": "connect ECONNREFUSED sesame"} if traces else {}
        times = {"timestamp": at, "processedOn": at + 5, "finishedOn": at + 90}
        fields = {"id": str(n), "name": "mail", "attemptsMade": made, "attemptsStarted": made}
        return fields | {"stacktrace": ["at"] * traces} | times | error | more

    jobs = jobs_of([job(0, 1, 0), job(1, 2, 1), job(2, 2, 2), job(3, 1, 1, finishedOn=None)])
    assert (jobs["total"], jobs["errors"], jobs["workloads"][0]["name"]) == (
        4,
        {"network": 1},
        "mail",
    )
    assert jobs["irregular_rows"]["attempts that never started"] == 1


def celery_events():
    for n, end in enumerate(["succeeded"] * 8 + ["failed", "revoked"]):
        kinds = {"received": {"name": "app.mail"}, "started": {}, end: {}}
        kinds |= {"failed": {"exception": REFUSED}} if end == "failed" else {}
        for step, (kind, fields) in enumerate(kinds.items()):
            at = {"timestamp": EPOCH + n + step / 4, "local_received": EPOCH, "clock": 3 * n + step}
            yield {"type": f"task-{kind}", "uuid": f"u{n}", "hostname": "w@h", **at, **fields}


def test_celerys_events_and_the_state_that_flower_keeps_agree():
    state = State()
    for event in celery_events():
        state.event(event)
    tasks = {
        name: task.as_dict() | {"worker": "w@h", "children": []}
        for name, task in state.tasks.items()
    }
    for rows in (list(celery_events()), tasks):
        jobs = jobs_of(rows)
        assert (jobs["total"], jobs["errors"]) == (9, {"network": 1})
        assert jobs["workloads"][0]["mean_run"] == pytest.approx(0.25)


def test_rq():
    assert {status.value for status in JobStatus} <= MEANINGS.keys()
    times = {"enqueued_at": "2026-03-02T09:00:00Z", "started_at": "2026-03-02T09:00:01Z"}
    ends = [
        ("finished", ""),
        ("finished", ""),
        ("failed", f"Traceback\n  x\n{REFUSED}"),
        ("canceled", ""),
    ]
    rows = [
        {
            "id": n,
            "origin": "high",
            "status": status,
            "exc_info": error,
            **times,
            "ended_at": "2026-03-02T09:00:03Z",
        }
        for n, (status, error) in enumerate(ends)
    ]
    jobs = jobs_of(rows)
    assert (jobs["total"], jobs["errors"], jobs["workloads"][0]["name"]) == (
        3,
        {"network": 1},
        "high",
    )


LOG = queue(2, jobs=200)
GROWS = 300 + LOG.index.to_numpy()


@pytest.mark.parametrize(
    ("log", "options", "failed"),
    [
        (
            LOG.assign(status=["shipped", "lost"] * 100),
            {"status": ["shipped=success", "lost=failed"]},
            100,
        ),
        (LOG.rename(columns={"status": "outcome"}), {"field": ["status=outcome"]}, 0),
        (LOG.rename(columns={"startedAt": "begin"}), {"field": {"startedAt": "begin"}}, 0),
        (LOG.assign(memory_usage=GROWS), {"unit": "MiB"}, 0),
        (LOG.assign(heap_mb=GROWS, mem_peak_mb=GROWS), {"field": ["rssEnd=heap_mb"]}, 0),
    ],
)
def test_what_is_not_understood_names_the_option_that_settles_it(log, options, failed):
    with pytest.raises(leakcheck.UsageError, match=f"--{next(iter(options))}"):
        leakcheck.analyze(log)
    result = leakcheck.analyze(log, **options).to_dict()
    assert result["jobs"]["failed"] == failed
    assert (result["verdict"] == "leak") == any("mem" in name for name in log)


@pytest.mark.parametrize("name", ["memory_usage_mb", "heapUsedMb", "worker_rss_mib"])
def test_a_field_of_memory_is_judged_whatever_it_is_called(name):
    leak = leakcheck.analyze(LOG.assign(**{name: GROWS})).to_dict()["leak"]
    assert leak["bytes_per_job"] == pytest.approx(2**20, rel=0.05)
