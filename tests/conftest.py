import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from hypothesis import settings

from leakcheck.cli import commands

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

WORKLOADS = Path(__file__).parent / "workloads"
COMMAND = [sys.executable, "-m", "leakcheck"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cli(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=330, **options)


def cli_json(mode, *arguments, **options):
    done = cli(mode, "--json", *arguments, **options)
    result = json.loads(done.stdout)
    assert result["exit_code"] == done.returncode, done.stderr
    assert result["passed"] == (done.returncode == 0)
    return result


def judged(mode, *arguments, env=None):
    """As `cli_json`, in this process: on a busy machine, imports take much of a short budget."""
    command = [mode, "--json", *map(str, arguments)]
    done = CliRunner().invoke(
        commands.leakcheck, command, env=env, standalone_mode=False, catch_exceptions=False
    )
    result = json.loads(done.stdout)
    assert result["exit_code"] == done.return_value
    return result


def app(source, name="app.py"):
    Path(name).write_text(source)
    return f"{name}:job"


def still_running(processes):
    _, alive = psutil.wait_procs(processes, timeout=10)
    return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def needs(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
