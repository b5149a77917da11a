"""One self-contained page, and the fragment of it that a notebook shows."""

import base64
from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from leakcheck.analysis.capacity.steps import best_visits
from leakcheck.analysis.judge import Result
from leakcheck.analysis.roles import by_role
from leakcheck.model.findings import Leak
from leakcheck.model.records import Exercised
from leakcheck.model.text import printable
from leakcheck.model.units import format_duration, format_number, format_size
from leakcheck.recording import JobLog, MemorySeries, Run
from leakcheck.report import wording
from leakcheck.report.advice import next_step
from leakcheck.report.dashboard import dashboard_figure
from leakcheck.report.figure import Picture, memory_figure
from leakcheck.report.heap import site_lines
from leakcheck.report.holder_tree import holder_tree

TEMPLATES = Environment(
    loader=PackageLoader("leakcheck.report", ""), autoescape=True, undefined=StrictUndefined
)
TEMPLATES.filters |= {"size": format_size, "duration": format_duration, "number": format_number}


SHOWN_WORKLOADS, SHOWN_TRACE_FILES = 12, 15
SECTIONS = ("Site", "Tree", "Routes", "Requests")  # which the page has at length


def _pictures(result: Result) -> Iterator[tuple[str, Picture]]:
    recording, findings = result
    if findings.extent:
        yield "Memory against load", memory_figure(result)
    if isinstance(recording, JobLog) and findings.lifecycle:
        for workload in findings.lifecycle.workloads[:SHOWN_WORKLOADS]:
            yield "Capacity dashboard", dashboard_figure(result, workload)
    elif isinstance(recording, Run) and recording.has_jobs and len(recording.samples) > 1:
        yield "Capacity dashboard", dashboard_figure(result)


def _routes(run: Run, leak: Leak | None) -> list[tuple[Exercised, str]]:
    """Each with what it keeps, where it was sent alone to find that."""
    kept = run.manifest.routes
    spell = format_number if leak and leak.resource != "memory" else format_size
    routes = [each for each in run.manifest.exercised if each.kind == "route"]
    routes.sort(key=lambda each: (-kept.get(each.name, 0), -each.completed))
    return [(each, spell(kept[each.name]) if each.name in kept else "") for each in routes]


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
    page = TEMPLATES.get_template("page.html").render(
        whole_page=whole_page,
        recording=recording,
        manifest=run and run.manifest,
        findings=findings,
        headline=wording.headline(result),
        holders=holder_tree(leak.owners) if leak else [],
        routes=_routes(run, leak) if run else [],
        evidence=[line for line in lines if line[0] not in SECTIONS],
        advice=next_step(result),
        sites=[site_lines(site, leak, not run.has_jobs) for site in run.manifest.sites]
        if run
        else [],
        verdict=wording.title(result),
        pictures=[(name, _encoded(each._repr_png_())) for name, each in _pictures(result)],
        traces=list(_traces(recording))
        if with_traces and not isinstance(recording, MemorySeries)
        else [],
        steps=best_visits(run.samples).reset_index().to_dict("records") if run else [],
        roles=by_role(run.processes).to_dict("records") if run else [],
    )
    return printable(page)
