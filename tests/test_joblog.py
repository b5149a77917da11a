import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import cli, cli_json
from workloads.logs import EPOCH, queue, stepped

import leakcheck
from leakcheck.model.units import MIB

TIMES = ["enqueuedAt", "startedAt", "finishedAt"]


def summary(source, **options):
    return leakcheck.analyze(source, **options).to_dict()


def as_json_lines(frame):
    rows = ({k: v for k, v in row.items() if v == v} for row in frame.to_dict("records"))
    return "".join(json.dumps(row) + "\n" for row in rows)


def write(text, name="log.jsonl"):
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize("pool", [1, 3, 6, 12])
@pytest.mark.parametrize(
    "log",
    [stepped, queue, lambda n: queue(n, hidden=True), lambda n: queue(n, hidden=True, spread=1)],
    ids=["stepped", "queue", "hidden", "hidden and exponential"],
)
def test_a_pools_knee(log, pool):
    assert abs(summary(log(pool))["capacity"]["knee"] - pool) <= 1


def test_no_knee_without_a_limit():
    for seed in range(10):
        assert summary(queue(100, load=0.1, spread=1, seed=seed))["capacity"]["knee"] is None


def test_each_workload_has_its_own_knee_and_cause():
    log = pd.concat([queue(3, profile="heavy", hidden=True), queue(10, load=0.97)])
    found = {w["name"]: (w["knee"], w["bottleneck"]) for w in summary(log)["jobs"]["workloads"]}
    assert found == {"heavy": (3, "jobs"), "light": (10, "workers")}


def test_failures_that_begin_at_a_concurrency():
    log = stepped(64)
    log.loc[(log.index >= 1200) & (log.index % 3 == 0), ["status", "error"]] = "failed", "resource"
    diagnosis = leakcheck.analyze(log)
    assert diagnosis.to_dict()["jobs"]["errors"] == {"resource": 200}
    assert diagnosis.to_dict()["capacity"]["knee"] == 8
    assert "33% fail from a concurrency of 16" in repr(diagnosis)


def with_a_starved_priority():
    waiting = pd.DataFrame({"id": ["a", "b"], "enqueuedAt": EPOCH + 5, "profile": "bulk"})
    return pd.concat([queue(4).assign(priority=1), waiting.assign(priority=9)], ignore_index=True)


def test_starvation_shows_when_all_else_is_green_and_can_be_a_gate():
    name = write(as_json_lines(with_a_starved_priority()))
    result = cli_json("analyze", name)
    (starved,) = result["jobs"]["starved"]
    assert (result["passed"], starved["priority"], starved["profile"]) == (True, 9, "bulk")
    assert starved["oldest_age_s"] == pytest.approx(1100, rel=0.1)
    assert cli("analyze", name, "--no-starvation").returncode == 1
    assert [summary(name, max_wait=limit)["passed"] for limit in ("5min", "1h")] == [False, True]


def test_a_long_fair_queue_is_not_starvation():
    log = queue(4, load=2)
    assert summary(log.assign(priority=log.index % 3))["jobs"]["starved"] == []


def test_long_jobs_starve_others_in_fewer_run_times():
    log = queue(4, jobs=250).assign(priority=0)
    log.loc[5, ["priority", "startedAt", "finishedAt"]] = 9, EPOCH + 60, EPOCH + 61
    assert [each["priority"] for each in summary(log)["jobs"]["starved"]] == [9]
    assert summary(log.assign(attempt=1 + (log.index == 5)))["jobs"]["starved"] == []


def test_a_queue_with_its_own_workers_is_starved_only_once_they_stop():
    busy, quick = queue(4, load=2, profile="heavy"), queue(4, load=0.5)
    log = pd.concat([busy.assign(worker="a"), quick.assign(worker="b")], ignore_index=True)
    assert summary(log)["jobs"]["starved"] == []
    stopped = (log["worker"] == "a") & (log["startedAt"] > EPOCH + 100)
    log.loc[stopped, ["startedAt", "finishedAt", "status", "worker"]] = None
    assert [each["profile"] for each in summary(log)["jobs"]["starved"]] == ["heavy"]


