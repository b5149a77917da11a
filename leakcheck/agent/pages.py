"""The heaps of a browser's open pages, through Chromium's DevTools protocol."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

MOST_SNAPSHOTS = 4  # of the oldest pages
LONGEST_UNNAMED = 10_000  # a longer script with no address is Playwright's own


class Pages:
    def __init__(self, browser: Any, error: type[Exception]) -> None:
        self._browser, self._error = browser, error
        self._sessions: dict[Any, Any] = {}

    async def _on_each(
        self, act: Callable[[Any], Awaitable[Any]], most: int | None = None
    ) -> list[Any]:
        pages = [page for context in self._browser.contexts for page in context.pages]
        self._sessions = {page: self._sessions.get(page) for page in pages}
        answers = []

        async def on(page: Any) -> None:
            with contextlib.suppress(self._error):  # it closed meanwhile
                session = self._sessions[page] or await page.context.new_cdp_session(page)
                self._sessions[page] = session
                answers.append(await act(session))

        await asyncio.gather(*map(on, pages[:most]))
        return answers

    async def post(self, method: str, params: dict[str, Any] | None = None) -> list[Any]:
        return await self._on_each(lambda session: session.send(method, params))

    async def read(self) -> dict[str, int]:
        heaps = await self.post("Runtime.getHeapUsage")
        # JavaScript objects, DOM nodes, and the contents of array buffers.
        parts = ("usedSize", "embedderHeapUsedSize", "backingStorageSize")
        return {
            "page_heap": int(sum(heap.get(part, 0) for heap in heaps for part in parts)),
            "pages": len(self._sessions),
            "contexts": len(self._browser.contexts),
        }

    @staticmethod
    async def _listening(session: Any, event: str, take: Callable[[Any], Any], method: str) -> None:
        def listener(message: Any) -> None:
            take(message)

        session.on(event, listener)
        try:
            await session.send(method)
        finally:
            session.remove_listener(event, listener)

    async def snapshot(self, folder: str) -> list[str]:
        async def write(session: Any) -> str:
            with open(f"{folder}/page-{id(session):x}.heapsnapshot", "w", errors="replace") as file:
                event, method = "HeapProfiler.addHeapSnapshotChunk", "HeapProfiler.takeHeapSnapshot"
                await self._listening(
                    session, event, lambda part: file.write(part["chunk"]), method
                )
            return file.name

        return await self._on_each(write, MOST_SNAPSHOTS)

    async def scripts(self) -> list[tuple[str, str]]:
        """Each one's address and text."""

        async def read(session: Any) -> list[tuple[str, str]]:
            parsed: list[Any] = []
            await self._listening(
                session, "Debugger.scriptParsed", parsed.append, "Debugger.enable"
            )
            wanted = {
                each["hash"]: each
                for each in parsed
                if each["url"] or each["length"] < LONGEST_UNNAMED
            }
            found = []
            for each in wanted.values():
                answer = await session.send(
                    "Debugger.getScriptSource", {"scriptId": each["scriptId"]}
                )
                # One inside a page begins part of the way down it.
                found.append((each["url"], "\n" * each["startLine"] + answer["scriptSource"]))
            await session.send("Debugger.disable")
            return found

        return [script for page in await self._on_each(read, 1) for script in page]

    async def fetch(self, address: str) -> list[str]:
        """A source map, from a site that a page has open, and from no other."""
        for page in self._sessions:
            if urlsplit(page.url)[:2] == urlsplit(address)[:2]:
                with contextlib.suppress(self._error):
                    return [await (await page.request.get(address, max_redirects=0)).text()]
        return []
