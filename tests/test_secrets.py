"""What a target says stays out of what is saved, though leakcheck cannot know it for a secret."""

from pathlib import Path

import pytest
from conftest import app, cli

from leakcheck.agent.places import without_strings
from leakcheck.model.secrets import route_name

ECHOES = """import threading
secret = "".join(reversed("emases"))
print("logged in with", secret, flush=True)
def job(): raise PermissionError(f"bad cookie {secret}")
def leaky(): threading.Thread(target=threading.Event().wait, name=secret, daemon=True).start()
def teardown(): raise KeyError(secret)
"""
FILES = ["--out", "run", "--junit", "run.xml", "--markdown", "run.md"]


def everything_saved():
    cli("report", "run")
    files = [*Path("run").rglob("*.*"), Path("run.xml"), Path("run.md")]
    return b"".join(map(Path.read_bytes, files))


@pytest.mark.parametrize("keep", [False, True])
def test_a_failure_is_shown_on_the_terminal_and_saved_only_on_request(keep):
    options = ["--teardown", "teardown", "--budget", "3s", "--json", *FILES]
    done = cli("soak", app(ECHOES), *options, *["--keep-output"] * keep)
    assert all(words in done.stderr for words in ("logged in with sesame", "bad cookie sesame"))
    assert all(place in done.stdout for place in ("PermissionError", "line 4"))
    assert "sesame" not in done.stdout
    assert (b"sesame" in everything_saved()) == Path("run/output.log").exists() == keep


def test_a_site_names_nothing_that_was_made_of_data():
    app(ECHOES)
    assert "app.py:5" in cli("soak", "app.py:leaky", "--budget", "14s", "--rate", 50, *FILES).stdout
    assert b"sesame" not in everything_saved()


def test_literals_and_ids_are_left_out_of_places():
    assert without_strings("get('/abc', key=\"x\\\"yz\")  # it's") == "get('…', key=\"…\")  # it's"
    assert route_name("GET /v1/reset/9fA3xKqp/user-name?t=1") == "GET /v1/reset/*/user-name"