def test_ids_may_be_counted_for_each_profile():
    log = with_a_starved_priority()
    jobs = summary(log.assign(id=log.groupby("profile").cumcount()))["jobs"]
    assert (jobs["total"], len(jobs["starved"])) == (len(log), 1)


def test_workloads_that_share_a_pool_have_its_knee():
    for log in (queue(15, load=0.99), queue(10, load=0.97, hidden=True)):
        log["profile"] = np.random.default_rng(0).choice(["a", "b"], len(log), p=[0.9, 0.1])
        common, rare = summary(log)["jobs"]["workloads"]
        assert abs(common["knee"] - rare["knee"]) <= 2


def test_retries_have_a_reason_and_a_delay():
    log = queue(4, jobs=50)
    log.loc[0, ["status", "error", "code", "step"]] = "failed", "auth", "HTTP 401", "login"
    log.loc[40, ["id", "attempt"]] = "light-0", 2
    diagnosis = leakcheck.analyze(log)
    assert diagnosis.to_dict()["jobs"]["retries"] == {"HTTP 401": 1}
    assert diagnosis.retries["delay"].item() == log["startedAt"][40] - log["finishedAt"][0]


@pytest.mark.parametrize("verdict", ["leak", "stable", "saturation"])
def test_snapshots_give_a_memory_verdict(verdict):
    log = stepped(64, jobs=600)
    noise = np.random.default_rng(0).uniform(0, MIB / 4, len(log))
    running = np.sort(log["startedAt"]).searchsorted(log["finishedAt"]) - log["finishedAt"].rank()
    growth = {"leak": 5000 * log.index, "stable": 0, "saturation": 4 * MIB * running}[verdict]
    result = summary(log.assign(rssEnd=100 * MIB + growth + noise, worker=log.index % 4))
    assert result["verdict"] == verdict
    assert verdict != "leak" or result["leak"]["bytes_per_job"] == pytest.approx(5000, rel=0.1)


@pytest.mark.parametrize(("field", "moment"), [("rssStart", "startedAt"), ("rssEnd", "finishedAt")])
@pytest.mark.parametrize(("leak", "verdict"), [(0, "saturation"), (5000, "leak")])
def test_an_idle_spell_is_no_restart(field, moment, leak, verdict):
    random = np.random.default_rng(1)
    starts = (
        EPOCH + random.exponential(np.repeat([1, 0.1, 0.05, 1], [300, 2000, 2000, 300])).cumsum()
    )
    ends = starts + random.uniform(0.8, 1.2, len(starts))
    log = pd.DataFrame({"id": range(len(starts)), "startedAt": starts, "finishedAt": ends})
    at = log[moment].to_numpy()[:, None]
    running = ((starts <= at) & (at <= ends)).sum(axis=1)
    rss = 100 * MIB + 20 * MIB * running + leak * log.index + random.uniform(0, MIB, len(log))
    result = summary(log.assign(enqueuedAt=starts, status="success", **{field: rss}))
    assert result["verdict"] == verdict
    assert "Restarts" not in str(result["reasons"])


def iso(frame, zones):
    def spell(column):
        moments = pd.to_datetime(column, unit="s", utc=True)
        return [
            None if pd.isna(m) else m.round("us").tz_convert(zones[n % len(zones)]).isoformat()
            for n, m in enumerate(moments)
        ]

    return frame.assign(**{name: spell(frame[name]) for name in TIMES})


