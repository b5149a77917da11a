"""A leak's name, which survives edits elsewhere: that of its holder, or else of its line."""

import hashlib
from collections.abc import Sequence
from pathlib import PurePath

from leakcheck.model.evidence import Holding, Site


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:10]


def _with_its_line(head: str, sites: Sequence[Site]) -> str:
    """By the line's text, since its number moves."""
    for site in (each for each in sites if not each.chain):
        words = [site.call] if site.call else [PurePath(site.file).name, site.code]
        return f"{head}-{_digest(*words)}"
    return head


def of_holding(holding: Holding, sites: Sequence[Site] = ()) -> str:
    return _with_its_line(_digest("lost"), sites) if holding.lost else _digest("held", holding.path)


def of_gauge(column: str, sites: Sequence[Site] = ()) -> str:
    return _with_its_line(_digest("trend", column), sites)


def same(one: str, other: str) -> bool:
    """A line is found only after the verdict, and not always."""
    return all(a == b for a, b in zip(one.split("-"), other.split("-"), strict=False))
