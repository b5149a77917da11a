"""A second locustfile, beside the user's: the master runs stretches, and workers report each job.

It is alone in its folder, which Locust puts on the import path, and imports nothing of leakcheck,
since the master sends it to workers on other machines.
"""

import json
import os
import socket
import time
from typing import Any

import gevent
from gevent.event import Event
from gevent.queue import Queue
from locust import events
from locust.runners import MasterRunner, WorkerRunner

POLL_SECONDS = 0.05


class Reporter:
    def __init__(self, environment: Any) -> None:
        self._environment = environment
        self._begin(0)
        for user_class in environment.user_classes:
            user_class.wait_time = lambda user: 0  # a user is then one job in flight
        environment.events.request.add_listener(self._on_request)
        environment.events.user_error.add_listener(self._on_error)
        environment.runner.register_message(
            "leakcheck_begin", lambda msg, **_: self._begin(msg.data)
        )
        environment.runner.register_message("leakcheck_report", self._report)

    def _begin(self, share: int) -> None:
        self._share, self._elsewhere = share, 0
        self._jobs: list[tuple[int, int, int, str]] = []
        self._users: dict[object, int] = {}
        self._began, self._cpu = time.monotonic(), time.process_time()

    def _add(self, milliseconds: float, error: str) -> None:
        user = self._users.setdefault(gevent.getcurrent(), len(self._users))
        self._jobs.append((time.monotonic_ns(), int(milliseconds * 1e6), user, error))
        if len(self._jobs) == self._share:
            self._environment.runner.send_message("leakcheck_enough")

    def _on_request(self, response_time: float | None, **details: Any) -> None:
        url, error = str(details.get("url") or ""), details.get("exception")
        self._elsewhere += "://" in url and not url.startswith(self._environment.host)
        status = getattr(details.get("response"), "status_code", 0) or 0
        # Without its message, which has the URL and so perhaps a secret.
        code = str(status) if status >= 400 else type(error).__name__
        self._add(response_time or 0, "" if error is None else code)

    def _on_error(self, exception: BaseException, **_: object) -> None:
        self._add(0, f"{type(exception).__name__}: {exception}"[:200])

    def _report(self, **_: object) -> None:
        now = time.monotonic_ns()  # ages, since no two machines' clocks agree
        report = {
            "jobs": [(now - finished, *rest) for finished, *rest in self._jobs],
            "busy": (time.process_time() - self._cpu) / (time.monotonic() - self._began),
            "elsewhere": self._elsewhere,
        }
        self._environment.runner.send_message("leakcheck_jobs", report)


class Conductor:
    def __init__(self, runner: Any, channel: socket.socket) -> None:
        self._runner, self._channel = runner, channel
        self._enough, self._reports = Event(), Queue()
        runner.register_message("leakcheck_enough", lambda **_: self._enough.set())
        runner.register_message("leakcheck_jobs", lambda msg, **_: self._reports.put(msg.data))

    def _say(self, **message: object) -> None:
        self._channel.sendall(json.dumps(message).encode() + b"\n")

    def _stretch(self, users: int, jobs: int, seconds: float) -> None:
        runner = self._runner
        runner.send_message("leakcheck_begin", -(-jobs // min(users, runner.worker_count)))
        runner.start(users, spawn_rate=users)
        self._enough.wait(seconds)
        runner.start(0, spawn_rate=users)
        runner.send_message("leakcheck_report")
        reports: list[object] = []
        while len(reports) < runner.worker_count:  # one that goes missing drops out of the count
            gevent.sleep(0.002)
            reports += [self._reports.get() for _ in range(self._reports.qsize())]
        self._say(reports=reports)

    def serve(self, workers: int) -> None:
        while self._runner.worker_count < workers:
            gevent.sleep(POLL_SECONDS)
        self._say(ready=True)
        for line in self._channel.makefile("rb"):
            if (order := json.loads(line)) == "halt":
                self._enough.set()
            elif order == "quit":
                break
            else:
                self._enough.clear()
                gevent.spawn(self._stretch, *order).link_exception(lambda _: os._exit(1))
        self._runner.quit()  # which ends the workers on other machines too
        raise SystemExit


def _on_init(environment: Any, **_: object) -> None:
    environment.shape_class = None
    if isinstance(environment.runner, WorkerRunner):
        Reporter(environment)
    elif isinstance(environment.runner, MasterRunner):
        channel = socket.socket(fileno=int(os.environ["LEAKCHECK_CHANNEL"]))
        Conductor(environment.runner, channel).serve(environment.parsed_options.expect_workers)


events.init.add_listener(_on_init)
