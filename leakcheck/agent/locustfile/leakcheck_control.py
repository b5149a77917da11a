"""A second locustfile, beside the user's: the master runs stretches, and workers report each job.

It is alone in its folder, which Locust puts on the import path, and imports nothing of leakcheck,
since the master sends it to workers on other machines.
"""

import json
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

import gevent
from gevent.event import Event
from gevent.queue import Queue
from locust import TaskSet, User, events
from locust.exception import (
    InterruptTaskSet,
    RescheduleTask,
    RescheduleTaskImmediately,
    StopUser,
)
from locust.runners import MasterRunner, WorkerRunner

POLL_SECONDS = 0.002
OVERDUE_SECONDS = 3.0  # a task that outlasts its stretch by this may never end
LONGEST_PAUSE_SECONDS = 35.0  # more than a request may take
NO_FAILURE = (InterruptTaskSet, RescheduleTask, RescheduleTaskImmediately, StopUser)


class Turns:
    """Users keep their sessions for the whole run, and wait between tasks for a turn."""

    def __init__(self) -> None:
        self.active: set[Any] = set()
        self.seen: set[Any] = set()
        self._waiting: deque[tuple[Any, Event]] = deque()
        self._places = 0

    def allow(self, places: int) -> None:
        self._places = places
        while self._waiting and len(self.active) < self._places:
            user, turn = self._waiting.popleft()
            if not user.dead:
                self.active.add(user)
                turn.set()

    def leave(self, user: Any) -> None:
        self.active.discard(user)
        self.allow(self._places)

    def wait(self) -> None:
        user, turn = gevent.getcurrent(), Event()
        self.seen.add(user)
        self._waiting.append((user, turn))
        self.leave(user)
        turn.wait()


def _is_set(task: Any) -> bool:
    return isinstance(task, type) and issubclass(task, TaskSet)


def _name(task: Any) -> str:
    return str(getattr(task, "__qualname__", type(task).__name__))


def _tasks_of(owner: Any, seen: set[Any]) -> Iterator[Any]:
    for task in owner.tasks:
        if task not in seen:
            seen.add(task)
            yield from _tasks_of(task, seen) if _is_set(task) else [task]


