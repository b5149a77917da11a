"""The options that commands share."""

from collections.abc import Callable

import click

Options = tuple[tuple[str, str, str], ...]  # each its name, its value's name or none, and its help
Command = Callable[..., int]

# Values stay text here: the profile checks them, the same way for every interface.
SHARED_OPTIONS = (
    ("--pid", "PID", "A process that is already running. It is never signalled."),
    ("--profile", "FILE", "Gates, cache bounds and known leaks for this target."),
    ("--budget", "TIME", "The most time to take.  [default: 60s; 300s for a service or browser]"),
    ("--cache-bound", "SIZE", "The growth that caches may explain, such as 64MiB."),
    ("--max-leak", "RATE", "The leak to tolerate, such as 1B/job or 5MiB/h."),
    ("--max-memory", "SIZE", "The safety stop.  [default: half of free memory]"),
    ("--keep-output", "", "Save the target's output and error messages, which may hold secrets."),
    ("--keep-snapshots", "", "Save V8's last heap snapshots, which hold the target's data."),
    ("--out", "DIR", "A new folder for the run.  [default: under .leakcheck/]"),
)
PROMETHEUS_OPTIONS = (
    (
        "--prometheus",
        "URL",
        "Read memory here. Credentials: PROMETHEUS_TOKEN, or _USERNAME and _PASSWORD.",
    ),
    ("--query", "Q", "PromQL that gives a series of memory for each pod or host."),
    ("--tenant", "NAME", "Sent as X-Scope-OrgID, for Mimir, Cortex or Thanos."),
)
LOAD_OPTIONS = (
    ("--url", "URL", "Load this URL. {n}, {uuid} and {random:N} vary; ${NAME} is a variable."),
    ("--python", "EXE", "The interpreter that runs the function.  [default: this one]"),
    ("--setup", "NAME", "A function to call once before the jobs."),
    ("--teardown", "NAME", "A function to call once after them."),
    ("--drained", "NAME", "A function that is true once the command has done the jobs' work."),
    ("--pprof", "PATH", "Where a Go service serves pprof, such as /debug/pprof."),
    ("--browser", "kept|fresh", "Give the job a Chromium page: its worker's own, or a new one."),
    ("--duration", "TIME", "The least time to take, for a long soak."),
    ("--concurrency", "N", "Jobs in flight in the soak.  [default: the top step; 8 without steps]"),
    ("--max-concurrency", "N", "The top step.  [default: 32; 4 for a browser]"),
    ("--rate", "N", "Soak at this many arrivals a second."),
    ("--warmup", "N|TIME", "Jobs or time to leave out of the fit.  [default: found from the data]"),
    ("--pass-after", "TIME", "How long level memory is watched, at least.  [default: 2.2s]"),
    ("--min-jobs", "N", "Run at least this many jobs."),
    ("--locust", "FILE", "Take the load on --url from this locustfile."),
    ("--locust-workers", "N", "Its workers.  [default: 2]"),
    ("--locust-master", "HOST:PORT", "Listen here for workers that you start, and start none."),
    *PROMETHEUS_OPTIONS,
    ("--unit", "UNIT", "Of that memory, where no metric's name says bytes."),
    ("--scrape-interval", "TIME", "How often Prometheus reads that memory.  [default: 15s]"),
)
WATCH_OPTIONS = (("--interval", "TIME", "Between points of the trace.  [default: 0.1s]"),)
ANALYZE_OPTIONS = (
    ("--profile", "FILE", "Gates, cache bounds and options for a series or a job log."),
    ("--max-leak", "RATE", "The leak to tolerate, such as 5MiB/h."),
    ("--cache-bound", "SIZE", "The growth that caches may explain."),
    ("--time", "COLUMN", "A series' time, or its count of jobs."),
    ("--memory", "COLUMN...", "Its memory. May be repeated."),
    ("--by", "COLUMN...", "The names of its series, in long form. May be repeated."),
    ("--unit", "UNIT", "Of the memory: B, KiB, MiB, GiB, kB, MB, GB, % or ratio."),
    ("--total", "SIZE", "What 100% of the memory is.  [default: results in percent]"),
    ("--interval", "TIME", "Between rows that have no time.  [default: rates are per row]"),
    ("--time-unit", "UNIT", "Of times that are numbers: us, ms, s, min, h or d."),
    ("--date-format", "FORMAT", "Such as '%d/%m/%Y %H:%M:%S'."),
    ("--zone", "ZONE", "Of dates that name none, such as Europe/Berlin.  [default: UTC]"),
    ("--sheet", "NAME", "In a workbook that has several."),
    ("--field", "FIELD=COLUMN...", "A job log's own name for a field, as in startedAt=begin."),
    ("--status", "WORD=STATUS...", "A job log's own word for a status, as in shipped=success."),
    ("--decimal", ".|,", "The decimal mark."),
    (
        "--falls",
        "restarts|collections",
        "What sudden falls are.  [default: asked, where it matters]",
    ),
    ("--load", "FILE", "k6's results, Locust's stats_history.csv, or any series of the load."),
    ("--load-column", "COLUMN", "The load, in that file or beside the memory."),
    ("--load-offset", "TIME", "From the first reading of memory to the first of load."),
    *PROMETHEUS_OPTIONS,
    ("--since", "TIME", "How far back to read it.  [default: 7d]"),
    ("--until", "DATE", "Up to when, in ISO 8601 with a zone.  [default: now]"),
    ("--step", "TIME", "Between its points.  [default: for about 10,000 of them]"),
    ("--timeout", "TIME", "For each page of its answer.  [default: 60s]"),
    ("--max-wait", "TIME", "Fail if a job in a log waited longer."),
    ("--no-starvation", "", "Fail if any job in a log was starved."),
)


def with_options(options: Options) -> Callable[[Command], Command]:
    """An option that is not given is None, so that a profile's value stands."""

    def decorate(command: Command) -> Command:
        for name, value, meaning in reversed(options):
            how: dict[str, object] = (
                {"metavar": value} if value else {"flag_value": True, "default": None}
            )
            if value.endswith("..."):
                how |= {"multiple": True, "callback": lambda _c, _p, given: list(given) or None}
            command = click.option(name, help=meaning, **how)(command)  # type: ignore[arg-type]
        return command

    return decorate
