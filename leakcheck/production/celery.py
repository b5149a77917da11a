"""Records Celery's tasks, through its signals."""

import contextlib
import os
import time
from datetime import datetime
from typing import Any

from leakcheck.production.recorder import Attempt, JobLog

HEADER = "leakcheck_enqueued_at"


def record_celery(path: str | os.PathLike[str], **options: Any) -> JobLog:
    """Call it once in the module that defines the app. Options are `JobLog`'s."""
    from celery import signals

    log = JobLog(path, **options)
    running: dict[str, Attempt] = {}

    def published(
        sender: str, headers: dict[str, Any], properties: dict[str, Any], **_: object
    ) -> None:
        if eta := headers.get("eta"):  # it is not waiting for a worker until then
            headers[HEADER] = max(time.time(), datetime.fromisoformat(eta).timestamp())
        else:
            number, priority = (headers.get("retries") or 0) + 1, properties.get("priority")
            headers[HEADER] = log.enqueued(
                headers.get("id"), profile=sender, priority=priority, attempt=number
            )

    # A prefetched task has been received and is still waiting: only this signal is its start.
    def started(task_id: str, task: Any, **_: object) -> None:
        request = task.request
        running[task_id] = log.attempt(
            task_id,
            profile=task.name,
            priority=(request.delivery_info or {}).get("priority"),
            attempt=request.retries + 1,
            enqueued_at=request.get(HEADER),
        ).__enter__()

    def ended(task_id: str, retval: object, state: str, **_: object) -> None:
        # A retry's own exception wraps the one that caused it.
        error = getattr(retval, "exc", None) or retval
        failed = state in ("FAILURE", "RETRY") and isinstance(error, BaseException)
        with contextlib.suppress(KeyError):
            running.pop(task_id).__exit__(None, error if failed else None, None)  # type: ignore[arg-type]

    signals.before_task_publish.connect(published, weak=False)
    signals.task_prerun.connect(started, weak=False)
    signals.task_postrun.connect(ended, weak=False)
    return log
