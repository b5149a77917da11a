"""A HotSpot JVM, through the socket that `jcmd` uses: its live heap, and its classes."""

import contextlib
import os
import re
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

from leakcheck.model.errors import WorkloadError
from leakcheck.model.evidence import TypeGrowth
from leakcheck.model.records import Counters
from leakcheck.model.units import KIB, MIB
from leakcheck.runtimes.runtime import CENSUS, Findings, Runtime
from leakcheck.sampling.tree import runs

ANSWER_SECONDS = 60
SHOWN_TYPES = 24
UNTOUCHED = 4 * MIB  # a heap that has moved by less since its collection has had no load
CLASS = re.compile(r"^ *\d+: +(\d+) +(\d+) +(\S+)", re.MULTILINE)
USED = re.compile(r"used (\d+)([KM])")
ADDRESS = re.compile(r"0x([0-9a-f]+)")
MAPPING = re.compile(r"^([0-9a-f]+)-.*\n(?:.+\n)+?Anonymous: +(\d+)", re.MULTILINE)
PRIMITIVES = {"B": "byte", "C": "char", "D": "double", "F": "float"}
PRIMITIVES |= {"I": "int", "J": "long", "S": "short", "Z": "boolean"}


def _spelt(name: str) -> str:
    """`[B` is byte[]."""
    inner = name.lstrip("[")
    depth = len(name) - len(inner)
    return PRIMITIVES.get(inner, inner[1:-1]) + "[]" * depth if depth else name


class Jvm(Runtime):
    name, probes = "jvm", (CENSUS,)
    collects = sizes_itself = True

    def __init__(self, pid: int) -> None:
        self._pid, self._limit = pid, 0.0
        self._classes: dict[str, tuple[int, int]] = {}  # each one's count and bytes
        self._at_the_last_census: dict[str, tuple[int, int]] | None = None
        self._used_after_collecting = 0

    def _socket(self) -> str:
        """It has its own /tmp and its own pid, if it is in a container."""
        status = Path(f"/proc/{self._pid}/status").read_text()
        own = re.search(r"NSpid:.*?(\d+)\n", status)
        path = f"/proc/{self._pid}/root/tmp/.java_pid{own[1] if own else self._pid}"
        if not os.path.exists(path):  # one that leakcheck did not start has to be told to listen
            program = Path(os.readlink(f"/proc/{self._pid}/exe")).with_name("jcmd")
            command = [program if program.exists() else "jcmd", str(self._pid), "VM.version"]
            subprocess.run(command, capture_output=True, timeout=ANSWER_SECONDS, check=True)
        return path

    def _ask(self, command: str) -> str:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(ANSWER_SECONDS)
                connection.connect(self._socket())
                connection.sendall(f"1\0jcmd\0{command}\0\0\0".encode())
                answer = connection.makefile(errors="replace").read()
            if answer.startswith("0\n"):
                return answer
        except (OSError, subprocess.SubprocessError) as error:
            answer = type(error).__name__
        if runs(self._pid):
            raise WorkloadError(f"The JVM in process {self._pid} did not answer {command}.", answer)
        return ""

    def _heap(self) -> tuple[int, list[int]]:
        """Its used bytes, and the addresses at which its parts begin and end."""
        text = self._ask("GC.heap_info").partition("Metaspace")[0]
        used = sum(int(n) * (KIB if unit == "K" else MIB) for n, unit in USED.findall(text))
        return used, [int(each, 16) for each in ADDRESS.findall(text)]

    def collect(self) -> Callable[[], list[str] | None]:
        """The histogram begins with a full collection, even where System.gc() is switched off."""
        self._classes = {}
        for count, size, name in CLASS.findall(self._ask("GC.class_histogram")):
            known = self._classes.get(name, (0, 0))  # several loaders may each have one
            self._classes[name] = known[0] + int(count), known[1] + int(size)
        self._used_after_collecting = self._heap()[0]
        return lambda: None

    def _resident(self, addresses: list[int]) -> int:
        with contextlib.suppress(OSError):
            mappings = MAPPING.findall(Path(f"/proc/{self._pid}/smaps").read_text(errors="replace"))
            low, high = min(addresses, default=0), max(addresses, default=0)
            return KIB * sum(int(size) for start, size in mappings if low <= int(start, 16) < high)
        return 0

    def counters(self) -> Callable[[], Counters | None]:
        used, addresses = self._heap()
        is_fresh = self._classes and abs(used - self._used_after_collecting) < UNTOUCHED
        live = sum(size for _, size in self._classes.values()) if is_fresh else used
        found = Counters(live, self._resident(addresses)) if used else None
        return lambda: found

    def heap_limit(self) -> float | None:
        if not self._limit and (flag := re.search(r":MaxHeapSize=(\d+)", self._ask("VM.flags"))):
            self._limit = float(flag[1])
        return self._limit or None

    def census(self) -> Findings:
        before, self._at_the_last_census = self._at_the_last_census, self._classes
        changes = [
            TypeGrowth(_spelt(name), count - was[0], size - was[1])
            for name, (count, size) in self._classes.items()
            if before is not None and (was := before.get(name, (0, 0)))
        ]
        return Findings([], sorted(changes, key=lambda each: -abs(each.bytes))[:SHOWN_TYPES])
