"""The `leakcheck` fixture, marker and option. Nothing else is imported until one is used.

`lazy import` would not do here: pytest looks at each name in a plugin, which would load it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from leakcheck.api import Diagnosis

OUTCOMES = (AssertionError, pytest.fail.Exception, pytest.skip.Exception)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("leakcheck").addoption(
        "--leakcheck", action="store_true", help="Repeat each test, and fail those that leak."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "leakcheck(**options): repeat this test, and fail it if it leaks"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    asked = item.config.getoption("leakcheck") or item.get_closest_marker("leakcheck")
    if not asked or item.config.getoption("setuponly", False):
        return None
    from leakcheck.pytest_plugin.protocol import run_and_check

    run_and_check(item, nextitem)
    return True


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (each for listed in terminalreporter.stats.values() for each in listed)
    if checked := [each for each in reports if getattr(each, "leakcheck", None)]:
        from leakcheck.pytest_plugin.summary import summarise

        terminalreporter.section("leakcheck")
        terminalreporter.line("\n".join(summarise(checked, terminalreporter.verbosity > 0)))


@pytest.fixture
def leakcheck(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Callable[..., Diagnosis]:
    """`leakcheck(job, **options)` soaks the job in this test, and fails unless it passes."""
    from leakcheck.pytest_plugin.gate import diagnose, explain

    def check(job: Any = None, **options: Any) -> Diagnosis:
        __tracebackhide__ = True
        diagnosis = diagnose(job, pytestconfig, tmp_path_factory, OUTCOMES, options)
        if not diagnosis.passed or diagnosis.failed_with("AssertionError"):
            pytest.fail(explain(diagnosis), pytrace=False)
        return diagnosis

    return check
