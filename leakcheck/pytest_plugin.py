"""The `leakcheck` fixture. Nothing else is imported until a test asks for it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from leakcheck.api import Diagnosis

PASS_AFTER = "1.2s"  # shorter than the command line's, since a suite may hold many gates
ASKS_FOR_CONCURRENCY = ("concurrency", "max_concurrency", "rate")
OUTCOMES = (AssertionError, pytest.fail.Exception, pytest.skip.Exception)


@pytest.fixture
def leakcheck(tmp_path_factory: pytest.TempPathFactory) -> "Callable[..., Diagnosis]":
    """`leakcheck(job, **options)` soaks the job in this test, and fails unless it passes."""
    from leakcheck import api

    def check(
        job: api.TargetLike = None, *, mode: str | None = None, **options: Any
    ) -> "Diagnosis":
        __tracebackhide__ = True
        mode = mode or ("run" if options.get("min_knee") else "soak")
        defaults: dict[str, Any] = {
            "out": tmp_path_factory.mktemp("leakcheck"),
            "pass_after": PASS_AFTER,
        }
        if callable(job) and mode == "soak" and not any(map(options.get, ASKS_FOR_CONCURRENCY)):
            defaults["max_concurrency"] = 1  # fixtures are seldom safe to share between threads
        diagnosis = api.diagnose(mode, job, fatal=OUTCOMES, **(defaults | options))
        if not diagnosis.passed or diagnosis.failed_with("AssertionError"):
            pytest.fail(repr(diagnosis).strip(), pytrace=False)
        return diagnosis

    return check
