"""What is worth saying beside a verdict."""

from leakcheck.analysis.judge import Result
from leakcheck.model.records import Notice
from leakcheck.recording import Run
from leakcheck.report.reasons import sentence


def notices(result: Result) -> list[Notice]:
    recording = result.recording
    found = [Notice(each.why.name.lower(), sentence(each)) for each in result.findings.notes]
    if isinstance(recording, Run):
        return [*recording.manifest.notices, *found]
    listed = "; ".join(f"{what}: {count:,}" for what, count in recording.irregular.items())
    return [Notice("irregular_rows", f"In the input, {listed}.")] * bool(listed) + found
