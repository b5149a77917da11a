"""The result in a terminal."""

import re

from rich.console import Group
from rich.table import Table
from rich.text import Text

from leakcheck.model.errors import Exit
from leakcheck.model.findings import Findings
from leakcheck.recording import Recording
from leakcheck.report import wording

COLOURS = {Exit.PASSED: "green", Exit.INCONCLUSIVE: "yellow"}
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _text(words: str, style: str = "") -> Text:
    """Workloads' words are shown, never obeyed as markup or escape codes."""
    return Text(CONTROL_CHARACTERS.sub("?", words), style)


def render(recording: Recording, findings: Findings) -> Group:
    colour = COLOURS.get(findings.exit_code, "red")
    title = Text.assemble(
        (f" {findings.verdict or 'error'} ".upper(), f"bold reverse {colour}"),
        " ",
        _text(
            f"{recording.manifest.profile.get('name')}: {wording.headline(recording, findings)}",
            "bold",
        ),
    )
    table = Table.grid(padding=(0, 0, 0, 1), pad_edge=True)
    table.add_column(style="dim", min_width=9, no_wrap=True)
    table.add_column(overflow="fold")
    for label, words in wording.evidence(recording, findings):
        table.add_row(label, _text(words, "red" if label == "Failed" else ""))
    if advice := wording.next_step(recording, findings):
        table.add_row("Next", _text(advice, "bold"))
    outcome = (
        "passed"
        if findings.exit_code == Exit.PASSED
        else f"not passed (exit {findings.exit_code:d})"
    )
    table.add_row(
        "Result", Text.assemble((outcome, colour), _text(f"; saved in {recording.folder}"))
    )
    return Group(title, table)
