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
from leakcheck.report.dashboard import dashboard_figure
from leakcheck.report.figure import memory_figure

TEMPLATES = Environment(
    loader=PackageLoader("leakcheck.report", ""), autoescape=True, undefined=StrictUndefined
)
TEMPLATES.filters |= {"size": format_size, "duration": format_duration, "number": format_number}


def _pictures(recording: Recording, findings: Findings) -> Iterator[tuple[str, str]]:
    drawers = {"Memory against load": memory_figure}
    if len(recording.samples) > 1 and not recording.manifest.watched:
        drawers["Capacity dashboard"] = dashboard_figure
    for title, draw in drawers.items() if len(recording.samples) else ():
        yield title, base64.b64encode(draw(recording, findings)._repr_png_()).decode()


def render(recording: Recording, findings: Findings, *, whole_page: bool) -> str:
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
        advice=wording.next_step(recording, findings),
        sites=[wording.site_lines(site, findings) for site in recording.manifest.sites],
        pictures=list(_pictures(recording, findings)),
        steps=best_visits(recording.samples).reset_index().to_dict("records"),
        roles=by_role(recording.processes).to_dict("records") if measured else [],
    )
