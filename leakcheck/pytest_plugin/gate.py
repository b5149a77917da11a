"""A whole run from inside pytest, with the project's known leaks."""

import functools
import tomllib
from pathlib import Path
from typing import Any

import pytest

from leakcheck import api
from leakcheck.report import terminal

__tracebackhide__ = True
PASS_AFTER = "1.2s"  # shorter than the command line's, since a suite may hold many gates
ASKS_FOR_CONCURRENCY = ("concurrency", "max_concurrency", "rate")
IN_THE_PROJECT = ("pyproject.toml", "tool.leakcheck.known_leak")


@functools.cache
def _project_options(root: Path) -> dict[str, Any]:
    files = (folder / IN_THE_PROJECT[0] for folder in (root, *root.parents))
    if not (file := next(filter(Path.is_file, files), None)):
        return {}
    document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    return dict(document.get("tool", {}).get("leakcheck", {}))


def diagnose(
    job: api.TargetLike,
    config: pytest.Config,
    folders: pytest.TempPathFactory,
    fatal: tuple[type[BaseException], ...],
    options: dict[str, Any],
    budget: float | None = None,
) -> api.Diagnosis:
    """`budget` holds where neither the project nor the test gives a time."""
    options = _project_options(config.rootpath) | options
    mode = options.pop("mode", None) or ("run" if options.get("min_knee") else "soak")
    defaults: dict[str, Any] = {"out": folders.mktemp("leakcheck"), "pass_after": PASS_AFTER}
    defaults |= {} if options.get("duration") else {"budget": budget}
    if callable(job) and mode == "soak" and not any(map(options.get, ASKS_FOR_CONCURRENCY)):
        defaults["max_concurrency"] = 1  # fixtures are seldom safe to share between threads
    return api.diagnose(mode, job, fatal=fatal, **(defaults | options))


def explain(diagnosis: api.Diagnosis) -> str:
    rendered = terminal.render(diagnosis.result, diagnosis.own_words(), IN_THE_PROJECT)
    return terminal.as_text(rendered).strip()
