"""Asks Prometheus' HTTP API, with credentials from the environment."""

import contextlib
import json
import os
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import urlencode, urlsplit, urlunsplit

import pycurl

from leakcheck.model.errors import UsageError, WorkloadError
from leakcheck.model.secrets import expand, public_url
from leakcheck.model.units import format_duration
from leakcheck.profile import Profile
from leakcheck.sampling.certificates import trust_as_configured, why_unanswered

Labels = tuple[tuple[str, str], ...]
PASSING_TROUBLE = ("timeout", "canceled", "unavailable", "internal")  # its `errorType`s
# An exporter's own start says nothing of what it reports on, so each goes with its own metrics.
START_TIMES = {
    "container_start_time_seconds": r"\bcontainer_memory_",
    "process_start_time_seconds": r"\b(?:process|go|jvm|nodejs|python|dotnet)_\w*bytes",
}


def label_of(labels: Labels, shared: Collection[tuple[str, str]] = ()) -> str:
    """By the labels that tell it from the others."""
    return ", ".join(f"{name}={value}" for name, value in labels if (name, value) not in shared)


def result_of(body: bytes, kind: str, source: str) -> list[Any]:
    try:
        reply = json.loads(body)
        if reply.get("status") == "error":
            fault = WorkloadError if reply.get("errorType") in PASSING_TROUBLE else UsageError
            raise fault(f"{source} reports an error: {reply.get('error')}")
        found, result = reply["data"]["resultType"], list(reply["data"]["result"])
    except UsageError:
        raise
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        raise UsageError(f"{source} is not a reply of Prometheus' query API.") from None
    if warnings := reply.get("warnings"):  # such as a store that did not answer
        raise WorkloadError(f"{source} warns that its answer may be partial: {warnings}")
    if reply.get("isPartial"):  # VictoriaMetrics
        raise WorkloadError(f"{source} marks its answer as partial: a storage node did not answer.")
    if found != kind:
        wanted = "query_range gives" if kind == "matrix" else "an instant query gives"
        raise UsageError(f"{source} holds a {found}, and not the {kind} that {wanted}.")
    return result


class Prometheus:
    def __init__(self, profile: Profile) -> None:
        url, query = profile.target.prometheus, profile.target.query
        assert url and query
        self._url, self._query = urlsplit(expand(url)), query
        self._timeout, self._tenant = profile.series.timeout, profile.target.tenant
        self.name = f"Prometheus at {public_url(url)}"
        # Arithmetic may have changed the unit that the metric's name gives.
        bare = re.sub(r'"[^"]*"', "", query)
        self.unit = "B" if re.search(r"_bytes\b", bare) and not re.search("[*/]", bare) else None
        self.start_metric = next((m for m, of in START_TIMES.items() if re.search(of, bare)), None)

    def _ask(self, query: str, path: str, kind: str, **times: float) -> list[Any]:
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/api/v1/{path}")
        with contextlib.closing(pycurl.Curl()) as curl:  # which follows no redirect
            curl.setopt(pycurl.URL, urlunsplit(url).encode())
            curl.setopt(pycurl.POSTFIELDS, urlencode({"query": query, **times}))
            curl.setopt(pycurl.TIMEOUT_MS, max(1, int(self._timeout * 1000)))
            curl.setopt(pycurl.ACCEPT_ENCODING, "gzip")
            trust_as_configured(curl)
            headers = [f"X-Scope-OrgID: {self._tenant}"] * bool(self._tenant)
            if token := "".join(os.environ.get("PROMETHEUS_TOKEN", "").split()):
                headers.append(f"Authorization: Bearer {token}")
            elif user := os.environ.get("PROMETHEUS_USERNAME"):
                curl.setopt(pycurl.USERNAME, user.encode())
                curl.setopt(pycurl.PASSWORD, os.environ.get("PROMETHEUS_PASSWORD", "").encode())
            curl.setopt(pycurl.HTTPHEADER, [header.encode() for header in headers])
            try:
                body = curl.perform_rb()
            except pycurl.error as error:
                late = error.args[0] == pycurl.E_OPERATION_TIMEDOUT
                why = (
                    f"timed out after {format_duration(self._timeout)} (--timeout)"
                    if late
                    else f"did not answer: {why_unanswered(error)}"
                )
                raise WorkloadError(f"{self.name} {why}.") from None
            status = curl.getinfo(pycurl.RESPONSE_CODE)
        if status in (401, 403):
            raise UsageError(
                f"{self.name} refused the credentials (HTTP {status}). Set PROMETHEUS_TOKEN, or"
                " PROMETHEUS_USERNAME and PROMETHEUS_PASSWORD. Mimir also needs --tenant."
            )
        if status != 200 and b'"errorType"' not in body:
            fault = WorkloadError if status >= 429 else UsageError
            raise fault(f"{self.name} answered HTTP {status} at /api/v1/{path}.")
        return result_of(body, kind, self.name)

    def range(self, start: float, end: float, step: float) -> list[Any]:
        return self._ask(self._query, "query_range", "matrix", start=start, end=end, step=step)

    def start_times(self, on: Collection[str], start: float, end: float, step: float) -> list[Any]:
        """Of the processes that share those labels with a series of the query."""
        query = f"{self.start_metric} and on({','.join(on)}) ({self._query}\n)"
        found = self._ask(query, "query_range", "matrix", start=start, end=end, step=step)
        return [each for each in found if each["metric"].get("__name__") == self.start_metric]

    def now(self) -> dict[Labels, float]:
        found = self._ask(self._query, "query", "vector")
        return {tuple(sorted(each["metric"].items())): float(each["value"][1]) for each in found}
