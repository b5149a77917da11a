"""Records Celery's tasks, through its signals."""

import os
import time
from datetime import datetime
from typing import Any

lazy from celery import signals

from leakcheck.production.attempt import Attempt
from leakcheck.production.recorder import JobLog

HEADER = "leakcheck_enqueued_at"
SUCCEEDED = ("SUCCESS", "IGNORED")  # a task that replaces itself ends as ignored


class Killed(Exception):
    """A task that ended with no state, as at a hard time limit."""


def record_celery(path: str | os.PathLike[str], **options: Any) -> JobLog:
    """Call it once in the module that defines the app. Options are `JobLog`'s."""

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
        delivery = request.delivery_info or {}
        if delivery.get("redelivered"):  # no signal is sent for a lost task that is requeued
            log._close(task_id, "WorkerLostError")
        running[task_id] = log.attempt(
            task_id,
            profile=task.name,
            priority=delivery.get("priority"),
            attempt=request.retries + 1,
            enqueued_at=request.get(HEADER),
        ).__enter__()

    def ended(task_id: str, retval: object, state: str | None, **_: object) -> None:
        # A retry's own exception wraps the one that caused it.
        cause = getattr(retval, "exc", None) or retval
        error = cause if isinstance(cause, BaseException) else Killed()
        if attempt := running.pop(task_id, None):
            attempt.__exit__(None, None if state in SUCCEEDED else error, None)

    # These two come to the worker's main process, which outlives a child that is killed.
    def failed(task_id: str, exception: BaseException, **_: object) -> None:
        if task_id not in running:
            log._close(task_id, type(exception).__name__)

    def revoked(request: Any, terminated: bool, **_: object) -> None:
        log._close(request.id, "Terminated" if terminated else None)

    signals.before_task_publish.connect(published, weak=False)
    signals.task_prerun.connect(started, weak=False)
    signals.task_postrun.connect(ended, weak=False)
    signals.task_failure.connect(failed, weak=False)
    signals.task_revoked.connect(revoked, weak=False)
    return log
