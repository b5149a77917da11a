"""In Jupyter, a run shows its progress in the cell."""

import functools
import sys
from collections.abc import Callable
from typing import Any, cast

lazy from IPython.display import display

from leakcheck import api
from leakcheck.api import Diagnosis, Progress
from leakcheck.report.wording import progress_line

UPDATE_SECONDS = 0.5


def _with_progress[F: Callable[..., Diagnosis]](experiment: F) -> F:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return experiment

    @functools.wraps(experiment)
    def shown(*arguments: Any, **options: Any) -> Diagnosis:

        line, last = display({"text/plain": "starting"}, raw=True, display_id=True), 0.0

        def update(now: Progress) -> None:
            nonlocal last
            if now.seconds - last >= UPDATE_SECONDS:
                last = now.seconds
                line.update({"text/plain": progress_line(now)}, raw=True)

        try:
            return experiment(*arguments, **{"on_progress": update, **options})
        finally:
            line.update({"text/plain": ""}, raw=True)

    return cast(F, shown)


run, soak = _with_progress(api.run), _with_progress(api.soak)
step, watch = _with_progress(api.step), _with_progress(api.watch)
