"""A test's own run, and then its check: a quick screen, and a whole run if it grows."""

from types import FunctionType, ModuleType
from typing import Any

import pytest
from _pytest.runner import call_and_report

from leakcheck.pytest_plugin.repeat import Repeater, Unrepeatable, release, renew
from leakcheck.pytest_plugin.screen import is_level
from leakcheck.pytest_plugin.summary import CLEAN, FAILED, KNOWN, LEAKS, NOT_CHECKED, Check
lazy from leakcheck.agent.probes import paths
lazy from leakcheck.api import UsageError
lazy from leakcheck.pytest_plugin import gate
lazy from leakcheck.report import wording

BUDGET, REPEATS_IN_A_BUDGET = 45.0, 60  # seconds, or that many runs of a slow test
HARNESS = (
    "_pytest.",
    "pytest",
    "pluggy.",
    "xdist.",
    "execnet.",
    "coverage.",
    "hypothesis.",
    "unittest.",
)


def _as_a_job(item: Any, repeater: Repeater) -> FunctionType:

    def job() -> None:
        repeater.once()

    plugins = item.config.pluginmanager.list_plugin_distinfo()
    modules = tuple(f"{each.__name__}." for each, _ in plugins if isinstance(each, ModuleType))
    job.__qualname__ = item.nodeid
    vars(job).update({paths.ROOTS: repeater.fixture_values(), paths.HARNESS: HARNESS + modules})
    return job  # type: ignore[return-value]


def _by_a_whole_run(item: Any, repeater: Repeater, seconds: float) -> Check:

    marker, config = item.get_closest_marker("leakcheck"), item.config
    options = {**(marker.kwargs if marker else {})}
    if any(map(options.get, (*gate.ASKS_FOR_CONCURRENCY, "mode", "min_knee"))):
        return Check(FAILED, "A whole test runs one at a time. For concurrency, use the fixture.")
    options |= {"mode": "soak", "concurrency": 1, "max_concurrency": 1}
    job, budget = _as_a_job(item, repeater), max(BUDGET, REPEATS_IN_A_BUDGET * seconds)
    try:
        found = gate.diagnose(
            job, config, config._tmp_path_factory, (Unrepeatable,), options, budget
        )
    except UsageError as error:
        return Check(FAILED, str(error))
    memory, headline = found.findings.memory, wording.headline(found.result)
    if leak := memory and (memory.leak or memory.tolerated):
        kind = KNOWN if found.passed else LEAKS
        # With neither a holder nor a line, nothing says that two tests share their leak.
        shared = leak.fingerprint if leak.owners or "-" in leak.fingerprint else ""
        return Check(kind, gate.explain(found), shared, wording.culprit(found.result))
    if found.passed:
        return Check(CLEAN)
    # A marker is a gate, as the fixture is.
    broke_a_limit = any(each.value is not None and not each.passed for each in found.findings.gates)
    if marker or broke_a_limit:
        return Check(FAILED, gate.explain(found), title=headline)
    return Check(NOT_CHECKED, title=f"it grows, and {budget:.0f} s could not tell why")


def _check(item: Any, repeater: Repeater, seconds: float) -> Check:
    marker = item.get_closest_marker("leakcheck")
    try:
        # Options ask for more than a screen can see, such as a longer time or a bound.
        if not (marker and marker.kwargs) and is_level(repeater.once):
            return Check(CLEAN)
        return _by_a_whole_run(item, repeater, seconds)
    except Unrepeatable as why:
        return Check(NOT_CHECKED, title=str(why))


def _why_not(item: pytest.Item, reports: list[pytest.TestReport]) -> str:
    if not isinstance(item, pytest.Function):
        return "it is no test function"
    if "leakcheck" in item.fixturenames:
        return "it has a gate of its own"
    return "" if all(each.passed for each in reports) else "it did not pass"


def run_and_check(item: pytest.Item, following: pytest.Item | None) -> None:
    hooks, function = item.ihook, getattr(item, "_obj", None)
    hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    renew(item)
    reports = [call_and_report(item, "setup", log=False)]
    if reports[0].passed:
        reports.append(call_and_report(item, "call", log=False))
    outcome, why_not = reports[-1], _why_not(item, reports)
    # The parent stands for a next test that needs all of the wider fixtures.
    reports.append(
        call_and_report(item, "teardown", False, nextitem=following if why_not else item.parent)
    )
    fixtures = release(item)
    check = Check(NOT_CHECKED, title=why_not or "it did not pass")
    if not why_not:
        repeater = Repeater(item, function, fixtures)
        with repeater.unreported():
            if reports[-1].passed:
                check = _check(item, repeater, sum(each.duration for each in reports))
            reports[-1] = repeater.finish(following) or reports[-1]
    if check.kind in (LEAKS, FAILED):
        outcome.outcome, outcome.longrepr = "failed", check.text
    if not outcome.skipped:
        outcome.leakcheck = list(check._replace(text=""))  # type: ignore[attr-defined]
    for report in reports:
        hooks.pytest_runtest_logreport(report=report)
    hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
