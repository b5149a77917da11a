"""Bad input, and workloads or runs that go wrong."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from conftest import COMMAND, app, cli, cli_json, judged, still_running

import leakcheck


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ap.py:job"], "Did you mean 'app.py'"),
        (["app.py:jbo"], "Did you mean 'job'"),
        (["apq:job"], "Did you mean 'app'"),
        (["app.py"], "does not name a function"),
        (["app.py:SIZE"], "not a function"),
        (["app.py:lazy"], "generator"),
        (["app.py:needy"], "takes (row)"),
        (["app.py:job", "--budgit", "1s"], "--budget"),
        (["app.py:job", "--out", "."], "not empty"),
    ],
)
def test_bad_usage(arguments, message):
    app("SIZE = 1\ndef job(): pass\ndef lazy(): yield\ndef needy(row): pass")
    result = cli_json("run", *arguments)
    assert (result["exit_code"], result["verdict"]) == (2, None)
    assert message in result["error"]
    assert Path("app.py").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_package", "No module named 'no_such_package'"),
        ("def job(:", "SyntaxError"),
        ("import os; print('last words', flush=True); os._exit(3)", "last words"),
        ("import ctypes\ndef job(): ctypes.string_at(0)", "signal 11"),
        (
            "import os, itertools\nn = itertools.count()\ndef job(): next(n) < 9999 or os._exit(0)",
            "code 0",
        ),
        ("import time\ndef job():\n    time.sleep(999)", "time.sleep(999)"),
        ("import time; time.sleep(999)", "budget"),
        ("import re\ndef job(): re.match('(a+)+$', 'a' * 99 + '!')", "had not returned"),
        ("def job(): raise KeyError('no such row')", "no such row"),
        ("import sys\ndef job(): sys.exit(0)", "SystemExit"),
    ],
)
def test_a_workload_that_cannot_be_measured(source, message):
    diagnosis = leakcheck.run(app(source), budget="6s")
    assert (diagnosis.exit_code, diagnosis.verdict) == (4, None)
    assert message in " ".join(repr(diagnosis).split())
    assert leakcheck.analyze(diagnosis.folder).to_dict() == diagnosis.to_dict()


@pytest.mark.parametrize("ending", ["sys.exit(3)", "return"])
def test_a_forked_child_ends_with_its_job(ending):
    source = f"""import os, sys
def job():
    if not (child := os.fork()):
        {ending}
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == CODE"""
    code = {"sys": "3", "ret": "0"}[ending[:3]]
    result = judged("soak", app(source.replace("CODE", code)), "--budget", "7s", "--rate", 20)
    assert (result["passed"], result["jobs"]["failed"]) == (True, 0)


def test_a_killed_guardian_leaves_no_orphan():
    source = """import os, subprocess, time
subprocess.run('setsid sleep 100 & env -i setsid sleep 100 &', shell=True)
def job(): open('guardian', 'a').write(f'{os.getppid()} '); time.sleep(0.01)"""
    with subprocess.Popen([*COMMAND, "soak", app(source), "--duration", "50s"]) as process:
        while process.poll() is None and not (
            Path("guardian").exists() and len(Path("guardian").read_text().split()) > 1
        ):
            time.sleep(0.02)
        tree = psutil.Process(process.pid).children(recursive=True)
        assert [each.name() for each in tree].count("sleep") == 2
        os.kill(int(Path("guardian").read_text().split()[0]), signal.SIGKILL)
    assert (process.returncode, still_running(tree)) == (4, [])


def test_a_leak_that_reaches_the_safety_stop():
    source = "kept = []\ndef job(): kept.append(bytearray(4 * 2**20))"
    result = judged("soak", app(source), "--max-memory", "200MiB", "--duration", "50s")
    assert (result["verdict"], result["ending"]) == ("leak", "limit")
    assert result["rss"]["peak"] < 220 * 2**20


def test_a_leak_that_exhausts_descriptors():
    source = """import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
def job(): os.open(os.devnull, os.O_RDONLY)"""
    result = judged("soak", app(source))
    assert (result["exit_code"], result["leak"]["resource"]) == (1, "fds")


def test_one_runaway_job_is_ended():
    source = "kept = []\ndef job():\n    for _ in range(3000): kept.append(bytearray(2**20))"
    result = cli_json("soak", app(source), "--max-memory", "100MiB")
    assert result["exit_code"] == 4
    assert "safety stop" in result["error"]


def test_what_the_workload_prints_disturbs_nothing():
    source = """import os, sys
def job():
    print('{"verdict": "leak"}')
    os.write(2, b'\\xff\\x1b[2J')"""
    assert (
        cli_json("soak", app(source), "--budget", "10s", "--concurrency", 1)["verdict"] == "stable"
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_after_a_signal_the_run_opens_and_no_child_is_left(number):
    source = """import subprocess, time
subprocess.run('setsid sleep 100 &', shell=True)
def job(): time.sleep(0.001)"""
    command = [*COMMAND, "soak", app(source), "--duration", "50s", "--out", "run", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        samples = Path("run/samples.arrows")
        while process.poll() is None and not (samples.exists() and samples.stat().st_size > 9000):
            time.sleep(0.02)
        tree = psutil.Process(process.pid).children(recursive=True)
        assert "sleep" in [each.name() for each in tree]
        process.send_signal(number)
        printed = process.communicate(timeout=30)[0]
    assert still_running(tree) == []
    if number != signal.SIGKILL:
        assert (process.returncode, json.loads(printed)["passed"]) == (128 + number, False)
    saved = leakcheck.analyze("run")
    assert len(saved.samples) >= 3
    assert len(saved.jobs) >= saved.samples["jobs"].iloc[-1]


def test_a_damaged_or_newer_run_is_refused():
    cli("soak", app("def job(): pass"), "--budget", "3s", "--out", "run")
    os.truncate("run/samples.arrows", 3000)
    assert "damaged" in cli_json("analyze", "run")["error"]
    Path("run/manifest.json").write_text('{"format": 99}')
    assert "format 99" in cli_json("analyze", "run")["error"]
    assert cli_json("analyze", ".")["exit_code"] == 2
