"""A profile as text: the commented one that `init` writes, and the command that repeats a run."""

import json
import shlex
from collections.abc import Mapping

from leakcheck.model.secrets import public_url
from leakcheck.profile.schema import Profile, name_of

FUNCTION_KEYS = """\
# setup = "connect"        # called once; a job that takes an argument gets its result
# teardown = "disconnect"
# python = ".venv/bin/python"
"""
SERVICE_KEYS = """\
# pprof = "/debug/pprof"   # for Go; Python, Node and a JVM need nothing

# Without any [[request]], the url itself is fetched.
# [[request]]
# method = "POST"
# path = "/items/{random:1000}"   # also {n} and {uuid}; a cache never fills on one key
# headers = { Authorization = "Bearer ${API_TOKEN}" }  # from the environment
# body = '{"count": {n}}'
# weight = 1
"""
COMMON = """
[load]
# budget = "{budget:.0f}s"       # a ceiling: the run ends once the verdict is clear
# max_concurrency = {top}   # the top step
# concurrency = 8        # in the soak
# warmup = 1000          # jobs, or a time

# Growth that is meant to be there. A `cache` verdict prints these lines, filled in.
# [[cache]]
# name = "templates"
# bound = "64MiB"
# reason = "at most 500 templates are kept"

# A leak always fails. These add limits of your own.
[gates]
# max_leak = "1B/job"    # or "5MiB/h"
# max_peak_memory = "512MiB"
# min_knee = 8
# max_p95 = "250ms"
# max_failure_rate = 0.01
"""


def commented(profile: Profile, target: Mapping[str, object]) -> str:
    # A JSON string, number or list of strings is TOML too.
    keys = "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in target.items()
        if value
    )
    optional = (
        SERVICE_KEYS if profile.target.url else FUNCTION_KEYS if profile.target.function else ""
    )
    common = COMMON.format(budget=profile.budget, top=profile.top_step)
    return (
        "# Run with `leakcheck run`. Paths start from this file's"
        f" folder.\n[target]\n{keys}{optional}{common}"
    )


def command_line(mode: str, target: object, options: Mapping[str, object]) -> str:
    """Without a URL's query or a command's arguments, which may hold secrets."""
    words = [
        "leakcheck",
        mode,
        *([name_of(target) if callable(target) else str(target)] if target else []),
    ]
    for key, given in options.items():
        if given is not None and key not in ("command", "collect", "known_leak"):
            option = f"--{key.replace('_', '-')}"
            values = [f"{k}={v}" for k, v in given.items()] if isinstance(given, dict) else given
            for value in values if isinstance(values, list) else [values]:
                text = name_of(value) if callable(value) else str(value)
                shown = public_url(text) if key in ("url", "pprof", "prometheus") else text
                words += [option] if value is True else [option, shown]
    command = options.get("command")
    program = (
        f" -- {str(command[0]).partition(' ')[0]} ..." if isinstance(command, list | tuple) else ""
    )
    return shlex.join(words) + program
