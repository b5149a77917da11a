"""Memory is rising: is it a leak, saturation, or a cache?"""

# Lazy, so that a worker that only records its jobs loads no pandas, and `--help` is quick.
lazy from leakcheck.api import Diagnosis, analyze, compare, rehearse
lazy from leakcheck.model.errors import UsageError
lazy from leakcheck.notebook import run, soak, step, watch
lazy from leakcheck.production.admission import Admission, Overloaded
lazy from leakcheck.production.attempt import mark_step
lazy from leakcheck.production.celery import record_celery
lazy from leakcheck.production.recorder import JobLog

__all__ = [
    "Admission",
    "Diagnosis",
    "JobLog",
    "Overloaded",
    "UsageError",
    "analyze",
    "compare",
    "mark_step",
    "record_celery",
    "rehearse",
    "run",
    "soak",
    "step",
    "watch",
]
