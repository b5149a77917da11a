"""A folder of profiles, run as one suite with a result for each."""

from pathlib import Path
from typing import Any

import click

from leakcheck.cli.output import Outputs, diagnose_with_picture, print_json, show, show_own_words
from leakcheck.model.errors import Exit, UsageError
from leakcheck.model.findings import Verdict
from leakcheck.profile import build_profile
from leakcheck.report.summary import NOTHING_TO_JUDGE

PRECEDENCE = (Exit.GATE_FAILED, Exit.UNMEASURED, Exit.INCONCLUSIVE, Exit.PASSED)


def run_suite(mode: str, folder: Path, outputs: Outputs, out: str | None, **options: Any) -> int:
    paths = sorted(path for path in folder.glob("*.toml") if path.name != "pyproject.toml")
    if not paths:
        raise UsageError(f"{folder} holds no profile (*.toml).")
    names = [build_profile(path, options).label for path in paths]  # all are checked first
    results = []
    for path in paths:
        diagnosis = diagnose_with_picture(
            mode, str(path), out=out and Path(out, path.stem), **options
        )
        results.append(diagnosis)
        if outputs.as_json:
            show_own_words(diagnosis)
        else:
            show(diagnosis, as_json=False)
            click.echo()
    outputs.write(results)
    code = min((Exit(each.exit_code) for each in results), key=PRECEDENCE.index)
    if outputs.as_json:
        verdicts = [each.verdict for each in results]
        summary = {
            "verdict": next((str(verdict) for verdict in Verdict if verdict in verdicts), None),
            "passed": code == Exit.PASSED,
            "exit_code": int(code),
            "run": out,
            "series": [
                {"name": name, **each.to_dict()} for name, each in zip(names, results, strict=True)
            ],
        }
        print_json(NOTHING_TO_JUDGE | summary)
    else:
        click.echo(f"{sum(each.passed for each in results)} of {len(results)} workloads passed.")
    return code
