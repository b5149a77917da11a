"""A run in format 1, as format 2 has it."""

from typing import Any

import numpy as np
import pandas as pd


def _censuses(document: dict[str, Any], samples: pd.DataFrame) -> list[dict[str, Any]]:
    """Caches that declared a size were weighed by emptying them, and then kept empty."""
    emptied = samples["phase"] == "cleared"
    if not (document["caches"] and emptied.any()):
        return []
    rows = samples.loc[emptied.shift(-1, fill_value=True), ["time", "jobs", "phase"]]
    return [
        {
            "time": time,
            "jobs": jobs,
            "holdings": [
                {
                    "path": cache["name"],
                    "type": "cache",
                    "role": "",
                    "gained": -cache["bytes"] * (n == 1),
                }
                | {name: cache[name] * (phase != "cleared") for name in ("bytes", "entries", "fds")}
                | {"capacity": cache["capacity"]}
                for cache in document["caches"]
            ],
        }
        for n, (time, jobs, phase) in enumerate(rows.itertuples(index=False))
    ]


def _runtimes(document: dict[str, Any], processes: pd.DataFrame) -> Any:
    """Three flags for the whole run stood for each process's runtime."""
    counted = processes.groupby("pid")["live"].transform("max") > 0
    if document["drift"]:
        return np.where(counted, "playwright", "browser")
    return np.where(
        counted & document["exact"], "node" if document["jit"] else "cpython", "unknown"
    )


def from_format_1(
    document: dict[str, Any], samples: pd.DataFrame, processes: pd.DataFrame
) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    changes = {
        "words": {"output": document["last_output"].removeprefix("\nIts last output:\n")},
        "budget": document["profile"].get("load", {}).get("budget", 0),
        "limits": {name: limit for name, limit in document["limits"].items() if limit},
        "censuses": _censuses(document, samples),
    }
    return (
        document | changes,
        samples.assign(phase=samples["phase"].replace("cleared", "soak")),
        processes.assign(runtime=_runtimes(document, processes)),
    )
