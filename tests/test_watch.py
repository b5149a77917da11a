import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import COMMAND, cli_json, judged

GROWS = """import time
kept, start = [], time.monotonic()
while (now := time.monotonic() - start) < 7:
    while len(kept) < now * 100:
        kept.append(bytearray(20_000))
    time.sleep(0.01)
while kept:  # a slow, tidy exit must not hide the leak
    del kept[-300:]
    time.sleep(0.3)
"""


def test_a_command_is_watched_to_its_end():
    result = cli_json("watch", "--", sys.executable, "-c", GROWS)
    assert (result["verdict"], result["ending"], result["jobs"]) == ("leak", "exited", None)
    assert result["leak"]["bytes_per_hour"] == pytest.approx(2e6 * 3600, rel=0.25)


def test_ctrl_c_ends_a_watch_with_a_verdict_and_leaves_the_process_alone():
    with subprocess.Popen(["sleep", "100"]) as idle:
        command = [*COMMAND, "watch", "--pid", str(idle.pid), "--out", "run"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
            while watcher.poll() is None and not Path("run/manifest.json").exists():
                time.sleep(0.05)
            time.sleep(6)
            watcher.send_signal(signal.SIGINT)
            printed = watcher.communicate()[0]
        untouched = idle.poll() is None
        idle.kill()
    assert (watcher.returncode, "STABLE" in printed, untouched) == (0, True, True)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--", "true"], 4),
        (["--", "sh", "-c", "sleep 4; exit 9"], 4),
        (["--pid", 2**30], 2),
        ([], 2),
    ],
)
def test_nothing_to_judge_never_passes(arguments, code):
    assert cli_json("watch", *arguments)["exit_code"] == code


def test_a_command_as_the_job():
    assert judged("soak", "--budget", "6s", "--", "true")["verdict"] == "stable"
    assert "exited with code 1" in judged("soak", "--budget", "4s", "--", "false")["error"]
    orphans = judged("soak", "--budget", "12s", "--", "sh", "-c", "sleep 60 &")
    assert orphans["leak"]["resource"] == "processes"
