"""Runs a workflow through faults, each scene in a new empty folder, and checks each outcome."""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from leakcheck.model.errors import UsageError, WorkloadError, suggest
from leakcheck.process.agents import BOOT
from leakcheck.process.child import Child
from leakcheck.process.poller import Poller
from leakcheck.profile import Profile
from leakcheck.rehearsal.outcome import Rehearsal, Retry, Scene, judge_rehearsal

STEP_FAULTS = ("timeout", "kill before", "kill after")
MOST_STEPS = 100


class Stage:
    def __init__(self, profile: Profile, folder: Path) -> None:
        self._target, self._seconds = profile.target, profile.budget
        self._events, self._data = folder / "events", folder / "data"
        self._events.touch()
        self._data.mkdir()

    def events(self, kind: str | None = None) -> list[dict[str, Any]]:
        events = map(json.loads, self._events.read_text().splitlines())
        return [event for event in events if kind in (None, event["event"])]

    def play(
        self, role: str, fault: str | None = None, step: str | None = None, copies: int = 1
    ) -> str | None:
        """Runs one of the user's functions to its end, and says what went wrong, if all did."""
        target, poller, failures_before = self._target, Poller(), len(self.events("failed"))
        function = {"workflow": target.function, "setup": target.setup, "check": target.check}[role]
        order = {
            "role": role,
            "function": function,
            "fault": fault,
            "step": step,
            "events": str(self._events),
            "path": [os.getcwd()],
        }
        command = [target.python or sys.executable, str(BOOT), "rehearsal", json.dumps(order)]
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(poller.selector.close)
            children = []
            for _ in range(copies):
                children.append(Child(command, os.environ, poller, grace=0, folder=str(self._data)))
                cleanup.callback(children[-1].close)
            if not poller.until(
                lambda: all(c.exit_code is not None for c in children), self._seconds
            ):
                return f"The {role} did not end within the budget."
            if any(child.exit_code == 0 for child in children):
                return None
            output = children[0].last_output()
        for wrong in self.events("bad_target"):
            raise UsageError(wrong["message"] + suggest(wrong["word"], wrong["valid"]))
        failures = self.events("failed")[failures_before:]
        why = (
            failures[-1]["message"] if failures else f"exit code {children[0].exit_code}\n{output}"
        )
        return f"The {role} failed: {why}".rstrip()

    def retries(self, began: float, fault: str) -> tuple[Retry, ...]:
        """Each entry to a step that failed before, or that another process had entered."""
        last: dict[str, dict[str, Any]] = {}
        found = []
        for event in (each for each in self.events() if "step" in each):
            before, last[event["step"]] = last.get(event["step"]), event
            if (
                before
                and event["event"] == "began"
                and ("error" in before or before["pid"] != event["pid"])
            ):
                found.append(
                    Retry(event["step"], before.get("error", fault), event["time"] - began)
                )
        return tuple(found)


def _scene(profile: Profile, fault: str, step: str | None = None) -> Scene:
    with tempfile.TemporaryDirectory(prefix="leakcheck-") as folder:
        stage, redact = Stage(profile, Path(folder)), profile.redactor()
        if profile.target.setup and (problem := stage.play("setup")):
            raise WorkloadError(redact(problem))
        began = time.time()
        problem = stage.play("workflow", fault, step, copies=2 if fault == "together" else 1)
        if fault == "second run" or (step and problem):  # as a queue would deliver it again
            problem = stage.play("workflow")
        problem = problem or stage.play("check")
        worked = tuple(event["step"] for event in stage.events("worked"))
        return Scene(fault, step, problem and redact(problem), worked, stage.retries(began, fault))


def rehearse(profile: Profile) -> Rehearsal:
    scenes = [happy := _scene(profile, "happy path")]
    if happy.problem:
        raise WorkloadError(f"With no fault at all, the outcome is already wrong. {happy.problem}")
    steps = list(dict.fromkeys(happy.worked))
    if not 1 <= len(steps) <= MOST_STEPS:
        raise UsageError(
            f"The workflow ran {len(steps)} steps. Mark 1 to {MOST_STEPS} with `with step(name):`."
        )
    faults = [(fault, step) for step in steps for fault in STEP_FAULTS]
    for fault, step in [*faults, ("second run", None), ("together", None)]:
        scenes.append(_scene(profile, fault, step))
    return judge_rehearsal(scenes)
