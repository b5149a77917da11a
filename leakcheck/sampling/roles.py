"""What a process is for, in words that hold none of its arguments."""

import re
from collections.abc import Collection

import psutil

DRIVER = "playwright driver"
BROWSER = "browser"
OF_A_BROWSER = (DRIVER, BROWSER, "renderer", "gpu-process", "utility", "zygote", "helper")
CHROMIUM_TYPE = re.compile(r" --type=([a-z-]+)")


def describe(pid: int, members: Collection[int]) -> tuple[str, str]:
    """Its name and its role."""
    try:
        process = psutil.Process(pid)
        name, command, parent = process.name(), " ".join(process.cmdline()), process.parent()
        if "run-driver" in command and "playwright" in command:
            return name, DRIVER
        if "chrom" in name or "headless" in name:
            kind = CHROMIUM_TYPE.search(command)
            role = kind[1] if kind else "helper" if "crash" in name else BROWSER
            return name, role if role in OF_A_BROWSER else "helper"
        if not parent or parent.pid not in members:
            return name, "main"
        return name, "worker" if parent.exe() == process.exe() else "child"
    except psutil.Error:
        return "", "ended"
