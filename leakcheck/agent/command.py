"""A command as the job."""

import subprocess


class CommandFailed(Exception):
    """Leaves out the arguments, which may hold secrets."""


def run(command: list[str]) -> None:
    if code := subprocess.call(command):
        raise CommandFailed(f"{command[0]} exited with code {code}")
