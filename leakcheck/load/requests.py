"""A profile's requests, ready to send: secrets filled in, and keys that vary."""

import itertools
import random
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

from leakcheck.model.errors import UsageError
from leakcheck.model.secrets import expand
from leakcheck.profile import Request

PLACEHOLDER = re.compile(r"\{(n|uuid|random:([1-9]\d*))\}")
MIX_LENGTH = 1000  # weights are honoured to one part in this many


class Route:
    def __init__(self, request: Request, base: str, numbers: Iterator[int]) -> None:
        self.name, base = request.label(base), expand(base)
        parts = urlsplit(base)
        # Joined as text after the host, so that no path can send load elsewhere.
        url = f"{parts.scheme}://{parts.netloc}{expand(request.path)}" if request.path else base
        self.method, self.weight = request.method, request.weight
        self.expect = request.expect
        self.completed = self.failed = 0
        self._numbers = numbers
        self._texts = [url, expand(request.body or "")]
        self._texts += [f"{name}: {expand(value)}" for name, value in request.headers.items()]
        if any("\n" in text or "\r" in text for text in (url, *self._texts[2:])):
            raise UsageError(f"A variable puts a line break in a header or the URL of {self.name}.")
        self.has_body = request.body is not None or self.method in ("POST", "PUT", "PATCH")
        self.varies = any(map(PLACEHOLDER.search, self._texts))

    def render(self) -> list[str]:
        """The URL, the body, then each header."""
        number = next(self._numbers)

        def fill(found: re.Match[str]) -> str:
            if found[2]:
                return str(random.randrange(int(found[2])))
            return str(number if found[1] == "n" else uuid.uuid4())

        return [PLACEHOLDER.sub(fill, text) for text in self._texts]

    def accepts(self, status: int) -> bool:
        # A redirect is not followed, so the handler that it leads to would go unmeasured.
        return status in self.expect if self.expect else 200 <= status < 300 or status == 304


def routes(requests: Sequence[Request], url: str) -> list[Route]:
    numbers = itertools.count()
    return [Route(request, url, numbers) for request in requests or [Request()]]


def mix(choices: Sequence[Route]) -> Callable[[], Route]:
    """Evenly interleaved by weight, so that every stretch gets the same mix."""
    whole = sum(route.weight for route in choices)
    counts = [max(1, round(route.weight / whole * MIX_LENGTH)) for route in choices]
    # Each comes once at the start, so that a rare one is sent even in a short run.
    turns = sorted((turn / count, n) for n, count in enumerate(counts) for turn in range(count))
    return itertools.cycle([choices[n] for _, n in turns]).__next__
