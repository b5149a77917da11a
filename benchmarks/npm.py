"""Score leakcheck at default settings on public reports of leaks in npm packages."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

CASES = Path(__file__).with_name("npm_cases")


def score(case, variant, folder):
    shutil.copy(case / "workload.mjs", folder)
    subprocess.run(
        ["npm", "install", "--silent", "--prefix", folder, *variant["requires"]], check=True
    )
    command, began = [sys.executable, "-m", "leakcheck", "run", "--json"], time.monotonic()
    done = subprocess.run([*command, "workload.mjs:job"], cwd=folder, capture_output=True)
    result = json.loads(done.stdout)
    leak = result["leak"] or {}
    holder = "".join(each["path"] for each in leak.get("holders", [])[:1])
    right = variant["holder"] in holder if variant["truth"] == "leak" else result["passed"]
    print(
        f"{'right' if right else 'WRONG'} {case.name} {variant['name']}: {result['verdict']},"
        f" {leak.get('bytes_per_job', 0):.0f} of {variant['bytes_per_job']} B/job,"
        f" {time.monotonic() - began:.0f} s {holder} {'' if right else folder}",
        flush=True,
    )
    return right


if __name__ == "__main__":
    rights = [
        score(path.parent, variant, tempfile.mkdtemp(prefix="leakcheck-npm-"))
        for path in sorted(CASES.glob(f"*{''.join(sys.argv[1:])}*/case.toml"))
        for variant in tomllib.loads(path.read_text())["variant"]
    ]
    sys.exit(not all(rights))
