"""Where in the process tree the memory is."""

import pandas as pd


def by_role(processes: pd.DataFrame) -> pd.DataFrame:
    """At the last reading: each role's name, processes and RSS, and its growth since the first."""
    first, last = (
        processes[processes["time"] == moment]
        .groupby(["role", "name"])
        .agg(processes=("pid", "size"), rss=("rss", "sum"))
        for moment in (processes["time"].min(), processes["time"].max())
    )
    growth = last["rss"] - first["rss"].reindex(last.index, fill_value=0)
    roles: pd.DataFrame = last.assign(growth=growth)
    return roles.sort_values("rss", ascending=False).reset_index()
