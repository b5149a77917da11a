from pathlib import Path

from conftest import app, cli_json

ORDERS = Path(__file__).parents[1] / "profiles/examples/orders.py"


def rehearse(name):
    return cli_json("rehearse", f"{ORDERS}:{name}", "--setup", "prepare", "--check", "check")


def test_the_safe_example_passes():
    result = rehearse("safe")
    assert result["passed"]
    assert {(step["repeat"], step["progress_kept"]) for step in result["steps"]} == {("safe", True)}
    timeout = next(scene for scene in result["scenes"] if scene["fault"] == "timeout")
    assert [(r["step"], r["reason"]) for r in timeout["retries"]] == [("reserve", "TimeoutError")]


def test_the_unsafe_example_has_its_step_named():
    result = rehearse("unsafe")
    assert (result["exit_code"], result["unsafe_steps"]) == (1, ["charge"])
    wrong = {(scene["fault"], scene["step"]) for scene in result["scenes"] if scene["problem"]}
    assert wrong == {("timeout", "charge"), ("kill after", "charge"), ("together", None)}


def test_nothing_passes_without_a_check_a_step_and_a_right_outcome():
    target = app("def job(step): pass\ndef right(): return True\ndef wrong(): return False")
    codes = [
        cli_json("rehearse", target, *options)["exit_code"]
        for options in ([], ["--check", "right"], ["--check", "wrong"])
    ]
    assert codes == [2, 2, 4]
