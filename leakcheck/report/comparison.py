"""A comparison of two runs, for a terminal and for scripts."""

from dataclasses import asdict
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from leakcheck.analysis.compare import Comparison
from leakcheck.model.errors import Exit
from leakcheck.report.reasons import sentence
from leakcheck.report.terminal import banner, plain
from leakcheck.report.wording import amount

TITLES = {Exit.PASSED: "no regression", Exit.GATE_FAILED: "regression"}


def summarise(comparison: Comparison) -> dict[str, Any]:
    return {
        "passed": comparison.passed,
        "exit_code": int(comparison.exit_code),
        "changes": [asdict(change) for change in comparison.changes],
        "regressions": [change.name for change in comparison.changes if change.regressed],
        "warnings": [
            {"code": "not_comparable", "message": sentence(each)} for each in comparison.differences
        ],
    }


def render(comparison: Comparison) -> Group:
    table = Table("", "old", "new", "", box=None, show_header=bool(comparison.changes))
    for change in comparison.changes:
        mark = Text("worse", "bold red") if change.regressed else ""
        table.add_row(
            change.name, amount(change.old, change.unit), amount(change.new, change.unit), mark
        )
    title = banner(TITLES.get(comparison.exit_code, "not comparable"), comparison.exit_code)
    return Group(title, table, *(plain(f" {sentence(note)}") for note in comparison.differences))
