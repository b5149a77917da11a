"""The JSON object that `--json` prints."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from leakcheck.analysis.judge import Result
from leakcheck.analysis.roles import by_role
from leakcheck.model.evidence import Owner, Site
from leakcheck.model.findings import Cache, Findings, Leak, Memory
from leakcheck.model.lifecycle import Lifecycle
from leakcheck.model.units import HOUR, PERCENT
from leakcheck.recording import JobLog, MemorySeries, Recording, Run
from leakcheck.report import heap
from leakcheck.report.notes import notices
from leakcheck.report.reasons import paragraph, sentence
from leakcheck.report.spelling import spelling_of

SCHEMA = 1
SIZES = ("baseline", "peak", "after_quiet", "per_job", "per_hour", "interval", "interval_per_hour")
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


def _sites(recording: Recording, in_bytes: bool) -> list[dict[str, Any]]:
    def listed(site: Site, run: Run) -> dict[str, Any]:
        per_job, per_hour = (site.per_job, None) if run.has_jobs else (None, site.per_job * HOUR)
        sizes = {"bytes_per_job": per_job, "bytes_per_hour": per_hour}
        return asdict(site) | {"per_job": per_job} | (sizes if in_bytes else dict.fromkeys(sizes))

    return (
        [listed(s, recording) for s in recording.manifest.sites]
        if isinstance(recording, Run)
        else []
    )


def _holder(owner: Owner) -> dict[str, Any]:
    entries = owner.entries_per_second
    return {
        "path": owner.latest.path,
        "type": owner.latest.type,
        "entries_per_job": owner.entries_per_job,
        "bytes_per_job": owner.bytes_per_job,
        "entries_per_hour": entries and entries * HOUR,
        "bytes_per_hour": owner.bytes_per_second * HOUR,
    }


def _leak(leak: Leak, recording: Recording) -> dict[str, Any]:
    run = recording if isinstance(recording, Run) else None
    intervals = [[getattr(end, per) for end in leak.interval] for per in ("per_job", "per_hour")]
    return {
        "resource": leak.resource,
        "gauge": leak.gauge,
        "per_job": leak.amount.per_job,
        "per_hour": leak.amount.per_hour,
        "bytes_per_job": leak.bytes.per_job,
        "bytes_per_hour": leak.bytes.per_hour,
        "interval": None if None in intervals[0] else intervals[0],
        "interval_per_hour": None if None in intervals[1] else intervals[1],
        "driver": leak.driver,
        "since_job": leak.since_job,
        "seconds_to_limit": leak.seconds_to_limit,
        "recycled": leak.recycled,
        "evidence": leak.evidence,
        "fingerprint": leak.fingerprint,
        "holders": [_holder(owner) for owner in leak.owners if not owner.latest.lost],
        "types": [
            {
                "name": name,
                **asdict(count),
                "bytes_per_job": size.per_job,
                "bytes_per_hour": size.per_hour,
            }
            for name, count, size in leak.types
        ],
        "sites": _sites(recording, leak.resource == "memory"),
        "explained": heap.explained(run.manifest.sites if run else (), leak),
        "routes": run.manifest.routes if run else {},
    }


def _cache(cache: Cache, recording: Recording) -> dict[str, Any]:
    return {
        **{name: getattr(cache, name) for name in ("bytes", "fds", "bound", "projected")},
        "containers": [owner.latest.path for owner in cache.owners],
        "holders": [
            {
                "path": owner.latest.path,
                "type": owner.latest.type,
                "bound_by": heap.short_path(owner.bound_by) if owner.bound_by else None,
                "bytes": round(owner.ceiling or 0),
            }
            for owner in cache.owners
        ],
        "sites": _sites(recording, in_bytes=True),
    }


def _memory(memory: Memory, recording: Recording) -> dict[str, Any]:
    in_use, whole = memory.resolution, memory.rss_resolution
    return {
        "verdict": str(memory.verdict),
        "reasons": [sentence(each, spelling_of(recording)) for each in memory.reasons],
        "resolution": {
            "bytes_per_job": in_use and in_use.per_job,
            "bytes_per_hour": in_use and in_use.per_hour,
            "rss_bytes_per_job": whole and whole.per_job,
        },
        "leak": memory.leak and _leak(memory.leak, recording),
        "cache": memory.cache and _cache(memory.cache, recording),
        "saturation": memory.saturation and asdict(memory.saturation),
        "tolerated": memory.tolerated and _leak(memory.tolerated, recording),
    }


def _jobs(recording: Recording, found: Lifecycle) -> dict[str, Any]:
    details, run = asdict(found), recording if isinstance(recording, Run) else None
    for workload in details["workloads"]:
        met = workload.pop("met") or workload["levels"]
        keys = ("concurrency", "completed", "failed", "errors")
        workload["failures"] = [{key: level[key] for key in keys} for level in met]
    parts = run.manifest.exercised if run else ()
    return details | {
        "starved": [queue for queue in details["queues"] if queue["starved"]],
        "undelivered": int(run.samples["undelivered"].sum()) if run else 0,
        **{
            f"{kind}s": [
                {"name": each.name, "completed": each.completed, "failed": each.failed}
                for each in parts
                if each.kind == kind
            ]
            for kind in ("route", "task")
        },
        "irregular_rows": {} if isinstance(recording, Run) else recording.irregular,
    }


def list_series(result: Result) -> list[dict[str, Any]]:
    spell = spelling_of(result.recording)
    rows = [
        {
            "name": name,
            "verdict": str(each.verdict),
            "bytes_per_job": each.leak and each.leak.bytes.per_job,
            "bytes_per_hour": each.leak and each.leak.bytes.per_hour,
            "reasons": [sentence(reason, spell) for reason in each.reasons],
        }
        for name, each in result.findings.series
    ]
    return list(map(_as_shares, rows)) if _in_percent(result.recording) else rows


def _in_percent(recording: Recording) -> bool:
    return isinstance(recording, MemorySeries) and recording.in_percent


def _as_shares(part: dict[str, Any]) -> dict[str, Any]:
    """No size is known, so each is null, beside a key for its percentage."""
    shares: dict[str, Any] = {}
    for name, value in part.items():
        if value is not None and ("bytes" in name or name in SIZES):
            twin = name.replace("bytes", "percent") if "bytes" in name else f"{name}_percent"
            shares |= {name: None, twin: (np.array(value) / PERCENT).tolist()}
    return part | shares


def _source(recording: Recording) -> dict[str, Any]:
    if isinstance(recording, MemorySeries):
        return {"ending": None, "processes": [], "read_as": recording.read_as}
    if isinstance(recording, JobLog):
        return {"run": str(recording.path), "ending": "budget", "processes": []}
    return {
        "run": str(recording.folder),
        "ending": str(recording.manifest.ending),
        "processes": by_role(recording.processes).to_dict("records"),
    }


def summarise(result: Result) -> dict[str, Any]:
    recording, findings = result
    memory, extent = findings.memory, findings.extent
    summary: dict[str, Any] = NOTHING_TO_JUDGE | {
        "passed": findings.exit_code == 0,
        "exit_code": int(findings.exit_code),
        **_source(recording),
        "error": paragraph(findings.error) or None,
        "capacity": findings.capacity and asdict(findings.capacity),
        "jobs": findings.lifecycle and _jobs(recording, findings.lifecycle),
        "series": list_series(result) if len(findings.series) > 1 else None,
        "gates": [asdict(gate) for gate in findings.gates],
        "warnings": [asdict(notice) for notice in notices(result)],
        **(_memory(memory, recording) if memory else {}),
    }
    if extent:
        summary["horizon"] = {"jobs": extent.jobs or 0, "seconds": extent.seconds}
        summary["rss"] = {
            "baseline": extent.baseline,
            "peak": extent.peak,
            "after_quiet": extent.last,
            "bytes_per_job": memory and memory.rss_per_job,
        }
    if _in_percent(recording):
        sized = ("leak", "cache", "saturation", "resolution", "rss")
        summary |= {name: _as_shares(summary[name]) for name in sized if summary[name]}
        summary["gates"] = [gate | {"value": None, "limit": 0} for gate in summary["gates"]]
    # Lists for tuples, and Python's numbers for NumPy's.
    return json.loads(json.dumps(summary, default=lambda value: value.item()))  # type: ignore[no-any-return]


def floor_table(findings: Findings) -> pd.DataFrame:
    """Of the worst series: each point of its floor, with the fit."""
    curves = sorted(
        findings.memory.curves if findings.memory else (), key=lambda c: c.readings.clock[0]
    )
    lives = [
        pd.DataFrame({"time": floor.time, "jobs": floor.jobs, "rss": floor.values}).assign(
            fitted=curve.fitted, life=number
        )
        for number, curve in enumerate(curves)
        for floor in [curve.readings.take(curve.floor)]
    ]
    return pd.concat(lives, ignore_index=True) if lives else pd.DataFrame()
