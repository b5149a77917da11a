"""What monitoring commands print, alone and in shell loops."""

import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from conftest import needs

import leakcheck
from leakcheck.model.units import MIB

MINUTES = range(60)
RATE = 120 * MIB
START = datetime(2026, 3, 14, 23, 30)  # so that it passes midnight
DATES = {
    "plain": "%a %b %e %H:%M:%S CET %Y",
    "en_US": "%a %d %b %Y %I:%M:%S %p UTC",
    "iso": "%Y-%m-%dT%H:%M:%S+01:00",
    "ruled": "=== %Y-%m-%d %H:%M:%S ===",
    "epoch": "%s",
    "time of day": "%H:%M:%S",
}
DOCKER = "CONTAINER ID   NAME   CPU %   MEM USAGE / LIMIT   MEM %   NET I/O   BLOCK I/O   PIDS"
PS = "USER PID %CPU %MEM VSZ RSS TTY STAT START TIME COMMAND"
# Each gives one call's lines, from the leaking process's MiB.
TOOLS = {
    "docker": lambda m: (
        f"\x1b[2J\x1b[H{DOCKER}\n"
        f"0123456789ab   web   1.5%   {m}MiB / 4GiB   3%   {m}MB / 1kB   0B / 0B   7\n"
        f"ba9876543210   db   1.5%   90MiB / 4GiB   3%   {9 * m}MB / 1kB   0B / 0B   7"
    ),
    "docker, traffic first": lambda m: f"web;{9 * m}MB / 1kB;{m}MiB / 4GiB",
    "docker as JSON": lambda m: json.dumps(
        {"NetIO": f"{9 * m}MB / 0B", "MemUsage": f"{m}MiB / 4GiB", "Name": "web", "CPUPerc": "1%"}
    ),
    "kubectl": lambda m: f"NAME CPU(cores) MEMORY(bytes)\nweb-cache-0 5m {m}Mi\ndb-0 1m 90Mi",
    "kubectl, no header": lambda m: f"shop   web-0   app   5m   {m}Mi",
    "ps": lambda m: f"{PS}\napp 2026 1.0 2.0 900000 {m * 1024} ? Sl 09:00 0:01 /bin/web -p sesame",
    "ps and grep": lambda m: f"app 7 1.0 2.0 900000 {m * 1024} ? Sl Mar13 0:01 web -p sesame",
    "ps, command first": lambda m: f"PID CMD RSS\n2026 web -p sesame {m * 1024}\n9 db 5000",
    "ps, no ids": lambda m: f"RSS COMMAND\n5000 web\n{m * 1024} web",
    "top and grep": lambda m: f" 7 app 20 0 2.1g {m}.0m 8000 S 2.0 1.5 0:01.00 web",
    "status": lambda m: f"VmSize:\t 900000 kB\nVmRSS:\t {m * 1024} kB",
    "free": lambda m: (
        "total used free shared buff/cache available\n"
        f"Mem: 15Gi {m}Mi 1.0Gi 0B {9 * m}Mi 9Gi\nSwap: 0B 0B 0B"
    ),
}


def analyzed(lines, **options):
    Path("capture.log").write_text("".join(f"{line}\n" for line in lines))
    return leakcheck.analyze("capture.log", **options)


def loop(tool, date="plain", joint="\n"):
    when = (START + timedelta(minutes=n) for n in MINUTES)
    return [f"{at:{DATES[date]}}{joint}{TOOLS[tool](200 + 2 * n)}" for n, at in enumerate(when)]


def rate_of(diagnosis):
    assert list(diagnosis.series["verdict"]).count("leak") == 1
    assert "sesame" not in json.dumps(diagnosis.to_dict())
    return diagnosis.to_dict()["leak"]["bytes_per_hour"]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_loop_with_dates(tool):
    assert rate_of(analyzed(loop(tool))) == pytest.approx(RATE, rel=0.01)


