"""What the checks of a suite found, with its tests grouped by the leak that they share."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

LEAKS, KNOWN, FAILED, NOT_CHECKED, CLEAN = "leak", "known leak", "failed", "not checked", "clean"
SHOWN_TESTS = 8


class Check(NamedTuple):
    """It travels with a test's report, as a list, which xdist can send."""

    kind: str
    text: str = ""  # of the failure
    fingerprint: str = ""
    title: str = ""


def summarise(reports: list[Any], verbose: bool) -> Iterator[str]:
    groups: dict[tuple[str, str], tuple[Check, list[str]]] = {}
    for report in reports:
        check = Check(*report.leakcheck)
        key = check.kind, check.fingerprint or check.title
        groups.setdefault(key, (check, []))[1].append(report.nodeid)
    counts = Counter(report.leakcheck[0] for report in reports)
    for kind in (LEAKS, KNOWN, FAILED, NOT_CHECKED):
        for check, tests in (group for group in groups.values() if group[0].kind == kind):
            yield f"{kind} {check.fingerprint}".strip() + f": {check.title}"
            shown = tests if verbose else tests[:SHOWN_TESTS]
            yield from (f"    {name}" for name in shown)
            if more := len(tests) - len(shown):
                yield f"    and {more:,} more (-v lists them)"
    kinds = (LEAKS, KNOWN, FAILED, NOT_CHECKED, CLEAN)
    yield "Tests: " + ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds if counts[kind])
