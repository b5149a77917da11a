"""The result in a terminal."""

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from leakcheck.analysis.judge import Result
from leakcheck.model.errors import Exit
from leakcheck.model.text import printable
from leakcheck.recording import Run
from leakcheck.report import wording
from leakcheck.report.advice import next_step
from leakcheck.report.known import lines_to_accept

COLOURS = {Exit.PASSED: "green", Exit.INCONCLUSIVE: "yellow"}
IN_A_PROFILE = ("a profile", "known_leak")


def plain(words: str, style: str = "") -> Text:
    """Workloads' words are shown, never obeyed as markup or escape codes."""
    return Text(printable(words), style)


def banner(word: str, code: Exit) -> Text:
    return Text.assemble((f" {word.upper()} ", f"bold reverse {COLOURS.get(code, 'red')}"))


def render(result: Result, own_words: str, known_in: tuple[str, str] = IN_A_PROFILE) -> Group:
    """`known_in` has the file in which a leak is accepted, and its table there."""
    recording, findings = result
    colour = COLOURS.get(findings.exit_code, "red")
    words = f" {recording.name}: {wording.headline(result)}"
    title = banner(wording.title(result), findings.exit_code) + plain(words, "bold")
    table = Table.grid(padding=(0, 0, 0, 1), pad_edge=True)
    table.add_column(style="dim", min_width=9, no_wrap=True)
    table.add_column(overflow="fold")
    for label, words in wording.evidence(result):
        table.add_row(label, plain(words, "red" if label == "Failed" else ""))
    if own_words:
        table.add_row("It said", plain(own_words))
    if advice := next_step(result):
        table.add_row("Next", plain(advice, "bold"))
    if isinstance(recording, Run) and (leak := findings.memory and findings.memory.leak):
        lines = lines_to_accept(leak, known_in[1])
        table.add_row(
            "Known?", plain(f"To accept it for now, add to {known_in[0]}:\n{lines}", "dim")
        )
    outcome = (
        "passed"
        if findings.exit_code == Exit.PASSED
        else f"not passed (exit {findings.exit_code:d})"
    )
    table.add_row(
        "Result",
        Text.assemble(
            (outcome, colour),
            plain(f"; saved in {recording.folder}" if isinstance(recording, Run) else ""),
        ),
    )
    return Group(title, table)


def as_text(rendered: Group) -> str:
    console = Console(width=100, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(rendered)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
