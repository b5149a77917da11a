"""Real processes that start with leakcheck imported, which is most of what a short run costs."""

import contextlib
import functools
import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    ["leakcheck.cli.output", "leakcheck.report.html", "statsmodels.regression.linear_model"]
)


def _in_place(folder, environment, outputs, function, arguments):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    function(*arguments)


def forked(function, *arguments, env=None, cwd=None):
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "out"), Path(folder, "err")
        place = cwd or os.getcwd(), dict(env or os.environ), outputs
        process = SERVER.Process(target=_in_place, args=(*place, function, arguments))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        printed = (path.read_text(errors="replace") for path in outputs)
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def command_line(*arguments):
    from leakcheck.cli import main, output

    if "WITH_PICTURE" not in os.environ:  # which takes half of a short run's CPU time
        output.painter = lambda: contextlib.nullcontext(lambda result, path: None)
    sys.argv = ["leakcheck", *arguments]
    main()


def _call(module, name):
    getattr(importlib.import_module(module), name).__wrapped__()


def in_its_own_process(test):
    """For a callable job: each reading collects the caller's heap, and a test worker's is large."""

    @functools.wraps(test)
    def run():
        done = forked(_call, test.__module__, test.__name__)
        assert done.returncode == 0, done.stderr

    return run