@pytest.mark.parametrize("date", DATES)
@pytest.mark.parametrize("joint", ["\n", " "])
def test_each_form_of_date(date, joint):
    assert rate_of(analyzed(loop("ps and grep", date, joint))) == pytest.approx(RATE, rel=0.01)


@pytest.mark.parametrize("tool", ["docker", "kubectl", "ps", "ps, no ids"])
def test_a_loop_with_no_dates_is_by_row_or_at_the_interval(tool):
    lines = [TOOLS[tool](200 + 2 * n) for n in MINUTES]
    assert analyzed(lines).to_dict()["leak"]["bytes_per_job"] == pytest.approx(2 * MIB, rel=0.01)
    assert rate_of(analyzed(lines, interval="1min")) == pytest.approx(RATE, rel=0.01)


def test_a_few_stray_lines_are_counted_and_many_are_refused():
    error = "error: Metrics API not available"
    assert "skipped: 1" in repr(analyzed([*loop("kubectl"), error]))
    with pytest.raises(leakcheck.UsageError, match="line 241"):
        analyzed([*loop("kubectl"), *[error] * 30])


def test_rounding_to_a_tenth_of_a_gib_coarsens_the_resolution():
    lines = [
        line.replace(f"{200 + 2 * n}.0m", "1.2g") for n, line in enumerate(loop("top and grep"))
    ]
    assert analyzed(lines).to_dict()["resolution"]["bytes_per_hour"] > 100 * MIB


GC_LINES = {
    "G1": "[{t}.000s][info][gc] GC(1) Pause Young (Normal) (G1 Evacuation) 900M->{m}M(1024M) 4ms\n"
    "[{t}.001s][info][gc,metaspace] GC(1) Metaspace: 9K(9K)->9K(9K)",
    "ZGC": "[{t}.000s][info][gc] GC(1) Garbage Collection (Warmup) 900M(88%)->{m}M(20%)",
    "JDK 8": "2026-03-14T09:00:00.000+0000: {t}.000: [GC (Allocation Failure)"
    " [PSYoungGen: 9000K->10K(9900K)] 900000K->{k}K(990000K), 0.01 secs] [Times: user=0.01]",
}


@pytest.mark.parametrize("collector", GC_LINES)
def test_a_gc_log(collector):
    sizes = ({"t": 60 * n, "m": 200 + 2 * n, "k": 1024 * (200 + 2 * n)} for n in MINUTES)
    lines = [GC_LINES[collector].format(**each) for each in sizes]
    assert rate_of(analyzed(lines)) == pytest.approx(RATE, rel=0.01)


@pytest.mark.parametrize(("collects", "verdict"), [(1, "leak"), (0, "inconclusive")])
def test_jstat_shows_a_heap_only_after_collections(collects, verdict):
    rows = (
        f"{n}.0 0.0 900.0 {9000 + n}.0 {9000 + 900 * n * collects}.0 - {n * collects} 0"
        for n in MINUTES
    )
    assert analyzed(["Timestamp S0U S1U EU OU MU YGC FGC", *rows]).verdict == verdict


GROWS = """import time
kept, began = [], time.monotonic()
while True:
    kept += [b"x" * 2**16 for _ in range(int((time.monotonic() - began) * 160) - len(kept))]
    time.sleep(0.01)
"""
REAL = {
    "top": "top -b -d 0.25 -n 32 -p PID",
    "ps": "for n in $(seq 32); do date; ps -o pid,rss,vsz,args -p PID; sleep 0.25; done",
    "pidstat": "pidstat -ru -p PID 1 8",
}


def test_the_real_tools():
    needs("pidstat")
    with subprocess.Popen([sys.executable, "-c", GROWS]) as grows:
        scripts = (
            f"({line}) > {name} &".replace("PID", str(grows.pid)) for name, line in REAL.items()
        )
        subprocess.run(["sh", "-c", " ".join([*scripts, "wait"])], check=True)
        grows.kill()
    for name in REAL:
        assert rate_of(leakcheck.analyze(name)) == pytest.approx(36_000 * MIB, rel=0.25), name
