import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

SUITE = """
import asyncio, sys, time

def helper():
    return sum(range(100))

def test_closure(leakcheck):
    times = 2
    assert leakcheck(lambda: helper() * times).verdict == "stable"

def test_async(leakcheck):
    async def job():
        await asyncio.sleep(0)
    leakcheck(job)

def test_leak(leakcheck):
    kept = []
    def job():
        kept.append(bytearray(1000))
        time.sleep(0.001)
    leakcheck(job, budget="20s")

def test_too_slow_to_tell(leakcheck):
    leakcheck(lambda: time.sleep(0.4), budget="3s")
"""


def run_pytest(*arguments):
    return subprocess.run([sys.executable, "-m", "pytest", *arguments], capture_output=True)


@pytest.mark.parametrize("options", [["-n", "2"], ["--import-mode=importlib", "-k", "closure"]])
def test_the_fixture(options):
    Path("gates").mkdir()
    Path("gates/test_gates.py").write_text(SUITE)
    run_pytest("--junitxml", "out.xml", *options)
    cases = ElementTree.parse("out.xml").iter("testcase")
    failures = {case.get("name"): "".join(case.itertext()) for case in cases}
    assert failures.pop("test_closure") == failures.pop("test_async", "") == ""
    if "-n" in options:
        assert all(
            part in failures["test_leak"] for part in ("KiB/job", "test_gates.py:19", "kept → list")
        )
        assert "INCONCLUSIVE" in failures["test_too_slow_to_tell"]


def test_the_plugin_is_inactive_until_asked_for():
    check = "assert 'leakcheck.pytest_plugin' in sys.modules and 'pandas' not in sys.modules"
    Path("test_idle.py").write_text(f"import sys\ndef test_idle(): {check}")
    assert run_pytest().returncode == 0
