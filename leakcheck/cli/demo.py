"""`leakcheck demo`: the three verdicts that are most often confused."""

import click

from leakcheck.cli import demo_jobs
from leakcheck.cli.output import diagnose_with_picture, print_json, show
from leakcheck.model.errors import Exit

EXAMPLES = ((demo_jobs.leak, "soak"), (demo_jobs.saturation, "step"), (demo_jobs.cache, "soak"))


def run_demo(as_json: bool) -> int:
    """Passes when each job gets the verdict that it is named for."""
    results = {}
    for job, mode in EXAMPLES:
        target = f"{job.__module__}:{job.__name__}"
        click.echo(f"\n$ leakcheck {mode} {target}\n# {job.__doc__}", err=as_json)
        results[job.__name__] = diagnosis = diagnose_with_picture(mode, target)
        if not as_json:
            show(diagnosis, as_json=False)
    passed = all(diagnosis.verdict == name for name, diagnosis in results.items())
    if as_json:
        print_json(
            {"schema": 1, "passed": passed, "runs": [each.to_dict() for each in results.values()]}
        )
    return Exit.PASSED if passed else Exit.INCONCLUSIVE
