"""One self-contained page, and the fragment of it that a notebook shows."""

import base64
from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from leakcheck.analysis.capacity import best_visits
from leakcheck.analysis.tree import by_role
from leakcheck.model.findings import Findings
from leakcheck.model.units import format_duration, format_number, format_size
from leakcheck.recording import Recording
from leakcheck.report import wording
from leakcheck.report.advice import next_step
from leakcheck.report.dashboard import dashboard_figure
from leakcheck.report.figure import Picture, memory_figure

TEMPLATES = Environment(
    loader=PackageLoader("leakcheck.report", ""), autoescape=True, undefined=StrictUndefined
)
TEMPLATES.filters |= {"size": format_size, "duration": format_duration, "number": format_number}


SHOWN_WORKLOADS, SHOWN_TRACE_FILES = 6, 15


def _pictures(recording: Recording, findings: Findings) -> Iterator[tuple[str, Picture]]:
    if len(recording.samples):
        yield "Memory against load", memory_figure(recording, findings)
    if recording.attempts is not None and findings.lifecycle:
        for workload in findings.lifecycle.workloads[:SHOWN_WORKLOADS]:
            yield "Capacity dashboard", dashboard_figure(recording, findings, workload)
    elif len(recording.samples) > 1 and not (recording.manifest.watched or recording.series):
        yield "Capacity dashboard", dashboard_figure(recording, findings)


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _traces(recording: Recording) -> Iterator[tuple[str, str]]:
    for path in sorted(recording.traces.glob("*"))[-SHOWN_TRACE_FILES:]:
        data = path.read_bytes()
        yield path.name, _encoded(data) if path.suffix == ".jpg" else data.decode(errors="replace")


def render(
    recording: Recording, findings: Findings, *, whole_page: bool, with_traces: bool = False
) -> str:
    measured = len(recording.samples) > 0
    return TEMPLATES.get_template("page.html").render(
        whole_page=whole_page,
        manifest=recording.manifest,
        findings=findings,
        headline=wording.headline(recording, findings),
        evidence=[
            line
            for line in wording.evidence(recording, findings)
            if line[0] not in ("Site", "Tree")
        ],
        advice=next_step(recording, findings),
        sites=[wording.site_lines(site, findings) for site in recording.manifest.sites],
        verdict=wording.title(findings),
        pictures=[
            (name, _encoded(each._repr_png_())) for name, each in _pictures(recording, findings)
        ],
        traces=list(_traces(recording)) if with_traces else [],
        steps=best_visits(recording.samples).reset_index().to_dict("records"),
        roles=by_role(recording.processes).to_dict("records") if measured else [],
    )
