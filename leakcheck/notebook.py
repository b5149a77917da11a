"""In Jupyter, a run shows its progress in the cell."""

import functools
from collections.abc import Callable
from typing import Any

from leakcheck.api import Diagnosis, Progress
from leakcheck.report.wording import progress_line

UPDATE_SECONDS = 0.5


def with_progress(experiment: Callable[..., Diagnosis]) -> Callable[..., Diagnosis]:
    @functools.wraps(experiment)
    def shown(*arguments: Any, **options: Any) -> Diagnosis:
        from IPython.display import display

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

    return shown
