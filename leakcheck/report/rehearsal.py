"""A rehearsal, for a terminal and for scripts."""

from dataclasses import asdict
from typing import Any

from rich.console import Group
from rich.table import Table

from leakcheck.rehearsal.outcome import Rehearsal, Scene
from leakcheck.report.terminal import banner, plain

SCENES = {
    "timeout": "a timeout in {}",
    "kill before": "a kill before {}",
    "kill after": "a kill at the end of {}",
    "together": "two at once",
}
REPEAT = {"safe": "yes", "unsafe": "NO", "unknown": "cannot tell", "never": "never repeated"}
KEPT = {True: "yes", False: "no", None: ""}


def title(scene: Scene) -> str:
    return SCENES.get(scene.fault, scene.fault).format(scene.step)


def summarise(rehearsal: Rehearsal) -> dict[str, Any]:
    unsafe = [step.name for step in rehearsal.steps if step.repeat == "unsafe"]
    outcome = {"passed": rehearsal.passed, "exit_code": int(rehearsal.exit_code)}
    return {**outcome, "unsafe_steps": unsafe, **asdict(rehearsal)}


def render(rehearsal: Rehearsal) -> Group:
    steps = Table("step", "safe to repeat", "progress kept after it", box=None)
    for step in rehearsal.steps:
        steps.add_row(plain(step.name), REPEAT[step.repeat], KEPT[step.progress_kept])
    scenes = Table("scene", "outcome", "retries", box=None)
    for scene in rehearsal.scenes:
        outcome = plain(scene.problem.rpartition("\n")[2], "red") if scene.problem else "right"
        retries = (f"{r.step} at {r.seconds:.2f} s ({r.reason})" for r in scene.retries)
        scenes.add_row(plain(title(scene)), outcome, plain("\n".join(retries)))
    wrong = sum(bool(scene.problem) for scene in rehearsal.scenes)
    unsafe = ", ".join(summarise(rehearsal)["unsafe_steps"])
    words = f" {wrong} of {len(rehearsal.scenes)} scenes ended wrong"
    words += f"; not safe to repeat: {unsafe}" if unsafe else ""
    head = banner("safe" if rehearsal.passed else "unsafe", rehearsal.exit_code) + plain(
        words, "bold"
    )
    return Group(head, steps, "", scenes)
