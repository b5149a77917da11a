"""The one way from a recording to its findings, for live runs and saved ones alike."""

import dataclasses

from leakcheck.analysis import gates, lifecycle, work
from leakcheck.analysis.capacity import find_capacity
from leakcheck.analysis.memory import judge_memory
from leakcheck.model.findings import Findings, Verdict
from leakcheck.model.records import Ending
from leakcheck.profile import Profile
from leakcheck.recording import Recording


def judge(recording: Recording) -> Findings:
    samples, manifest = recording.samples, recording.manifest
    if samples.empty:
        reason = manifest.fault or "The run ended before its first reading."
        return Findings(error=reason, notices=tuple(manifest.notices))
    profile = Profile.model_validate(manifest.profile)
    capacity = find_capacity(samples)
    memory = judge_memory(samples, recording.processes, manifest, profile, capacity)
    # Jobs that fail because a leak took what they need are part of the leak.
    exhausted = memory.verdict == Verdict.LEAK and manifest.ending == Ending.LIMIT
    error = None if exhausted else work.why_unmeasured(samples, manifest)
    findings = Findings(
        memory,
        capacity,
        tuple(gates.check(memory, capacity, samples, profile, manifest.limits)),
        error,
        (*manifest.notices, *memory.notices, *([] if error else work.notices(samples, manifest))),
        None if manifest.watched else lifecycle.of_run(samples, profile.label, capacity),
    )
    if error and memory.verdict != Verdict.LEAK:
        # Level memory under jobs that did not work is no evidence of health.
        broken = tuple(
            gate for gate in findings.gates if not gate.passed and gate.value is not None
        )
        return dataclasses.replace(findings, memory=None, gates=broken)
    return findings
