"""A runtime with an agent inside, which collects and counts when asked."""

from collections.abc import Callable

from leakcheck.model.records import Counters
from leakcheck.process.link import Link
from leakcheck.runtimes.runtime import Runtime


class Agented(Runtime):
    collects = True

    def __init__(self, link: Link) -> None:
        self.link = link

    def collect(self) -> Callable[[], list[str] | None]:
        return self.link.put("collect")

    def counters(self) -> Callable[[], Counters | None]:
        answer = self.link.put("read")

        def wait() -> Counters | None:
            counts = answer()
            if counts:
                self.name = counts.pop("runtime")
            return Counters(**counts) if counts else None

        return wait
