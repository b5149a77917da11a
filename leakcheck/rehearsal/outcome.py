"""From a rehearsal's scenes: which steps are safe to repeat, and where progress was kept."""

from collections import Counter
from dataclasses import dataclass

from leakcheck.model.errors import Exit


@dataclass(frozen=True)
class Retry:
    step: str
    reason: str
    seconds: float  # into the scene


@dataclass(frozen=True)
class Scene:
    fault: str
    step: str | None
    problem: str | None  # why the outcome was wrong
    worked: tuple[str, ...]  # each step that did its work, as often as it did
    retries: tuple[Retry, ...]


@dataclass(frozen=True)
class StepResult:
    name: str
    repeat: str  # safe, unsafe, unknown, or never where no scene made it repeat
    progress_kept: bool | None  # whether a restart after it skips it


@dataclass(frozen=True)
class Rehearsal:
    scenes: tuple[Scene, ...]
    steps: tuple[StepResult, ...]

    @property
    def exit_code(self) -> Exit:
        return Exit.GATE_FAILED if any(scene.problem for scene in self.scenes) else Exit.PASSED

    @property
    def passed(self) -> bool:
        return self.exit_code == Exit.PASSED


def judge_rehearsal(scenes: list[Scene]) -> Rehearsal:
    """The first scene is the happy path, which says how often each step normally runs."""
    normal = Counter(scenes[0].worked)
    repeated = [(scene, set(Counter(scene.worked) - normal)) for scene in scenes]
    # Two at once can fail from a race, though each step is safe to repeat.
    in_turn = [(scene, steps) for scene, steps in repeated if scene.fault != "together"]
    safe = {name for scene, steps in in_turn if not scene.problem for name in steps}
    suspects = [steps - safe for scene, steps in in_turn if scene.problem]
    unsafe = {name for steps in suspects if len(steps) == 1 for name in steps}
    ever = set().union(*(steps for _, steps in in_turn))
    names, results = list(normal), []
    for position, name in enumerate(names):
        verdict = (
            "unsafe"
            if name in unsafe
            else "safe"
            if name in safe
            else "unknown"
            if name in ever
            else "never"
        )
        after = (
            ("kill before", names[position + 1]) if names[position + 1 :] else ("second run", None)
        )
        kept = next(
            (name not in steps for s, steps in repeated if (s.fault, s.step) == after), None
        )
        results.append(StepResult(name, verdict, kept))
    return Rehearsal(tuple(scenes), tuple(results))
