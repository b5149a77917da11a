"""The heap's evidence in words: holders, types and lines."""

import re
from pathlib import Path

from leakcheck.model.evidence import Nature, Owner, Site
from leakcheck.model.findings import Leak
from leakcheck.model.units import HOUR, format_number, format_size

HANDLES = {"fds": "descriptors", "threads": "threads", "processes": "processes"}
HANDLES |= {"contexts": "browser contexts", "pages": "pages", "goroutines": "goroutines"}
CELL = re.compile(r"In ?\[\d+\]|cell \d+")
LIBRARIES = re.compile(r"-packages/|/lib/python3\.\d+/|/node_modules/|/pkg/mod/")
SHOWN_TYPES = 4


def short_path(file: str) -> str:
    path = Path(file)
    if path.is_relative_to(Path.cwd()):
        file = str(path.relative_to(Path.cwd()))
    return LIBRARIES.split(file)[-1]


def place(site: Site) -> str:
    return (
        f"{site.file}, line {site.line}"
        if CELL.match(site.file)
        else f"{short_path(site.file)}:{site.line}"
    )


def spell_pace(pace: float, by_the_clock: bool, unit: str = "B") -> str:
    amount = pace * (HOUR if by_the_clock else 1)
    spelt = format_size(amount) if unit == "B" else f"{format_number(amount)} {unit}"
    spelt = {"1 entries": "1 entry", "1 blocks": "1 block"}.get(spelt, spelt)
    return f"{spelt}/{'hour' if by_the_clock else 'job'}"


def holder_name(owner: Owner) -> str:
    held = owner.latest
    if held.lost:
        return f"nothing points to it ({held.type})"
    return f"{held.path} ({' of '.join((held.type, *held.chain))})"


def holder_line(owner: Owner) -> str:
    timed = owner.bytes_per_job is None
    entries = owner.entries_per_second if timed else owner.entries_per_job
    parts = [spell_pace(max(0, owner.pace), timed)]
    parts += (
        [spell_pace(entries, timed, "blocks" if owner.latest.lost else "entries")]
        if entries
        else []
    )
    if owner.ceiling:
        why = "freed by the timer at" if owner.nature == Nature.TIMED else "bound by"
        bound = f"{why} {short_path(owner.bound_by)}" if owner.bound_by else "as its keys recur"
        parts = [f"up to {format_size(owner.ceiling)}", bound]
    return f"{holder_name(owner)}: {', '.join(parts)}"


def types_line(leak: Leak) -> str:
    timed = leak.bytes.per_job is None
    return "; ".join(
        f"{name} {format_size(size.value)}/{'hour' if timed else 'job'}"
        + f" in {format_number(count.value)}" * (count.value > 0)
        for name, count, size in leak.types[:SHOWN_TYPES]
    )


def explained(sites: tuple[Site, ...], leak: Leak) -> float:
    return min(1.0, sum(site.per_job for site in sites) / leak.pace) if leak.pace else 0.0


def site_lines(site: Site, leak: Leak | None, by_the_clock: bool) -> str:
    unit = HANDLES.get(leak.resource, "B") if leak else "B"
    share = f", {int(100 * explained((site,), leak) + 1e-6)}% of the rate" if leak else ""
    details = (
        (site.code, site.code),
        (site.call, f"{site.call} takes a reference and never releases it"),
        (site.chain, f"held by {' → '.join(site.chain)}"),
        (site.inside, f"allocated in {short_path(site.inside)}"),
        (site.native, f"stack: {' ← '.join(site.native)}"),
        (site.opened, f"such as {site.opened}"),
        (site.method == "net change", "estimated; the `native` extra gives native stacks"),
    )
    head = f"{place(site)}: {spell_pace(site.per_job, by_the_clock, unit)}{share}"
    return "\n  ".join([head, *(text for known, text in details if known)])