FORMS = {
    "csv": lambda f: f.to_csv(index=False),
    "spreadsheet": lambda f: (
        "\ufeffExport\r\n\r\n" + f.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    ),
    "snake case": lambda f: as_json_lines(f.rename(columns=lambda n: n.replace("At", "_at"))),
    "mixed zones": lambda f: as_json_lines(iso(f, ["UTC", "Asia/Kolkata", "America/Denver"])),
    "mixed types": lambda f: as_json_lines(f[:90]) + as_json_lines(iso(f[90:], ["UTC"])),
    "milliseconds": lambda f: as_json_lines(f.assign(**{name: f[name] * 1000 for name in TIMES})),
    "shuffled": lambda f: as_json_lines(f.sample(frac=1, random_state=0)),
    "duplicates": lambda f: as_json_lines(pd.concat([f, f[:7]])),
    "progress rows": lambda f: (
        as_json_lines(f.drop(columns=["finishedAt", "status"])[:20]) + as_json_lines(f)
    ),
    "torn": lambda f: as_json_lines(f) + '{"id": "x", "enq',
    "torn csv": lambda f: f.to_csv(index=False) + "x,179",
}
COUNTED = {"mixed zones": "zone", "shuffled": "order", "duplicates": "duplicate", "torn": "torn"}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_as_people_save_it(form):
    log = with_a_starved_priority()
    clean, other = summary(log)["jobs"], summary(write(FORMS[form](log)))["jobs"]
    assert (other["total"], other["workloads"][0]["knee"]) == (clean["total"], 4)
    assert other["starved"] == [pytest.approx(clean["starved"][0])]
    assert COUNTED.get(form, "never started") in " ".join(other["irregular_rows"])


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("startedAt", "01/02/2026 10:00", "line 4, field startedAt"),
        ("finishedAt", 5.0, "line 4, field finishedAt.*before the start"),
        ("status", "sucess", "line 4, field status.*Did you mean 'success'"),
        ("attempt", "first", "line 4, field attempt"),
        ("id", None, "line 4, field id"),
    ],
)
def test_a_bad_cell_names_its_line_and_field(field, value, message):
    rows = queue(2, jobs=5).to_dict("records")
    rows[2][field] = value
    with pytest.raises(leakcheck.UsageError, match=message):
        summary(write("\n" + as_json_lines(pd.DataFrame(rows, dtype=object))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": 1}\n{oops\n{"id": 2}\n', "line 2"),
        ("startedAt,finishedAt\n1,2\n", "'id'"),
        ("", "empty"),
        ("id,startedAt,finishedAt\n1,46286.5,46286.6\n", "spreadsheet"),
        ("id,startedAt\n1,2,3\n4,5\n", "line 2"),
    ],
)
def test_a_file_that_is_no_log(text, message):
    with pytest.raises(leakcheck.UsageError, match=message):
        summary(write(text))


def headline(log):
    return " ".join(repr(leakcheck.analyze(log)).split())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("status", ["failed", "success"])
def test_an_outage_is_no_knee(seed, status):
    log = queue(100, load=0.04, seed=seed)
    down = log["startedAt"].between(EPOCH + 400, EPOCH + 460)
    log.loc[down, "finishedAt"] += 10
    log.loc[down, "status"] = status
    assert summary(log)["capacity"]["knee"] is None
    assert headline(log).startswith("OUTAGE")


def test_more_workers_are_advised_only_where_they_would_help():
    log = queue(4, load=0.99)
    assert "too few workers" in headline(log.assign(cpuEnd=0.3))
    assert "too few workers" not in headline(log.assign(cpuEnd=1.97))
    assert "too few workers" not in headline(queue(4, load=0.99, hidden=True))


def test_every_level_is_drawn_however_few_its_jobs():
    diagnosis = leakcheck.analyze(log := stepped(3, jobs=9, levels=(1, 2, 4, 8)))
    levels = diagnosis.to_dict()["jobs"]["workloads"][0]["levels"]
    assert sum(level["completed"] for level in levels) == len(log)
    drawn = diagnosis.dashboard().axes[0].lines[0].get_xdata()
    assert (list(drawn), levels[-1]["thin"]) == ([*range(1, 9)], True)


def test_the_headline_leads_with_the_worst_finding():
    log = with_a_starved_priority()
    assert headline(log.assign(rssEnd=100 * MIB)).startswith("STARVATION")
    assert headline(log.assign(rssEnd=100 * MIB + 5000 * log.index)).startswith("LEAK")
    log.loc[(log.index % 4 == 1) & log["finishedAt"].notna(), "status"] = "failed"
    assert headline(log).startswith("FAILURES")
