"""How each attempt ended: its status, and its error's class."""

import re
from typing import Any

import pandas as pd

from leakcheck.agent.classify import CLASSES, classify_text
from leakcheck.importers import columns as naming
from leakcheck.importers.cells import ABSENT, Cells
from leakcheck.model.errors import UsageError, suggest
from leakcheck.profile import Profile

# Each status, and its words in BullMQ, Celery and RQ.
STATUSES = {
    "success": "succeeded successful completed finished done ok",
    "failed": "failure error retry rejected stopped timeout",
    "waiting": "queued pending received wait prioritized paused",
    "running": "started active",
    "cancelled": "canceled revoked expired",
    # Not yet due, and so not waiting for a worker.
    "scheduled": "delayed deferred created waiting-children rate_limited ready_to_enqueue",
}
MEANINGS = {word: name for name, words in STATUSES.items() for word in (name, *words.split())}
LIKE_A_STATUS = {
    "status",
    "state",
    "outcome",
    "success",
    "succeeded",
    "ok",
    "failed",
    "exit",
    "err",
}
NO_ERROR = {*ABSENT, "false", "0"}


def _require_no_other_status(cells: Cells, has_errors: bool) -> None:
    words = LIKE_A_STATUS | (set() if has_errors else {"result", "error", "reason"})
    for title in cells.frame.columns:
        if naming.says(title, words) and "." not in str(title):
            raise UsageError(
                f"{cells.source} has no status, and {title!r} may be one. Give"
                f" --field status={title}, or --field status= if it is not."
            )


def statuses(cells: Cells, given: dict[str, str]) -> pd.Series[str]:
    for status in given.values():
        if status not in STATUSES:
            raise UsageError(
                f"--status: {status!r} is none of {', '.join(STATUSES)}.{suggest(status, STATUSES)}"
            )
    if "status" not in cells.names:
        _require_no_other_status(cells, "error" in cells.names)
    meanings = MEANINGS | {word.lower(): status for word, status in given.items()}
    words = cells.words("status")
    known = {word: meanings.get(word.lower()) for word in words.cat.categories}
    unknown = [word for word, status in known.items() if not (status or word.lower() in ABSENT)]
    hint = "is no known status: say what it is, as in --status WORD=success or WORD=failed"
    cells.require(words.isin(unknown), "status", hint, STATUSES)
    return words.map(known)


def errors(cells: Cells, profile: Profile) -> tuple[pd.Series[Any], pd.Series[Any]]:
    """Each attempt's class of error and its code. An error's own words go no further."""
    words = cells.words("error")
    classes, codes = {}, {}
    for text in words.cat.categories:
        if text.lower() in CLASSES:
            classes[text] = text.lower()
        elif text.lower() not in NO_ERROR:
            code, found = classify_text(text)
            own = (name for pattern, name in profile.errors.items() if re.search(pattern, text))
            codes[text], classes[text] = code or None, next(own, found)
    given = cells.words("code")
    named = given.astype(object).fillna(words.map(codes).astype(object)) if codes else given
    return words.map(classes).astype(pd.CategoricalDtype(list(CLASSES))), named.astype("category")
