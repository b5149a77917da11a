import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import COMMAND, cli_json, judged

import leakcheck

GROWS = """import time
kept, start = [], time.monotonic()
while (now := time.monotonic() - start) < 12:
    while len(kept) < now * 100:
        kept.append(bytearray(20_000))
    time.sleep(0.01)
while kept:  # a slow, tidy exit must not hide the leak
    del kept[-300:]
    time.sleep(0.3)
"""


def test_a_command_is_watched_to_its_end_and_has_its_holder_and_line():
    Path("grows.py").write_text(GROWS)
    result = judged("watch", "--", sys.executable, "grows.py")
    assert (result["verdict"], result["ending"], result["jobs"]) == ("leak", "exited", None)
    assert result["leak"]["bytes_per_hour"] == pytest.approx(2e6 * 3600, rel=0.25)
    assert result["leak"]["holders"][0]["path"] == "__main__.kept"
    assert result["leak"]["sites"][0]["line"] == 5


RUNNING = """import ctypes, time
class Session:
    def __init__(self): self.name = "sesame" * 900 + str(time.time())
class Store:
    def __init__(self): self.by_user = {"sesame": []}
store, libc = Store(), ctypes.CDLL(None)
while True:
    store.by_user["sesame"].append(Session())
    libc.strdup(b"x" * 1000)
    time.sleep(0.005)
"""


def test_a_running_process_is_read_from_outside_and_none_of_its_values_is_kept():
    with subprocess.Popen([sys.executable, "-I", "-c", RUNNING]) as running:
        try:
            diagnosis = leakcheck.watch(pid=running.pid, budget="14s", out="run")
        finally:
            running.kill()
    leak = diagnosis.to_dict()["leak"]
    assert leak["holders"][0]["path"] == "__main__.store.by_user[*]"
    assert "Session" in [each["name"] for each in leak["types"]]
    assert "nothing points to it" in repr(diagnosis)
    assert b"sesame" not in b"".join(map(Path.read_bytes, Path("run").iterdir()))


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
        (["--", "sh", "-c", "sleep 1; exit 9"], 4),
        (["--pid", 2**30], 2),
        ([], 2),
    ],
)
def test_nothing_to_judge_never_passes(arguments, code):
    assert cli_json("watch", *arguments)["exit_code"] == code


def test_a_command_as_the_job():
    assert "exited with code 1" in judged("soak", "--budget", "2s", "--", "false")["error"]
    orphans = judged("soak", "--budget", "6s", "--rate", 20, "--", "sh", "-c", "sleep 60 &")
    assert orphans["leak"]["resource"] == "processes"
