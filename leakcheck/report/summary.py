"""The JSON object that `--json` prints."""

import json
from dataclasses import asdict
from typing import Any

from leakcheck.analysis.tree import by_role
from leakcheck.model.findings import Findings, Leak
from leakcheck.model.lifecycle import Lifecycle
from leakcheck.model.units import HOUR
from leakcheck.recording import Recording

SCHEMA = 1
NOTHING_TO_JUDGE: dict[str, Any] = {
    "schema": SCHEMA,
    "verdict": None,
    "passed": False,
    **dict.fromkeys(("run", "resolution", "horizon", "rss", "leak", "cache", "saturation")),
    **dict.fromkeys(("capacity", "jobs", "series", "error")),
    "reasons": [],
    "gates": [],
    "warnings": [],
}


def _plain(finding: Any) -> dict[str, Any] | None:
    return finding and {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in asdict(finding).items()
    }


def _sites(recording: Recording, leak: Leak | None) -> dict[str, Any]:
    sites, in_bytes = recording.manifest.sites, not leak or leak.resource == "memory"
    listed = [
        asdict(site) | {"bytes_per_job": site.per_job if in_bytes else None} for site in sites
    ]
    if not leak:
        return {"sites": listed}
    return {
        "sites": listed,
        "explained": min(1, sum(site.per_job for site in sites) / leak.per_job) if sites else 0.0,
    }


def _measured(recording: Recording, findings: Findings) -> dict[str, Any]:
    samples, memory = recording.samples, findings.memory
    jobs = int(samples["jobs"].iloc[-1])
    return {
        "horizon": {
            "jobs": jobs,
            "seconds": float(samples["time"].iloc[-1] - samples["time"].iloc[0]),
        },
        "processes": by_role(recording.processes).to_dict("records"),
        "rss": {
            "baseline": int(samples["rss"].iloc[0]),
            "peak": int(samples["peak_rss"].max()),
            "after_quiet": int(samples["rss"].iloc[-1]),
            "bytes_per_job": memory.rss_per_job if memory else None,
        },
    }


def _jobs(recording: Recording, found: Lifecycle) -> dict[str, Any]:
    details: dict[str, Any] = json.loads(json.dumps(asdict(found)))  # lists, and no tuples
    return details | {
        "starved": [queue for queue in details["queues"] if queue["starved"]],
        "undelivered": int(recording.samples["undelivered"].sum()),
        **{
            f"{kind}s": [
                {"name": each.name, "completed": each.completed, "failed": each.failed}
                for each in recording.manifest.exercised
                if each.kind == kind
            ]
            for kind in ("route", "task")
        },
        "irregular_rows": recording.manifest.irregular,
    }


def _without_jobs(summary: dict[str, Any]) -> dict[str, Any]:
    """A watch's findings are per second, so they are given per hour and not per job."""
    leak, resolution = summary["leak"], summary["resolution"]
    if resolution:
        per_second = resolution["bytes_per_job"]
        resolution = {"bytes_per_job": None, "bytes_per_hour": per_second and per_second * HOUR}
    if leak:
        per_hour = {
            "per_hour": leak["per_job"] * HOUR,
            "interval_per_hour": [end * HOUR for end in leak["interval"]],
        }
        leak = (
            leak | per_hour | dict.fromkeys(("per_job", "bytes_per_job", "interval", "since_job"))
        )
    return {"jobs": None, "leak": leak, "resolution": resolution}


def list_series(recording: Recording, findings: Findings) -> list[dict[str, Any]]:
    by_the_clock = recording.manifest.watched
    return [
        {
            "name": name,
            "verdict": str(each.verdict),
            "bytes_per_job": each.leak.bytes_per_job if each.leak and not by_the_clock else None,
            "bytes_per_hour": (each.leak and each.leak.bytes_per_hour) or None,
            "reasons": list(each.reasons),
        }
        for name, each in findings.series
    ]


def summarise(recording: Recording, findings: Findings) -> dict[str, Any]:
    summary: dict[str, Any] = NOTHING_TO_JUDGE | {
        "passed": findings.exit_code == 0,
        "exit_code": int(findings.exit_code),
        "run": str(recording.folder),
        "ending": str(recording.manifest.ending),
        "error": findings.error,
        "capacity": _plain(findings.capacity),
        "gates": [_plain(gate) for gate in findings.gates],
        "warnings": [_plain(notice) for notice in findings.notices],
    }
    if not recording.samples.empty:
        summary |= _measured(recording, findings)
    if findings.lifecycle:
        summary["jobs"] = _jobs(recording, findings.lifecycle)
    if len(findings.series) > 1:
        summary["series"] = list_series(recording, findings)
    if recording.series:
        summary |= {"run": None, "ending": None, "read_as": recording.manifest.read_as}
    if memory := findings.memory:
        leak, cache = _plain(memory.leak), _plain(memory.cache)
        summary |= {
            "verdict": str(memory.verdict),
            "reasons": list(memory.reasons),
            "resolution": {
                "bytes_per_job": memory.resolution,
                "rss_bytes_per_job": memory.rss_resolution,
            },
            "leak": leak
            and leak | {**_sites(recording, memory.leak), "routes": recording.manifest.routes},
            "cache": cache and cache | ({} if leak else _sites(recording, None)),
            "saturation": _plain(memory.saturation),
            "tolerated": _plain(memory.tolerated),
        }
    if recording.manifest.watched:
        summary |= _without_jobs(summary)
    elif recording.series:  # it has a count where others have a clock
        summary["horizon"]["seconds"] = None
        summary["leak"] = summary["leak"] and summary["leak"] | {"bytes_per_hour": None}
    return summary
