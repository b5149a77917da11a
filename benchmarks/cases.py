"""Score leakcheck at default settings on workloads of known truth.

Each case is a folder with `workload.py` and `case.toml`. Needs `uv` to build the environments.
Usage: python benchmarks/cases.py CASES [--only TEXT] [--prepare]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ENVIRONMENTS = Path(tempfile.gettempdir(), "leakcheck-case-environments")
RATE_TOLERANCE = 0.25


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


def is_right(variant, result):
    if variant["truth"] != "leak":
        return result["passed"]
    if result["verdict"] != "leak" or result["leak"]["resource"] != variant["resource"]:
        return False
    truth = variant["bytes_per_job"]
    return not truth or abs(result["leak"]["bytes_per_job"] / truth - 1) <= RATE_TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--only", default="", help="comma-separated parts of case names")
    parser.add_argument("--prepare", action="store_true", help="only build the environments")
    options = parser.parse_args()
    scores = []
    for path in sorted(options.cases.glob("*/case.toml")):
        case = tomllib.loads(path.read_text())
        for variant in case["variant"]:
            name = f"{path.parent.name}-{variant['name']}"
            if not any(part in name for part in options.only.split(",")):
                continue
            python = interpreter(name, variant.get("python", case["python"]), variant["requires"])
            if options.prepare:
                continue
            target = f"{path.parent / 'workload.py'}:job"
            out = tempfile.mkdtemp(prefix=f"{name}-", dir=ENVIRONMENTS)
            command = ["leakcheck", "run", target, "--python", python, "--json", "--out", out]
            started = time.monotonic()
            done = subprocess.run([sys.executable, "-m", *command], capture_output=True)
            result = json.loads(done.stdout)
            scores.append(is_right(variant, result))
            sites = (result.get("leak") or {}).get("sites", [])[:3]
            lines = ", ".join(f"{Path(site['file']).name}:{site['line']}" for site in sites)
            rate = (result.get("leak") or {}).get("bytes_per_job", 0)
            print(
                f"{'right' if scores[-1] else 'WRONG'} {name:38} {variant['truth']:8}"
                f"{result['verdict']!s:13}{rate:9.0f} of {variant['bytes_per_job']:7} B/job"
                f"{time.monotonic() - started:6.1f} s  {lines}",
                flush=True,
            )
    print(f"{sum(scores)} of {len(scores)} right")
    return not all(scores)


if __name__ == "__main__":
    sys.exit(main())
