import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

SUITE = """
import time

def test_too_slow_to_tell(leakcheck):
    leakcheck(lambda: time.sleep(1.5), budget="15s")
"""


def run_pytest(*arguments):
    return subprocess.run([sys.executable, "-m", "pytest", *arguments], capture_output=True)


def test_an_inconclusive_run_fails_the_test():
    Path("gates").mkdir()
    Path("gates/test_gates.py").write_text(SUITE)
    run_pytest("--junitxml", "out.xml", "--import-mode=importlib")
    cases = ElementTree.parse("out.xml").iter("testcase")
    failures = {case.get("name"): "".join(case.itertext()) for case in cases}
    assert "INCONCLUSIVE" in failures["test_too_slow_to_tell"]


def test_the_plugin_is_inactive_until_asked_for():
    check = "assert 'leakcheck.pytest_plugin' in sys.modules and 'pandas' not in sys.modules"
    Path("test_idle.py").write_text(f"import sys\ndef test_idle(): {check}")
    assert run_pytest().returncode == 0
