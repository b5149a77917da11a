"""Gives an exception a stable code and a class, without importing any library."""

import errno
import functools
import re

CLASSES = ("network", "selector", "auth", "resource", "validation", "unknown")
EXHAUSTED = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC}
BY_STATUS = {
    **dict.fromkeys((401, 403, 407), "auth"),
    **dict.fromkeys((400, 404, 405, 409, 410, 413, 415, 422), "validation"),
    **dict.fromkeys((429, 503, 507), "resource"),
    **dict.fromkeys((408, 502, 504), "network"),
}
# By words in the names of the exception's classes.
BY_NAME = {
    "resource": ("MemoryError", "PoolTimeout", "Overloaded"),
    "auth": ("Auth", "PermissionError"),
    "network": ("Connect", "Timeout", "URLError", "SSLError", "gaierror", "Network", "Transport"),
    "validation": ("Validation", "ValueError", "AssertionError"),
}
# Playwright has only two exception types, so its messages decide.
BY_PLAYWRIGHT_MESSAGE = (
    (re.compile(r"net::(ERR_\w+)"), "network", ""),
    (re.compile(r"crashed"), "resource", "PAGE_CRASHED"),
    (
        re.compile(r"waiting for (?:locator|get_by|selector)|strict mode|selector"),
        "selector",
        "SELECTOR",
    ),
)
BY_WORDS = {
    name: "|".join((*BY_NAME[name], more))
    for name, more in {
        "resource": r"out of memory|\boom\b|too many|rate limit|EMFILE|ENOMEM|ENOSPC|stalled",
        "auth": "forbidden|denied|credential",
        "network": "timed out|ECONN|ETIMEDOUT|ENOTFOUND|EPIPE|socket|fetch failed",
        "validation": "invalid|required|malformed",
    }.items()
}
KIND = re.compile(r"\bE[A-Z]{4,}\b(?<!ERROR)|\b[A-Z][A-Za-z]*(?:Error|Exception|Exceeded)\b")
STATUS = re.compile(r"(?i)(?:^|http |status(?: code)?:? |error:? )([45]\d\d)\b")
LONGEST_TEXT = 500


@functools.lru_cache(maxsize=256)
def _by_name(kind: type) -> str:
    names = " ".join(each.__name__ for each in kind.__mro__)
    return next(
        (name for name, words in BY_NAME.items() if any(w in names for w in words)), "unknown"
    )


def _http_status(error: BaseException) -> int | None:
    """Where requests, httpx, aiohttp, urllib and the web frameworks keep it."""
    for holder in (error, vars(error).get("response")):
        attributes = getattr(holder, "__dict__", {})
        for name in ("status_code", "status", "code"):
            status = attributes.get(name, getattr(type(holder), name, None))
            if isinstance(status, int) and 400 <= status < 600:
                return int(status)
    return None


def classify(error: BaseException) -> tuple[str, str]:
    kind: type = type(error)
    if status := _http_status(error):
        return f"HTTP {status}", BY_STATUS.get(status, "unknown")
    if isinstance(error, OSError) and error.errno in EXHAUSTED:
        return errno.errorcode[error.errno], "resource"
    if kind is RuntimeError and "start new thread" in str(error):
        return "NO_THREADS", "resource"
    if kind.__module__.startswith("playwright"):
        for pattern, category, code in BY_PLAYWRIGHT_MESSAGE:
            if found := pattern.search(str(error)):
                return code or found[1], category
    return kind.__name__, _by_name(kind)


def classify_text(text: str) -> tuple[str, str]:
    """For an error that is only known by its words. Its code has none of their data."""
    head = text.strip()[:LONGEST_TEXT]
    last = text.strip().rpartition("\n")[2] if head.startswith("Traceback") else head
    kind = KIND.search(last)
    if status := STATUS.search(last.partition("\n")[0]):
        return f"HTTP {status[1]}", BY_STATUS.get(int(status[1]), "unknown")
    for pattern, category, code in BY_PLAYWRIGHT_MESSAGE:
        if found := pattern.search(last):
            return code or found[1], category
    matching = (name for name, words in BY_WORDS.items() if re.search(words, last, re.IGNORECASE))
    return kind[0] if kind else "", next(matching, "unknown")
