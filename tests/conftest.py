import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest
from forking import command_line, forked
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

WORKLOADS = Path(__file__).parent / "workloads"
SHORT_TESTS = ("captures", "evidence", "host_safety", "joblog", "queue_dialects", "series_files")
COMMAND = [sys.executable, "-m", "leakcheck"]


def pytest_collection_modifyitems(items):
    """A long test that started last would leave the other workers idle."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") in SHORT_TESTS)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cli(*arguments, **options):
    return forked(command_line, *map(str, arguments), **options)


def cli_json(mode, *arguments, **options):
    done = cli(mode, "--json", *arguments, **options)
    result = json.loads(done.stdout)
    assert result["exit_code"] == done.returncode, done.stderr
    assert result["passed"] == (done.returncode == 0)
    return result


def judged(mode, *arguments, env=None):
    """With `env` added to this process's environment."""
    return cli_json(mode, *arguments, env=os.environ | (env or {}))


def app(source, name="app.py"):
    Path(name).write_text(source)
    return f"{name}:job"


def still_running(processes):
    _, alive = psutil.wait_procs(processes, timeout=10)
    return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def needs(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
