"""Memory series as people and their tools save them."""

import contextlib
import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import cli, cli_json
from hypothesis import given, settings
from hypothesis import strategies as st

import leakcheck
from leakcheck.model.units import MIB

EPOCH = 1_790_000_000  # the 21st of a month, so that its day cannot be a month
SECONDS = np.arange(240) * 60
CLEAN = pd.DataFrame({"time": EPOCH + SECONDS, "rss_bytes": 900 * MIB + SECONDS * 16384})
DATES = pd.to_datetime(CLEAN["time"], unit="s")
MIBS = CLEAN["rss_bytes"] / MIB
RATE = 16384 * 3600


def csv(columns, **options):
    return pd.DataFrame(columns).to_csv(index=False, **options)


def dated(spelling):
    return csv({"Time": DATES.dt.strftime(spelling), "RSS (MiB)": MIBS})


def sized(mib):
    return f"{mib / 1024:.4f} GiB" if mib >= 1024 else f"{mib:.1f} MiB"


def write(content, name="memory.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


GRAFANA = {"Time": DATES, "api-7d9f": MIBS.map(sized)}
FORMS = {
    "csv": csv(CLEAN),
    "tsv": csv(CLEAN, sep="\t"),
    "spaces": CLEAN.to_string(index=False),
    "no header": csv(CLEAN, header=False),
    "with an index": CLEAN.to_csv(),
    "json lines": CLEAN.to_json(orient="records", lines=True),
    "json array": CLEAN.to_json(orient="records", indent=1),
    "a row of units": csv({"t": ["s", *SECONDS], "rss": ["MiB", *MIBS]}),
    "parquet": CLEAN.to_parquet(),
    "newest first": csv(CLEAN[::-1]),
    "torn": csv(CLEAN) + "17900",
    "spreadsheet": "\ufeffMemory report;\r\nExported;2026-09-22\r\n;\r\n"
    + csv({"Time": DATES, "Memory [MiB]": MIBS}, sep=";", decimal=",", lineterminator="\r\n")
    + ";\r\n\r\n",
    "thousands": csv({"TIME": SECONDS, "RSS": CLEAN["rss_bytes"].map("{:,}".format)}),
    "other columns": csv({"ts": CLEAN["time"], "cpu": 5.0, "rssKiB": MIBS * 1024, "vms_mb": 7}),
    "minutes": csv({"elapsed (min)": SECONDS / 60, "heap_mib": MIBS}),
    "two clocks": csv({"elapsed": SECONDS, "timestamp": DATES, "mem_mib": MIBS}),
    "day first": dated("%d.%m.%Y %H:%M:%S"),
    "month first": dated("%m/%d/%Y %I:%M %p"),
    "run together": dated("%Y%m%d%H%M%S"),
    "durations": csv({"time": pd.to_timedelta(SECONDS, "s"), "rss_mib": MIBS}),
    "month by name": dated("%b %d, %Y %H:%M"),
    "time of day": csv({"t": (DATES + pd.Timedelta("8h")).dt.time, "rss_mib": MIBS}),
    "date and time": csv({"Date": DATES.dt.date, "Time": DATES.dt.time, "RSS MiB": MIBS}),
    "grafana": "sep=,\n" + csv(GRAFANA),
    "grafana for excel": csv(GRAFANA, sep="\t").encode("utf-16"),
    "grafana unformatted": csv({"Time": CLEAN["time"] * 1000, '{pod="a"}': CLEAN["rss_bytes"]}),
    **{
        f"a pod named {pod}": csv({"Time": DATES, pod: CLEAN["rss_bytes"]})
        for pod in ("read-replica-0", "shop-gb", "api-7d9f-x4gb2")
    },
    "docker stats": csv({"Time": DATES, "MemPerc": "9%", "MemUsage": MIBS.map(sized) + " / 2GiB"}),
    "strays": csv(CLEAN[:99]) + csv(CLEAN[99:]) + "Average,1000\nKilled\n",
    "nested": "".join(
        json.dumps({"ts": at, "workers": [{"pid": 7, "memory": {"rss_bytes": size}}]}) + "\n"
        for at, size in CLEAN.to_numpy().tolist()
    ),
    "a document": json.dumps({"host": "a", "samples": CLEAN.to_dict("records")}, indent=1),
    "lists": json.dumps(CLEAN.to_dict("list")),
    "past a day": csv(
        {"elapsed": [f"{22 + n // 60}:{n % 60:02}:00" for n in range(240)], "rss_mib": MIBS}
    ),
    "metrics in rows": csv(CLEAN.assign(cpu_percent=50).melt("time", var_name="metric")),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_series_as_people_save_it(form):
    result = leakcheck.analyze(write(FORMS[form])).to_dict()
    assert (result["verdict"], result["series"]) == ("leak", None)
    assert result["leak"]["bytes_per_hour"] == pytest.approx(RATE, rel=0.005)


@pytest.mark.parametrize("form", ["wide", "long", "staggered", "small", "index", "zipped"])
def test_several_series_each_get_a_verdict(form):
    wide = pd.DataFrame({"time": DATES, "a-12": 900 * MIB, "a-1-2": CLEAN["rss_bytes"]})
    source = {
        "wide": lambda: write(csv(wide)),
        "long": lambda: write(csv(wide.melt("time", var_name="who", value_name="Memory Usage"))),
        "staggered": lambda: wide.melt("time", var_name="who", value_name="rss_bytes").assign(
            time=lambda long: long["time"] + pd.to_timedelta(13 * (long.index // 240), "ms")
        ),
        "small": lambda: wide.assign(**{"a-1-2": 2_000_001 + SECONDS * 500}),
        "index": lambda: wide.set_index("time"),
        "zipped": lambda: write(gzip.compress(csv(wide).encode()), "memory.csv.gz"),
    }[form]()
    found = leakcheck.analyze(source).series
    assert found[["name", "verdict"]].to_numpy().tolist() == [["a-1-2", "leak"], ["a-12", "stable"]]


TWO_DAYS = pd.to_datetime("2026-02-01 22:00") + pd.to_timedelta(SECONDS, "s")
SUMMER_ENDS = pd.date_range(
    "2026-10-25", periods=240, freq="min", tz="Europe/Berlin"
) + pd.Timedelta("30min")
SHARDS = pd.concat([CLEAN.assign(shard=1), CLEAN.assign(shard=2)])


@pytest.mark.parametrize(
    ("text", "option", "value"),
    [
        (csv({"time": SECONDS, "rss": MIBS}), "unit", "MiB"),
        (csv({"time": SECONDS, "rss": MIBS * 1024}), "unit", "KiB"),
        (csv({"time": SECONDS, "a": MIBS, "b (MiB)": MIBS, "c": MIBS * MIB}), "memory", "b (MiB)"),
        (csv({"x": SECONDS, "y": 3, "rss_mib": MIBS}), "time", "x"),
        (csv({"time": 46286 + SECONDS / 86400, "rss_mib": MIBS}), "time_unit", "d"),
        (
            csv({"time": TWO_DAYS.strftime("%d/%m/%Y %H:%M"), "rss_mib": MIBS}),
            "date_format",
            "%d/%m/%Y %H:%M",
        ),
        (
            csv({"time": SECONDS, "rss_mib": (MIBS - 500).map("{:.3f}".format)}, sep=";"),
            "decimal",
            ".",
        ),
        (csv(SHARDS), "by", "shard"),
        (csv({"elapsed": [f"{n}:00" for n in range(240)], "rss_mib": MIBS}), "time_unit", "s"),
        (csv({"time": SUMMER_ENDS.tz_localize(None), "rss_mib": MIBS}), "zone", "Europe/Berlin"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(text, option, value):
    with pytest.raises(leakcheck.UsageError, match=f"--{option.replace('_', '-')}"):
        leakcheck.analyze(write(text))
    leak = leakcheck.analyze("memory.csv", **{option: value}).to_dict()["leak"]
    assert leak["bytes_per_hour"] == pytest.approx(RATE, rel=0.005)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,rss_bytes\n", "no whole row"),
        ("time,rss_bytes\n1,5\n2,5\n3,lots\n", "line 4, field rss_bytes: 'lots'"),
        ("time,rss_bytes\n1,5\n2,-5\n", "line 3.*negative"),
        ("time,rss_bytes\n1,5\n,5\n", "line 3.*no time"),
        ("time,mem\n1,5 MiB\n2,5 MiB\n3,7\n", "line 4.*unit"),
        ('{"status":"error","errorType":"bad_data","error":"no good"}', "no good"),
        ('{"status":"success","data":{"resultType":"matrix","result":[]}}', "no series"),
        (csv(pd.concat([CLEAN, CLEAN.assign(rss_bytes=MIB)])), "--by"),
        (csv({"time": SECONDS, "node_memory_MemAvailable_bytes": 9 * MIB}), "free memory"),
        ("PAR1 and no more", "Parquet"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_names_the_cause(text, message):
    with pytest.raises(leakcheck.UsageError, match=message):
        leakcheck.analyze(write(text))


def k6(users, as_json):
    if not as_json:
        rows = {"metric_name": "vus", "timestamp": CLEAN["time"], "metric_value": users, "url": ""}
        return csv(
            pd.concat([pd.DataFrame(rows), pd.DataFrame(rows | {"metric_name": "http_reqs"})])
        )
    points = [
        {"type": "Point", "data": {"time": f"{at.isoformat()}Z", "value": int(n), "tags": None}}
        for at, n in zip(DATES, users, strict=True)
    ]
    lines = [{"type": "Metric", "data": {"type": "gauge", "thresholds": []}}, *points]
    return "".join(json.dumps(line | {"metric": "vus"}) + "\n" for line in lines)


@pytest.mark.parametrize("as_json", [False, True])
def test_k6_results_are_the_load(as_json):
    users = 10 * (SECONDS // 1200 % 4)
    memory = CLEAN.assign(rss_bytes=(900 + 3 * users) * MIB)
    load = write(gzip.compress(k6(users, as_json).encode()), "results.gz")
    found = leakcheck.analyze(memory, load=load).to_dict()["saturation"]
    assert found["bytes_per_concurrent_job"] == pytest.approx(3 * MIB, rel=0.05)
    with pytest.raises(leakcheck.UsageError, match="--load-offset"):
        leakcheck.analyze(memory.assign(time=SECONDS), load=load)
    assert (
        leakcheck.analyze(memory.assign(time=SECONDS), load=load, load_offset=0).verdict
        == "saturation"
    )


LEAKY = """import time
kept, began = [], time.monotonic()
while (age := time.monotonic() - began) < 5:
    kept += [b"x" * 2**16 for _ in range(int(age * 160) - len(kept))]
    time.sleep(0.01)
"""


@pytest.mark.parametrize(
    "recorder",
    [
        ["psrecord", "--interval", "0.05", "--log", "out", f"{sys.executable} app.py"],
        [
            "psrecord",
            "--interval",
            "0.05",
            "--log",
            "out",
            "--log-format",
            "csv",
            "--include-io",
            f"{sys.executable} app.py",
        ],
        ["mprof", "run", "-o", "out", sys.executable, "app.py"],
    ],
    ids=["psrecord", "psrecord csv", "mprof"],
)
def test_what_the_real_recorders_write(recorder):
    write(LEAKY, "app.py")
    program = Path(sys.executable).with_name(recorder[0])
    children = ["--include-children"] * (recorder[0] == "psrecord")  # it starts a shell
    subprocess.run([program, *children, *recorder[1:]], check=True)
    leak = leakcheck.analyze("out").to_dict()["leak"]
    assert leak["bytes_per_hour"] == pytest.approx(10 * MIB * 3600, rel=0.1)


def test_the_command_line_and_the_page():
    write(csv({"time": DATES, "<b>$x$ (MiB)": MIBS, "b (MiB)": 5}))
    result = cli_json("analyze", "memory.csv", "--memory", "<b>$x$ (MiB)")
    assert (result["exit_code"], result["jobs"]) == (1, None)
    assert "in MiB; 'time' as dates" in result["read_as"]
    assert cli("report", "memory.csv", "--unit", "MiB").returncode == 0
    assert "<b>$x" not in Path("memory.csv.html").read_text()


SEEDS = [form[:900] for form in FORMS.values()] + [
    "CMDLINE x\nMEM 1.5 100.1\nCHLD 0 2.5 100.2\nMEM 1.5 101.1\n",
    '{"status":"success","data":{"resultType":"matrix","result":[{"metric":{"__name__":"a_bytes"},'
    '"values":[[1,"5"],[2,"NaN"]]}]}}',
    "id,enqueuedAt,startedAt,finishedAt,status\n1,1,2,3,success\n2,1,2,3,failed\n",
    '{"id":1,"enqueuedAt":1,"startedAt":"2026-01-01T00:00:00Z","finishedAt":null}\n' * 3,
]
SPLICES = st.sampled_from(
    [*(bytes([n]) for n in b'\0\n\r,;"-.e9 {}[]:\xff'), b"inf", b"1e999", b""]
)


@settings(max_examples=80)
@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), SPLICES), max_size=3),
)
def test_a_damaged_file_is_judged_or_refused(seed, damage):
    data = seed if isinstance(seed, bytes) else seed.encode()
    for where, cut, splice in damage:
        at = int(where**3 * len(data))
        data = data[:at] + splice + data[at + cut :]
    with contextlib.suppress(leakcheck.UsageError):
        summary = leakcheck.analyze(write(data)).to_dict()
        assert json.loads(json.dumps(summary, allow_nan=False))["exit_code"] in (0, 1, 3, 4)


@pytest.mark.parametrize("form", ["counter", "grafana", "prometheus"])
def test_the_load_as_monitoring_saves_it(form):
    rate = np.array([5, 40, 100, 40] * 2).repeat(30)
    values = [[int(at), str(each)] for at, each in zip(CLEAN["time"], rate, strict=True)]
    reply = {"resultType": "matrix", "result": [{"metric": {}, "values": values}]}
    load = {
        "counter": csv({"time": DATES, "http_requests_total": (60 * rate).cumsum()}),
        "grafana": csv({"Time": DATES, "api": [f"{each} req/s" for each in rate]}),
        "prometheus": json.dumps({"status": "success", "data": reply}),
    }[form]
    memory = CLEAN.assign(rss_bytes=(900 + 2 * rate) * MIB)
    assert leakcheck.analyze(memory, load=write(load, "load")).verdict == "saturation"


LEVEL = 500 + 0 * MIBS


@pytest.mark.parametrize(
    "name", ["net-proxy", "cache", "rate-limit", "free-tier-0", "load-balancer", "time-service"]
)
def test_a_pods_name_never_disqualifies_it(name):
    pods = {"redis-mem-0": LEVEL.map(sized), name: MIBS.map(sized)}
    wide = pd.DataFrame({"Time": DATES, **pods})
    for frame in (wide, wide.melt("Time", var_name="pod")):
        found = leakcheck.analyze(frame).series
        assert found[["name", "verdict"]].to_numpy().tolist() == [
            [name, "leak"],
            ["redis-mem-0", "stable"],
        ]


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *(
            (name, "leak")
            for name in ("total_rss_mb", "total_mb", "cache_service_rss_mb", "api_mb")
        ),
        *(
            (name, "stable")
            for name in ("cache_mb", "Cached (MiB)", "net_rx_mb", "mb_out", "free_mb")
        ),
        *((name, "stable") for name in ("limit_mb", "heap_total_mb", "memory_requests_mb")),
    ],
)
def test_what_may_be_the_programs_memory_is_judged_and_nothing_else(name, verdict):
    frame = pd.DataFrame({"time": DATES, "rss_mb": LEVEL, name: MIBS})
    assert leakcheck.analyze(frame).verdict == verdict


def test_perfmon():
    counters = {
        rf"\\H\Process(app)\{name}": CLEAN["rss_bytes"]
        for name in ("Private Bytes", "Virtual Bytes")
    }
    text = csv({"(PDH-CSV 4.0) (UTC)(0)": TWO_DAYS.strftime("%m/%d/%Y %H:%M:%S.000"), **counters})
    result = leakcheck.analyze(write(text)).to_dict()
    assert (result["series"], result["leak"]["bytes_per_hour"]) == (
        None,
        pytest.approx(RATE, rel=0.005),
    )


@pytest.mark.parametrize("counter", [{"batch": range(240)}, {}])
def test_a_duration_is_no_clock(counter):
    took = np.random.default_rng(0).integers(2000, 7000, 240)
    leak = leakcheck.analyze(pd.DataFrame({**counter, "ms": took, "rss_mib": MIBS})).to_dict()[
        "leak"
    ]
    assert leak["bytes_per_job"] == pytest.approx(RATE / 60, rel=0.005)


def test_runs_that_were_appended_are_lives():
    frame = pd.DataFrame({"elapsed": SECONDS % 7200, "rss_mib": 900 + SECONDS % 7200 / 64})
    assert leakcheck.analyze(frame).to_dict()["leak"]["bytes_per_hour"] == pytest.approx(RATE)


def test_percentages_are_reported_as_such_or_of_a_total():
    frame = pd.DataFrame({"time": DATES, "mem_percent": MIBS / 20.48})
    diagnosis = leakcheck.analyze(frame)
    leak = diagnosis.to_dict()["leak"]
    assert (leak["bytes_per_hour"], leak["percent_per_hour"]) == (
        None,
        pytest.approx(2.747, rel=0.01),
    )
    assert ("2.75% per hour" in repr(diagnosis), "MiB" in repr(diagnosis)) == (True, False)
    of_a_total = leakcheck.analyze(frame, total="2GiB").to_dict()["leak"]
    assert of_a_total["bytes_per_hour"] == pytest.approx(RATE, rel=0.005)


def test_a_workbook_with_several_sheets():
    with pd.ExcelWriter("memory.xlsx") as book:
        pd.DataFrame({"pods": [3]}).to_excel(book, sheet_name="About")
        pd.DataFrame({"Time": DATES, "RSS (MiB)": MIBS}).to_excel(
            book, sheet_name="Data", startrow=2
        )
    with pytest.raises(leakcheck.UsageError, match="--sheet"):
        leakcheck.analyze("memory.xlsx")
    leak = leakcheck.analyze("memory.xlsx", sheet="Data").to_dict()["leak"]
    assert leak["bytes_per_hour"] == pytest.approx(RATE, rel=0.005)


def test_a_load_in_another_zone_is_noticed_and_its_requests_give_a_rate():
    rate = np.random.default_rng(0).integers(5, 100, 24).repeat(10)
    sent = (60 * rate).cumsum()
    memory = pd.DataFrame({"time": DATES + pd.Timedelta("1h"), "rss_bytes": 900 * MIB + 300 * sent})
    load = pd.DataFrame({"time": CLEAN["time"], "http_requests_total": sent})
    with pytest.raises(leakcheck.UsageError, match=r"\+1 h.*--zone"):
        leakcheck.analyze(memory, load=load)
    diagnosis = leakcheck.analyze(memory, load=load, zone="Europe/London")
    assert "300 B per request" in repr(diagnosis)


def test_an_error_prints_no_control_character():
    done = cli("analyze", write("time,\x1b[2Jrss\n1,5\n2,\x07\n"))
    assert (done.returncode, "\x1b" in done.stderr or "\x07" in done.stderr) == (2, False)
