"""`pytest --leakcheck`, its marker, and known leaks."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

from conftest import app, cli, judged

SUITE = """
import asyncio, itertools, logging, unittest, warnings, pytest
kept, calls = [], itertools.count()

@pytest.fixture(scope="module")
def shared():
    open("events", "a").write("up ")
    yield
    open("events", "a").write("down")

@pytest.mark.parametrize("n", range(2))
def test_fixtures(n, shared, tmp_path, caplog, capsys):
    (tmp_path / "new").mkdir(); logging.warning("x"); print("x"); warnings.warn("x")

@pytest.mark.asyncio
async def test_async(): await asyncio.sleep(0)

def test_database(db):
    from django.contrib.auth.models import Group
    Group.objects.create(name="staff")

class Case(unittest.TestCase):
    def test_case(self):
        self.rows = [*getattr(self, "rows", ()), 1]
        with self.subTest(): self.assertEqual(self.rows, [1])

def test_only_once(): assert next(calls) == 0
def remember(): kept.append(bytearray(300))
def test_leak(): remember()
def test_same_leak(): remember()
"""
SETTINGS = """
SECRET_KEY = "x"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
"""


def run_pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_an_unchanged_suite():
    Path("test_shop.py").write_text(SUITE)
    Path("settings.py").write_text(SETTINGS)
    Path("pyproject.toml").write_text("[tool.leakcheck]\nbudget = '60s'")
    printed = run_pytest("--leakcheck", "--ds", "settings", "-n", "1")
    assert "2 failed, 6 passed" in printed, printed
    assert re.search(
        r"test_shop.kept, from test_shop.py:\d+\n.*test_leak\n.*test_same_leak", printed
    )
    assert re.search(r"not checked: its call failed when it was repeated\n.*only_once", printed)
    assert "2 leak, 1 not checked, 5 clean" in printed
    assert "[[tool.leakcheck.known_leak]]" in printed
    assert Path("events").read_text() == "up down"


MARKED = """
import pytest
kept, more = [], []
@pytest.mark.leakcheck
def test_marked(): kept.append(bytearray(300))
def test_unmarked(): more.append(bytearray(300))
"""


def test_a_marker_checks_one_test():
    Path("test_shop.py").write_text(MARKED.replace("kept.append(bytearray(300))", "pass"))
    printed = run_pytest()
    assert ("2 passed" in printed, "Tests: 1 clean" in printed) == (True, True), printed


def test_the_lines_that_a_failure_prints_accept_its_leak():
    source = "kept = []\ndef job(): kept.append(bytearray(300))"
    printed = cli("soak", app(source)).stdout
    Path("known.toml").write_text(textwrap.dedent(re.search(r" +\[\[known.*(\n.*){3}", printed)[0]))
    result = judged("soak", app("# an edit elsewhere\n" + source), "--profile", "known.toml")
    assert (result["passed"], result["tolerated"]["holders"][0]["path"]) == (True, "app.kept")
