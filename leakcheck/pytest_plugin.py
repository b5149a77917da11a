"""The `leakcheck` fixture. Nothing else is imported until a test asks for it."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from leakcheck.api import Diagnosis

PASS_AFTER = "1.2s"  # shorter than the command line's, since a suite may hold many gates


@pytest.fixture
def leakcheck(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[Callable[..., Diagnosis]]":
    """`leakcheck(job, **options)` soaks the job in a child process, and fails unless it passes."""
    from importlib.machinery import PathFinder

    import cloudpickle

    from leakcheck import api

    def check(
        job: api.TargetLike = None, *, mode: str | None = None, **options: Any
    ) -> "Diagnosis":
        __tracebackhide__ = True
        mode = mode or ("run" if options.get("min_knee") else "soak")
        defaults = {"out": tmp_path_factory.mktemp("leakcheck"), "pass_after": PASS_AFTER}
        diagnosis = api.diagnose(mode, job, **(defaults | options))  # type: ignore[arg-type]
        if not diagnosis.passed:
            pytest.fail(repr(diagnosis).strip(), pytrace=False)
        return diagnosis

    # Under --import-mode=importlib, the child could not import the test's module.
    by_value = not PathFinder.find_spec(request.module.__name__.partition(".")[0])
    if by_value:
        cloudpickle.register_pickle_by_value(request.module)
    yield check
    if by_value:
        cloudpickle.unregister_pickle_by_value(request.module)
