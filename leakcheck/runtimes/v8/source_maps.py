"""Source maps, as ECMA-426 has them."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from urllib.parse import urljoin

DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
LINK = re.compile(r"//# sourceMappingURL=(\S+)\s*$")


def _numbers(segment: str) -> Iterator[int]:
    """Five bits to a digit, lowest first, with a sixth where more follow. The sign comes first."""
    value = shift = 0
    for digit in map(DIGITS.index, segment):
        value, shift = value | (digit & 31) << shift, shift + 5
        if digit < 32:
            yield -(value >> 1) if value & 1 else value >> 1
            value = shift = 0


class SourceMap:
    def __init__(self, script: str, link: str, fetch: Callable[[str], str]) -> None:
        self._script, self._link, self._fetch = script, link, fetch

    @classmethod
    def of(cls, script: str, text: str, fetch: Callable[[str], str]) -> SourceMap | None:
        link = LINK.search(text, max(0, text.rfind("//# sourceMappingURL=")))
        return cls(script, link[1], fetch) if link else None

    def origin(self, line: int, column: int) -> tuple[str, int, str] | None:
        try:
            inline = self._link.startswith("data:")
            address = self._script if inline else urljoin(self._script, self._link)
            text = (
                base64.b64decode(self._link.partition(",")[2]) if inline else self._fetch(address)
            )
            document = json.loads(text)
            source, row = self._nearest(document["mappings"], line, column)
            file = urljoin(address, document.get("sourceRoot", "") + document["sources"][source])
        except ValueError, LookupError, TypeError:
            return None
        lines = "".join(filter(None, (document.get("sourcesContent") or [])[source : source + 1]))
        return file, row + 1, "".join(lines.split("\n")[row : row + 1]).strip()

    @staticmethod
    def _nearest(mappings: str, line: int, column: int) -> tuple[int, int]:
        source = row = 0
        on_the_line: list[tuple[int, int]] = []
        for number, segments in enumerate(mappings.split(";")[: line + 1]):
            at = 0
            for step, *origin in (list(_numbers(each)) for each in segments.split(",") if each):
                at += step
                if origin:
                    source, row = source + origin[0], row + origin[1]
                    if number == line and (at <= column or not on_the_line):
                        on_the_line.append((source, row))
        return on_the_line[-1]
