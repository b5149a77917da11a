"""top, ps, pidstat, free and /proc. Their bare sizes are KiB."""

import re

import pandas as pd

from leakcheck.importers.captures.lines import Aligned, Format, Line, Row, number, size


def _process(cells: dict[str, str], memory: str, **beside: object) -> Row | None:
    command = next((cells[n] for n in ("COMMAND", "CMD", "Command") if n in cells), "")
    name = command if command.startswith("[") else command.rpartition("/")[2]
    pid = int(cells["PID"]) if "PID" in cells else None
    rss = size(cells[memory])  # which is 0 for the kernel's threads
    return {"name": name or None, "pid": pid, "rss_bytes": rss, **beside} if rss else None


class OfProcesses(Aligned):
    def finish(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A process may change its title, and is still the same one."""
        if frame["pid"].isna().all():
            return frame
        return frame.assign(name=frame.groupby("pid")["name"].transform("last"))


class Top(OfProcesses):
    name = "top"
    usual_header = "PID USER PR NI VIRT RES SHR S %CPU %MEM TIME+ COMMAND"
    usual_row = re.compile(
        r"\d+ +\S+ +\S+ +-?\d+ +(?:[\d.,]+[mgt]? +){3}[A-Za-z] +[\d.,]+ +[\d.,]+ +\d"
    )
    summary = re.compile(r"top - |Tasks:|Threads:|%?Cpu|(?:[KMGT]iB )?(?:Mem|Swap) ?:")
    time: str | None = None

    @classmethod
    def is_header(cls, words: list[str]) -> bool:
        return "PID" in words and "RES" in words

    def read(self, line: Line) -> Row | None:
        if line.text.startswith("top - "):
            self.time = line.text.split()[2]
        return super().read(line)

    def row(self, cells: dict[str, str], line: Line) -> Row | None:
        return _process(cells, "RES", time=self.time, cpu=number(cells.get("%CPU", "nan")))


class Ps(OfProcesses):
    name = "ps"
    usual_header = "USER PID %CPU %MEM VSZ RSS TTY STAT START TIME COMMAND"
    usual_row = re.compile(r"\S+ +\d+ +[\d.]+ +[\d.]+ +\d+ +\d+ +\S+ +[A-Z]\S* +\S+ +\d+:\d\d")
    own_words = re.compile(
        r"P?PID|PGID|[TLS]ID|LWP|NLWP|THCNT|R?USER|UID|%CPU|%MEM|VSZ|RS[SZ]|SZ|SIZE|[PU]SS|TTY?|PSR"
        r"|STAT|S|C|F|NI|PRI|STIME|START|STARTED|TIME|ELAPSED|COMMAND|CMD|WCHAN|M[AI][JN]FLT?"
    )

    @classmethod
    def is_header(cls, words: list[str]) -> bool:
        # Its TIME is the processor's. A table that begins with that word is somebody's own.
        has_memory = ("RSS" in words or "RSZ" in words) and words[0] != "TIME"
        return has_memory and all(map(cls.own_words.fullmatch, words))

    def row(self, cells: dict[str, str], line: Line) -> Row | None:
        age = cells.get("ELAPSED")
        elapsed = f"0:{age}" if age and age.count(":") == 1 else age
        memory = "RSS" if "RSS" in cells else "RSZ"
        return _process(cells, memory, elapsed=elapsed, call=f"{self.headers} {line.stamp}")

    def finish(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With no ids, processes of one name are told apart by their order in each listing."""
        calls, names = frame.pop("call"), frame["name"].fillna("process")
        if frame["pid"].isna().all() and calls.nunique() > 1:
            place = frame.groupby([calls, names]).cumcount() + 1
            return frame.assign(name=names + " #" + place.astype(str) if place.max() > 1 else names)
        return super().finish(frame)


class Pidstat(OfProcesses):
    name = "pidstat"
    summary = re.compile(r"Linux |Average:")

    @classmethod
    def is_header(cls, words: list[str]) -> bool:
        return words[-1] == "Command" and ("UID" in words or "USER" in words or "PID" in words)

    def read(self, line: Line) -> Row | None:
        return super().read(line._replace(text=line.text.removeprefix("# Time")))

    def row(self, cells: dict[str, str], line: Line) -> Row | None:
        if "RSS" not in cells or cells.get("TGID") == "-":  # another report, or a thread
            return None
        cells.setdefault("PID", cells.get("TGID", ""))
        return _process(cells, "RSS", cpu=number(cells.get("%CPU", "nan")))


class Status(Format):
    name = "/proc/PID/status"
    pid: int | None = None

    @classmethod
    def recognises(cls, head: list[Line]) -> bool:
        return sum(line.text.startswith("VmRSS:") for line in head) > 1

    def read(self, line: Line) -> Row | None:
        name, value = line.text.split(":", 1)
        self.pid = int(value) if name == "Pid" else self.pid
        return {"pid": self.pid, "rss_bytes": size(value.split()[0])} if name == "VmRSS" else None


class Free(Format):
    """Its unit is an option's, which the output does not show."""

    name = "free"

    @classmethod
    def recognises(cls, head: list[Line]) -> bool:
        return sum(bool(re.fullmatch(r"Mem:(?: +[\d.,]+[A-Za-z]*){6}", e.text)) for e in head) > 1

    def read(self, line: Line) -> Row | None:
        label, *cells = line.text.split()
        if label != "Mem:":
            return {"total": None, "Swap:": None, "Total:": None}[label]
        if not cells[1].isdecimal():
            return {"used_bytes": size(cells[1])}
        return {"used": int(cells[1])}


class Bare(Format):
    """A number alone under each date, as from `ps -o rss=`."""

    name = "a loop"

    @classmethod
    def recognises(cls, head: list[Line]) -> bool:
        alone = [line for line in head if line.text.isdecimal() and not line.inline]
        return len({line.stamp for line in alone}) > max(1, len(head) / 2)

    def read(self, line: Line) -> Row | None:
        return {"memory": int(line.text)}
