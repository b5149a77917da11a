"""Score leakcheck at default settings, and three peers, on workloads of known truth.

Each case is a folder with `workload.py` and `case.toml`. Needs `uv` to build the environments.
A peer only has to say whether there is a leak; leakcheck must also get its resource and rate.
`case_peers.py` sets the peers up. The tool `released` is the leakcheck that is installed for
$RELEASED_PYTHON. Exits with 1 if leakcheck gets a variant wrong.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

from case_peers import WARM_UP
from scipy.stats import kendalltau

HERE = Path(__file__).resolve().parent
PEERS = HERE / "case_peers.py"
PEER_PACKAGES = ["psleak==0.1.7", "pytest-memray==1.11.0", "memray==1.21.1"]
ENVIRONMENTS = Path(tempfile.gettempdir(), "leakcheck-case-environments")
RATE_TOLERANCE = 0.25
TIMEOUT = 600
TREND_SAMPLES = 40  # more would be too close in time to count as separate evidence
TREND_P = 0.05
OUTCOMES = {
    "right": "Right",
    "miss": "Misses",
    "false alarm": "False alarms",
    "unanswered": "Unanswered",
    "inexact": "Wrong rate or resource",
}


def interpreter(name, version, requires):
    folder = ENVIRONMENTS / name
    if not (folder / "ready").exists():
        uv = [sys.executable, "-m", "uv", "-q"]
        subprocess.run([*uv, "venv", "--clear", "-p", version, folder], check=True)
        if requires:
            install = [*uv, "pip", "install", "--compile-bytecode", "-p", folder]
            subprocess.run([*install, *requires], check=True)
        (folder / "ready").touch()
    return folder / "bin" / "python"


def interpreter_for(tool, variant):
    name, requires = variant["name"], variant["requires"]
    if tool in ("psleak", "pytest-memray"):
        # A second environment, since leakcheck would use a memray that it found in the first.
        name, requires = f"{name}-peers", requires + PEER_PACKAGES
    return interpreter(name, variant["python"], requires)


class Unanswered(Exception):
    pass


def run(command, exits=(0,), **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            process.terminate()  # first, so that leakcheck can end its target
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
            raise Unanswered("timed out") from None
    if process.returncode not in exits or not output:
        last = (errors or output).strip().rpartition("\n")[2]
        raise Unanswered(f"exit {process.returncode}: {last}")
    return process.returncode, output


def outcome(variant, says_leak):
    if says_leak == (variant["truth"] == "leak"):
        return "right"
    return "false alarm" if says_leak else "miss"


def leakcheck(python, variant, own_python=sys.executable):
    out = tempfile.mkdtemp(prefix=f"{variant['name']}-", dir=ENVIRONMENTS)
    command = ["run", f"{variant['workload']}:job", "--python", python, "--json", "--out", out]
    _, output = run([own_python, "-P", "-m", "leakcheck", *command], exits=(0, 1, 3, 4))
    result = json.loads(output)
    verdict, leak, truth = result["verdict"], result.get("leak") or {}, variant["bytes_per_job"]
    rate = leak.get("bytes_per_job", 0)
    if verdict in (None, "inconclusive"):
        score = "unanswered"
    elif variant["truth"] != "leak":
        score = outcome(variant, not result["passed"])
    elif verdict != "leak":
        score = "miss"
    else:
        close = not truth or abs(rate / truth - 1) <= RATE_TOLERANCE
        resource = "shared_memory" if leak["gauge"] == "ram_files" else leak["resource"]
        score = "right" if close and resource == variant["resource"] else "inexact"
    sites = [f"{Path(site['file']).name}:{site['line']}" for site in leak.get("sites", [])[:3]]
    first = [*(each["path"] for each in leak.get("holders", [])[:1]), *sites[:1]]
    note = f"{leak.get('evidence', verdict)!s:13}{rate:7.0f} of {truth:6} B/job  {', '.join(first)}"
    return score, note if score == "right" else f"{note}  {out}"


def released(python, variant):
    return leakcheck(python, variant, os.environ["RELEASED_PYTHON"])


def psleak(python, variant):
    advised = {"PYTHONMALLOC": "malloc", "PYTHONUNBUFFERED": "1"}
    _, output = run([python, PEERS, "psleak"], WORKLOAD=variant["workload"], **advised)
    return outcome(variant, json.loads(output.splitlines()[-1])), ""


def pytest_memray(python, variant):
    command = [python, "-m", "pytest", "--memray", "-q", "-p", "no:cacheprovider", PEERS]
    failed, output = run(command, exits=(0, 1), WORKLOAD=variant["workload"])
    if failed and "Test was allowed to leak" not in output:
        raise Unanswered("the test failed for another reason")
    return outcome(variant, bool(failed)), ""


def rss_trend(python, variant):
    _, output = run([python, PEERS, "rss"], WORKLOAD=variant["workload"])
    samples = [int(line) for line in output.split()]
    samples = samples[int(len(samples) * WARM_UP) :]
    samples = samples[:: max(1, len(samples) // TREND_SAMPLES)]
    # Mann-Kendall is Kendall's tau against time. Equal samples give NaN, which is no trend.
    tau, p = kendalltau(range(len(samples)), samples)
    note = f"p = {p:.2g}, {(samples[-1] - samples[0]) // 1024:+,} KiB"
    return outcome(variant, tau > 0 and p < TREND_P), note


TOOLS = {
    "leakcheck": leakcheck,
    "released": released,
    "psleak": psleak,
    "pytest-memray": pytest_memray,
    "rss-trend": rss_trend,
}


def variants(folder, only):
    for path in sorted(folder.resolve().glob("*/case.toml")):
        case = tomllib.loads(path.read_text())
        for variant in case["variant"]:
            name = f"{path.parent.name}-{variant['name']}"
            if any(part in name for part in only.split(",")):
                workload = str(path.with_name("workload.py"))
                yield {"python": case["python"], **variant, "name": name, "workload": workload}


def print_table(chosen, scores, times):
    leaks = sum(variant["truth"] == "leak" for variant in chosen)
    print(f"\n{len(chosen)} variants: {leaks} leak and {len(chosen) - leaks} do not.\n")
    print(f"| Tool | {' | '.join(OUTCOMES.values())} | Median time | Total time |")
    print("|---" * (len(OUTCOMES) + 3) + "|")
    for tool, counts in scores.items():
        cells = [
            "not asked"
            if kind == "inexact" and tool not in ("leakcheck", "released")
            else str(counts[kind])
            for kind in OUTCOMES
        ]
        median, total = statistics.median(times[tool]), sum(times[tool])
        print(f"| {tool} | {' | '.join(cells)} | {median:.1f} s | {total:.0f} s |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="?", default=HERE / "cases")
    parser.add_argument("--only", default="", help="comma-separated parts of case names")
    parser.add_argument(
        "--tools",
        default=",".join(tool for tool in TOOLS if tool != "released"),
        help="default: %(default)s",
    )
    parser.add_argument("--every", type=int, default=1, help="take only every Nth variant")
    parser.add_argument("--prepare", action="store_true", help="only build the environments")
    options = parser.parse_args()
    scores = {tool: Counter() for tool in options.tools.split(",")}
    if unknown := scores.keys() - TOOLS.keys():
        parser.error(f"no tool {min(unknown)!r}: choose from {', '.join(TOOLS)}")
    if not (chosen := list(variants(options.cases, options.only))[:: options.every]):
        parser.error(f"no matching case in {options.cases}")
    times = {tool: [] for tool in scores}
    for variant in chosen:
        for tool in scores:
            python = interpreter_for(tool, variant)
            if options.prepare:
                continue
            started = time.monotonic()
            try:
                score, note = TOOLS[tool](python, variant)
            except Unanswered as error:
                score, note = "unanswered", error
            times[tool].append(time.monotonic() - started)
            scores[tool][score] += 1
            print(
                f"{score if score == 'right' else score.upper():12}{tool:14}{variant['name']:38}"
                f"{variant['truth']:8}{times[tool][-1]:6.1f} s  {note}".rstrip(),
                flush=True,
            )
    if options.prepare:
        return False
    print_table(chosen, scores, times)
    return "leakcheck" in scores and scores["leakcheck"]["right"] < len(chosen)


if __name__ == "__main__":
    sys.exit(main())
