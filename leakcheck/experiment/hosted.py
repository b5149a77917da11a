"""A run whose jobs stay in the caller's process, so that they see all that the caller set up.

The controller is the child here, since its own allocations would spoil the readings.
"""

import contextlib
import os
import pickle
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from leakcheck.agent import hosting, workload
from leakcheck.agent.failures import users_frames
from leakcheck.agent.serve import Agent
from leakcheck.experiment.conduct import Order, conduct, import_in_the_background
from leakcheck.model.errors import UsageError
from leakcheck.model.records import Progress, Words
from leakcheck.process.channels import Channels, open_channels
from leakcheck.profile import Profile, name_of

__tracebackhide__ = True  # from pytest's report of a job's failed assertion
ROLES = {"job": "function", "setup": "setup", "teardown": "teardown", "drained": "drained"}
# With the caller's import path, which a virtual environment alone may not give.
CONTROLLER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    f" from {__name__} import control; control()"
)


def is_hosted(profile: Profile) -> bool:
    return any(callable(getattr(profile.target, key)) for key in ROLES.values())


def control() -> None:
    """The controller's process: its order comes on standard input, and its result goes out."""
    order, reports = pickle.load(sys.stdin.buffer)
    channels = Channels(*map(int, sys.argv[1:]))
    import_in_the_background()
    result: object
    try:
        result = conduct(order, None if reports else lambda progress: None, channels)
    except (UsageError, OSError, KeyboardInterrupt) as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # the caller is waiting


def _spawn(order: object, channels: Channels, cleanup: contextlib.ExitStack) -> tuple[int, int]:
    """Its pid, and the pipe of its result. A test may have replaced `subprocess`."""
    (given, give), (result, results) = os.pipe(), os.pipe()
    cleanup.callback(os.close, result)
    places = [(given, 0), (results, 1), *((each, each) for each in channels)]
    # -P, since the working folder may hold a module with a library's name.
    command = [sys.executable, "-P", "-c", CONTROLLER, *map(str, channels)]
    actions = [(os.POSIX_SPAWN_DUP2, *place) for place in places]
    try:
        pid = os.posix_spawn(command[0], command, os.environ, file_actions=actions, setpgroup=0)
    finally:
        for descriptor in (given, results, *channels):
            os.close(descriptor)
    with os.fdopen(give, "wb") as orders:
        pickle.dump([entry for entry in sys.path if entry not in ("", os.getcwd())], orders)
        pickle.dump(order, orders)
    return pid, result


def conduct_hosted(
    order: Order,
    on_progress: Callable[[Progress], None] | None,
    fatal: tuple[type[BaseException], ...] = (),
) -> Words:
    """As `conduct`. A job's exception of a `fatal` type ends the run, and is raised here."""
    profile = order.profile
    if profile.target.python:
        raise UsageError(
            "With python=, the job would run in another process, without the patches and"
            f' connections of this one. Name it instead, as in "app.py:{profile.target.label}".'
        )
    given = {role: value for role, key in ROLES.items() if (value := getattr(profile.target, key))}
    try:
        functions: dict[str, Any] = {
            role: value if callable(value) else workload.resolve(value)
            for role, value in given.items()
        }
    except workload.BadTarget as error:
        raise UsageError(str(error)) from None
    named = profile.target.model_copy(update={ROLES[r]: name_of(f) for r, f in given.items()})
    profile = profile.model_copy(update={"target": named})
    order = replace(order, profile=profile, folder=order.folder.absolute())
    theirs, ours = open_channels()
    with contextlib.ExitStack() as cleanup:
        for descriptor in ours:
            cleanup.callback(os.close, descriptor)
        agent = Agent(*ours)
        agent.listeners["progress"] = lambda **now: on_progress and on_progress(Progress(**now))
        pid, pipe = _spawn((order, bool(on_progress)), theirs, cleanup)
        try:
            hosting.host(agent, pid, functions, fatal, cleanup)
        except BaseException:
            os.kill(pid, signal.SIGINT)
            raise
        finally:
            answer = os.fdopen(pipe, "rb", closefd=False).read()
            with contextlib.suppress(ChildProcessError):  # the caller may reap its own children
                os.waitpid(pid, 0)
    result = pickle.loads(answer) if answer else RuntimeError("leakcheck's controller failed.")
    stopped_by = agent.driver.stopped_by if agent.driver else None
    if stopped_by and isinstance(stopped_by, (KeyboardInterrupt, *fatal)):
        raise stopped_by.with_traceback(users_frames(stopped_by))
    if isinstance(result, BaseException):
        raise result
    return result  # type: ignore[no-any-return]
