"""A Celery application, and the feed that loads its worker. REDIS_URL names its broker."""

import os
import time

from celery import Celery

app = Celery("invoices", broker=os.environ["REDIS_URL"])


@app.task(name="invoices.render", ignore_result=True)
def render(number):
    time.sleep(0.001)
    return f"Invoice {number}: " + ", ".join(str(line) for line in range(200))


def connect():
    return app.connection().channel().client


def send():
    render.delay(7)


def drained(redis):
    """Redis has the tasks that wait, and those that a worker has taken and not begun."""
    return not redis.exists("celery", "unacked")
