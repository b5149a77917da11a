"""One self-contained page, and the fragment of it that a notebook shows."""

import base64
from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from leakcheck.analysis.capacity.steps import best_visits
from leakcheck.analysis.judge import Result
from leakcheck.analysis.roles import by_role
from leakcheck.model.units import format_duration, format_number, format_size
from leakcheck.recording import JobLog, MemorySeries, Run
from leakcheck.report import wording
from leakcheck.report.advice import next_step
from leakcheck.report.dashboard import dashboard_figure
from leakcheck.report.figure import Picture, memory_figure
from leakcheck.report.heap import site_lines

TEMPLATES = Environment(
    loader=PackageLoader("leakcheck.report", ""), autoescape=True, undefined=StrictUndefined
)
TEMPLATES.filters |= {"size": format_size, "duration": format_duration, "number": format_number}


SHOWN_WORKLOADS, SHOWN_TRACE_FILES = 6, 15


def _pictures(result: Result) -> Iterator[tuple[str, Picture]]:
    recording, findings = result
    if findings.extent:
        yield "Memory against load", memory_figure(result)
    if isinstance(recording, JobLog) and findings.lifecycle:
        for workload in findings.lifecycle.workloads[:SHOWN_WORKLOADS]:
            yield "Capacity dashboard", dashboard_figure(workload, findings)
    elif isinstance(recording, Run) and recording.has_jobs and len(recording.samples) > 1:
        yield "Capacity dashboard", dashboard_figure(recording, findings)


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _traces(recording: Run | JobLog) -> Iterator[tuple[str, str]]:
    for path in sorted(recording.traces.glob("*"))[-SHOWN_TRACE_FILES:]:
        data = path.read_bytes()
        yield path.name, _encoded(data) if path.suffix == ".jpg" else data.decode(errors="replace")


def render(result: Result, *, whole_page: bool, with_traces: bool = False) -> str:
    recording, findings = result
    run, lines = recording if isinstance(recording, Run) else None, wording.evidence(result)
    leak = findings.memory.leak if findings.memory else None
    return TEMPLATES.get_template("page.html").render(
        whole_page=whole_page,
        recording=recording,
        manifest=run and run.manifest,
        findings=findings,
        headline=wording.headline(result),
        evidence=[line for line in lines if line[0] not in ("Site", "Tree")],
        advice=next_step(result),
        sites=[site_lines(site, leak, not run.has_jobs) for site in run.manifest.sites]
        if run
        else [],
        verdict=wording.title(findings),
        pictures=[(name, _encoded(each._repr_png_())) for name, each in _pictures(result)],
        traces=list(_traces(recording))
        if with_traces and not isinstance(recording, MemorySeries)
        else [],
        steps=best_visits(run.samples).reset_index().to_dict("records") if run else [],
        roles=by_role(run.processes).to_dict("records") if run else [],
    )