class Reporter:
    def __init__(self, environment: Any) -> None:
        self._environment, self._runner, self._turns = environment, environment.runner, Turns()
        self._users: dict[Any, type] = {}
        self._ended: Counter[str] = Counter()
        self._running: dict[Any, tuple[str, int, int]] = {}  # a task, its successes and failures
        self._endless: set[Any] = set()  # users that pause between requests instead
        self._reset(0)
        for kind in environment.user_classes:
            kind.wait_time = lambda user: 0  # a user is then one job in flight
        TaskSet.wait = self._without_waiting(TaskSet.wait)
        TaskSet.execute_next_task = self._in_turn(TaskSet.execute_next_task)
        environment.events.request.add_listener(self._on_request)
        environment.events.user_error.add_listener(self._on_error)
        self._runner.register_message("leakcheck_begin", self._begin)
        self._runner.register_message("leakcheck_pause", lambda **_: gevent.spawn(self._pause))

    @staticmethod
    def _without_waiting(wait: Callable[[Any], None]) -> Callable[[Any], None]:
        def yield_only(tasks: Any) -> None:
            tasks.wait_time = lambda: 0
            wait(tasks)

        return yield_only

    def _in_turn(self, execute: Callable[[Any], None]) -> Callable[[Any], None]:
        def execute_in_turn(tasks: Any) -> None:
            self._turns.wait()
            if _is_set(task := tasks._task_queue[0]):
                return execute(tasks)
            user, raised = gevent.getcurrent(), False
            self._running[user] = (_name(task), 0, 0)
            try:
                return execute(tasks)
            except Exception as error:
                raised = not isinstance(error, NO_FAILURE)
                raise
            finally:
                self._endless.discard(user)
                name, successes, failures = self._running.pop(user)
                self._tasks[name, raised or (failures > 0 and not successes)] += 1

        return execute_in_turn

    def _reset(self, share: int) -> None:
        self._share, self._elsewhere = share, 0
        self._jobs: list[tuple[int, int, int, str]] = []
        self._routes: Counter[tuple[str, bool]] = Counter()  # by name, and whether it failed
        self._tasks: Counter[tuple[str, bool]] = Counter()
        self._numbers: dict[object, int] = {}
        self._began, self._cpu = time.monotonic(), time.process_time()

    def _enrol(self) -> None:
        for user in set(self._runner.user_greenlets) - self._users.keys():
            self._users[user] = kind = type(user.args[0])
            user.link(self._on_end)
            if user not in self._turns.seen:  # it is still in `on_start`
                self._turns.active.add(user)
            if kind.run is not User.run:  # it has no tasks to pause between
                self._endless.add(user)

    def _on_end(self, user: Any) -> None:
        self._ended[self._users.pop(user).__name__] += 1
        self._turns.seen.discard(user)
        self._turns.leave(user)

    def _begin(self, msg: Any, **_: object) -> None:
        places, share = msg.data
        self._reset(share)
        ended, self._ended = self._ended, Counter()
        self._runner.spawn_users(ended)
        self._enrol()
        self._turns.allow(places)

    def _kinds(self) -> list[Any]:
        return [k for k in self._environment.user_classes if k.weight > 0 or k.fixed_count]

    def _pause(self) -> None:
        self._turns.allow(0)
        if not self._share:  # before the first stretch; few users may leave a rare kind out
            counts = self._runner.user_classes_count
            absent = (k for k in self._kinds() if not (k.fixed_count or counts[k.__name__]))
            self._runner.spawn_users({kind.__name__: 1 for kind in absent})
            self._enrol()
        began = time.monotonic()
        while self._turns.active and (waited := time.monotonic() - began) < LONGEST_PAUSE_SECONDS:
            if waited > OVERDUE_SECONDS:
                self._endless |= self._turns.active
            gevent.sleep(POLL_SECONDS)
        self._report()

    def _add(self, milliseconds: float, error: str) -> None:
        user = self._numbers.setdefault(gevent.getcurrent(), len(self._numbers))
        self._jobs.append((time.monotonic_ns(), int(milliseconds * 1e6), user, error))
        if len(self._jobs) == self._share:
            self._turns.allow(0)
            self._runner.send_message("leakcheck_enough")

    def _on_request(self, response_time: float | None, **details: Any) -> None:
        url, error = str(details.get("url") or ""), details.get("exception")
        self._elsewhere += "://" in url and not url.startswith(self._environment.host)
        status = getattr(details.get("response"), "status_code", 0) or 0
        code = str(status) if status >= 400 else type(error).__name__
        failed, user = error is not None, gevent.getcurrent()
        self._add(response_time or 0, code if failed else "")
        self._routes[f"{details.get('request_type')} {details.get('name')}", failed] += 1
        if user in self._running:
            task, successes, failures = self._running[user]
            self._running[user] = task, successes + (not failed), failures + failed
            self._tasks[task, failed] += user in self._endless
        if user in self._endless:
            self._turns.wait()

    def _on_error(self, exception: BaseException, **_: object) -> None:
        self._add(0, type(exception).__name__)

    def _report(self) -> None:
        now = time.monotonic_ns()  # ages, since no two machines' clocks agree
        declared = {(_name(t), False): 0 for kind in self._kinds() for t in _tasks_of(kind, set())}
        report = {
            "jobs": [(now - finished, *rest) for finished, *rest in self._jobs],
            "route": [(*key, count) for key, count in self._routes.items()],
            "task": [(*key, count) for key, count in (declared | self._tasks).items()],
            "busy": (time.process_time() - self._cpu) / (time.monotonic() - self._began),
            "elsewhere": self._elsewhere,
        }
        self._runner.send_message("leakcheck_jobs", report)


class Conductor:
    def __init__(self, runner: Any, channel: socket.socket) -> None:
        self._runner, self._channel = runner, channel
        self._enough, self._reports = Event(), Queue()
        self._stretches = 0
        runner.register_message("leakcheck_enough", lambda **_: self._enough.set())
        runner.register_message("leakcheck_jobs", lambda msg, **_: self._reports.put(msg.data))

    def _say(self, **message: object) -> None:
        self._channel.sendall(json.dumps(message).encode() + b"\n")

    def _pause(self) -> list[object]:
        self._runner.send_message("leakcheck_pause")
        reports: list[object] = []
        while len(reports) < self._runner.worker_count:  # a missing one drops out of the count
            gevent.sleep(POLL_SECONDS)
            reports += [self._reports.get() for _ in range(self._reports.qsize())]
        return reports

    def _stretch(self, users: int, jobs: int, seconds: float) -> None:
        workers = sorted(self._runner.clients)
        share = -(-jobs // min(users, len(workers)))
        self._stretches += 1
        for number, worker in enumerate(workers, self._stretches):  # the odd turn goes round
            places = users // len(workers) + (number % len(workers) < users % len(workers))
            self._runner.send_message("leakcheck_begin", (places, share), worker)
        self._enough.wait(seconds)
        self._say(reports=self._pause())

    def serve(self, workers: int, users: int) -> None:
        while self._runner.worker_count < workers:
            gevent.sleep(POLL_SECONDS)
        self._say(connected=True)
        users += -users % workers
        self._runner.start(users, spawn_rate=users)
        self._say(ready=self._pause())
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
        options = environment.parsed_options
        Conductor(environment.runner, channel).serve(options.expect_workers, options.num_users)


events.init.add_listener(_on_init)
