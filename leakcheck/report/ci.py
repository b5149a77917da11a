"""Results for a CI system: JUnit XML, and Markdown for a job's summary."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from leakcheck.analysis.judge import Result
from leakcheck.model.errors import Exit
from leakcheck.model.text import printable
from leakcheck.recording import Run
from leakcheck.report import wording
from leakcheck.report.advice import next_step

MARKS = {Exit.PASSED: "✅", Exit.INCONCLUSIVE: "⚠️"}
MAX_SUMMARY_BYTES = 900_000  # GitHub drops a summary over 1 MiB


def _title(run: Result) -> str:
    return printable(f"{wording.title(run)}: {wording.headline(run)}")


def _details(run: Result) -> str:
    lines = [*wording.evidence(run), ("Next", next_step(run))]
    indented = (
        f"{label:9}{words}".replace("\n", "\n" + 9 * " ") for label, words in lines if words
    )
    return printable("\n".join(indented))


def _name(run: Result) -> str:
    return printable(run.recording.name)


def junit(runs: Sequence[Result]) -> bytes:
    """A test for each workload. What could not be judged is an error, never a skip."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="leakcheck", tests=str(len(runs)))
    for run in runs:
        seconds = (
            max(run.recording.samples["time"], default=0) if isinstance(run.recording, Run) else 0
        )
        case = ElementTree.SubElement(
            suite, "testcase", classname="leakcheck", name=_name(run), time=f"{seconds:.3f}"
        )
        tag = {Exit.PASSED: "system-out", Exit.GATE_FAILED: "failure"}.get(
            run.findings.exit_code, "error"
        )
        attributes = {} if tag == "system-out" else {"message": _title(run)}
        ElementTree.SubElement(case, tag, attributes).text = _details(run)
    for tag in ("failure", "error"):
        suite.set(f"{tag}s", str(len(suite.findall(f"*/{tag}"))))
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _fence(text: str, least: int) -> str:
    """Longer than any run of backticks in the text, which therefore stays text."""
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def markdown(runs: Sequence[Result]) -> str:
    sections = []
    for run in runs:
        name = " ".join(_name(run).split())
        details = _details(run).encode()[: MAX_SUMMARY_BYTES // len(runs)].decode(errors="ignore")
        tick, fence = _fence(name, 1), _fence(details, 3)
        mark = MARKS.get(run.findings.exit_code, "❌")
        sections.append(
            f"### {mark} {tick} {name} {tick} {_title(run)}\n\n{fence}text\n{details}\n{fence}\n\n"
        )
    return "".join(sections)
