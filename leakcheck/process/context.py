"""What the parts of one target share."""

import contextlib
from dataclasses import dataclass, field

from leakcheck.model.records import Notice
from leakcheck.process.link import Link
from leakcheck.process.poller import Poller


@dataclass
class Context:
    poller: Poller = field(default_factory=Poller)
    resources: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    agents: dict[int, Link] = field(default_factory=dict)  # by process
    notices: list[Notice] = field(default_factory=list)
    words: list[str] = field(default_factory=list)  # of the target's errors: see `Words`

    def close(self) -> None:
        self.resources.close()
        self.poller.selector.close()
