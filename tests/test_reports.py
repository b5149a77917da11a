"""The page, the files for CI, suites and `init`."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import app, cli, cli_json, needs
from playwright.sync_api import sync_playwright

from leakcheck.profile import build_profile

HOSTILE = "<img src=x onerror=alert(1)> ``` [bold]$x$"
SOURCE = """import time
kept = []
def job(): time.sleep(0.001)
def leaky():
    kept.append(bytearray(1000))  # <script>alert(1)</script>
    time.sleep(0.001)"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    app(SOURCE, folder / "app.py")
    (folder / "a.toml").write_text(
        f"name = '{HOSTILE}'\n[target]\nfunction = 'app.py:leaky'\n[load]\nbudget = '22s'"
    )
    assert cli("init", "app.py:job", "--out", "b.toml", cwd=folder).returncode == 0
    files = ["--junit", "junit.xml", "--markdown", "summary.md", "--out", "runs"]
    return folder, cli_json("run", ".", *files, cwd=folder)


pytestmark = pytest.mark.xdist_group("reports")


def test_a_suite_has_a_result_for_each_workload(suite):
    _, result = suite
    assert (result["verdict"], result["exit_code"]) == ("leak", 1)
    assert [(each["name"], each["verdict"]) for each in result["series"]] == [
        (HOSTILE, "leak"),
        ("app.py:job", "stable"),
    ]


def test_junit_and_markdown(suite):
    folder, _ = suite
    root = ElementTree.parse(folder / "junit.xml").getroot()[0]
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("2", "1", "0")
    assert root[0].get("name") == HOSTILE
    assert "app.py:5" in root[0].find("failure").text
    assert f"### ❌ ```` {HOSTILE} ```` leak" in (folder / "summary.md").read_text()


def test_the_page_in_chromium(suite):
    needs("chromium")
    assert cli("report", suite[0] / "runs/a", "--out", "page.html").returncode == 0
    events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("dialog", events.append)
        page.on("request", lambda request: events.append(request.url))
        page.goto(address := Path("page.html").absolute().as_uri())
        text = page.inner_text("body")
        headings = page.locator("h2").all_inner_texts()
        widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
    assert events == [address]
    assert text.startswith("LEAK")
    assert all(
        part in text for part in (HOSTILE, "<script>alert(1)</script>", "leakcheck run a.toml")
    )
    assert headings == ["Holders", "Sites", "Steps", "Processes", "To repeat it"]
    assert widths == [990, 990]


def test_compare_on_saved_runs(suite):
    leaky, healthy = suite[0] / "runs/a", suite[0] / "runs/b"
    assert cli_json("compare", healthy, leaky)["regressions"] == ["leak"]
    assert cli_json("compare", leaky, leaky)["passed"]
    fixed = cli("compare", leaky, healthy)
    assert (fixed.returncode, "workload differs" in fixed.stdout) == (0, True)


def test_a_suite_is_checked_before_anything_runs():
    app(SOURCE)
    cli("init", "app.py:job", "--out", "profiles/a.toml")
    assert "exists" in cli("init", "app.py:job", "--out", "profiles/a.toml").stderr
    Path("profiles/b.toml").write_text("[targte]")
    assert "b.toml" in cli_json("run", "profiles")["error"]
    assert not Path(".leakcheck").exists()


@pytest.mark.parametrize("target", [["app.py:job"], ["--url", "http://127.0.0.1:9/", "--", "true"]])
def test_every_commented_line_of_init_is_a_real_key(target):
    app(SOURCE)
    cli("init", *target)
    lines = Path("leakcheck.toml").read_text().splitlines()
    is_key = [
        line.startswith(("# [[", "# budget")) or (" = " in line and "python" not in line)
        for line in lines
    ]
    Path("all.toml").write_text(
        "\n".join(
            line.removeprefix("# ") if key else line
            for line, key in zip(lines, is_key, strict=True)
        )
    )
    assert build_profile("all.toml", {}).gates.min_knee == 8
