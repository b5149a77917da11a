"""Runs a test again, with its own fixtures, and without pytest's records of having done so."""

import contextlib
import shutil
import warnings
from collections.abc import Iterator
from typing import Any

import pytest
from _pytest.runner import call_and_report

UNREPORTED = ("pytest_runtest_logreport", "pytest_exception_interact")


class Unrepeatable(Exception):
    """It passed once, and not again."""


def release(item: Any) -> list[Any]:
    """As pytest does after a test's tear-down. Gives the fixtures that it used."""
    if not (request := getattr(item, "_request", None)):
        return []
    item._request, item.funcargs = False, None
    return list(request._fixture_defs.values())


def renew(item: Any) -> None:
    if hasattr(item, "_request") and not item._request:
        item._initrequest()


class Repeater:
    """For a test that has passed, while the fixtures of its class, module and session are up."""

    def __init__(self, item: Any, function: object, fixtures: list[Any]) -> None:
        self._item, self._function = item, function
        self._wider = [each for each in fixtures if getattr(each, "cached_result", None)]
        self._failures: list[pytest.TestReport] = []
        # While warnings are recorded, showing one is appending it to a list.
        recorded = getattr(getattr(warnings, "_showwarnmsg_impl", None), "__self__", [])
        records = [item._report_sections, item.user_properties, item.own_markers, recorded]
        records += (each._finalizers for each in self._wider)
        self._lengths = [(each, len(each)) for each in records if isinstance(each, list)]

    def fixture_values(self) -> dict[str, object]:
        return {f"fixture {each.argname}": each.cached_result[0] for each in self._wider}

    @contextlib.contextmanager
    def unreported(self) -> Iterator[None]:
        """Subtests report by themselves, and a failure would start the debugger."""
        plugins = self._item.config.pluginmanager
        call = plugins._inner_hookexec

        def quietly(name: str, hooks: Any, arguments: Any, first: bool) -> Any:
            if name not in UNREPORTED:
                return call(name, hooks, arguments, first)
            self._failures += [arguments["report"]] * arguments["report"].failed
            return []

        plugins._inner_hookexec = quietly
        try:
            yield
        finally:
            plugins._inner_hookexec = call

    def _set_up(self) -> bool:
        item = self._item
        renew(item)
        vars(item).pop("_instance", None)  # each run of a method has an instance of its own
        item._obj = None if item.cls else self._function
        return self._phase("setup")

    def _phase(self, when: Any, **arguments: object) -> bool:
        report = call_and_report(self._item, when, log=False, **arguments)
        self._failures += [report] * (not report.passed)
        return report.passed

    def _tear_down(self, following: object) -> None:
        folder = self._item.funcargs.get("tmp_path")
        self._phase("teardown", nextitem=following)
        release(self._item)
        if folder and folder.is_relative_to(self._item.config._tmp_path_factory.getbasetemp()):
            shutil.rmtree(folder, ignore_errors=True)

    def once(self) -> None:
        try:
            if self._set_up():
                self._phase("call")
        finally:
            self._tear_down(self._item.parent)
        for record, length in self._lengths:
            del record[length:]
        if self._failures:
            failed = self._failures[0]
            raise Unrepeatable(f"its {failed.when} {failed.outcome} when it was repeated")

    def finish(self, following: pytest.Item | None) -> pytest.TestReport | None:
        """Takes down what the next test does not share. Gives the report if that fails."""
        if following and following.parent is self._item.parent:
            return None
        self._set_up()  # since plugins expect each tear-down to follow a set-up
        self._failures.clear()
        self._tear_down(following)
        return next(iter(self._failures), None)
