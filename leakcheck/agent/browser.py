"""Gives each job a Chromium page, and reads the pages' heaps. Needs Playwright in the target."""

import asyncio
import contextlib
import inspect
import os
import shutil
from collections.abc import Callable
from typing import Any

from .failures import describe
from .traces import Traces, capture_async
from .workload import BadTarget

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


class Browser:
    def __init__(
        self, job: Callable[..., Any], fresh: bool, program: str | None, traces: str | None
    ) -> None:
        if not inspect.iscoroutinefunction(job):
            raise BadTarget("A browser job is `async def job(page)`, on Playwright's async API.")
        self._job, self._fresh = job, fresh
        self._program = program or next(filter(None, map(shutil.which, PROGRAMS)), None)
        self._traces = Traces(traces) if traces else None
        self._idle: list[Any] = []
        self._sessions: dict[Any, Any] = {}

    async def open(self, workers: int) -> None:
        try:
            from playwright.async_api import Error, async_playwright
        except ModuleNotFoundError:
            raise BadTarget(
                "Browser jobs need Playwright in the target's environment:"
                " install leakcheck with its `browser` extra, or `pip install playwright`."
            ) from None
        self._error = Error
        self._playwright = await async_playwright().start()
        # With this variable set, Chromium's processes cannot show their type in their titles.
        environment: Any = {k: v for k, v in os.environ.items() if k != "GLIBC_TUNABLES"}
        launch = self._playwright.chromium.launch
        self._browser = await launch(executable_path=self._program, env=environment)
        # Opened before the baseline, so that idle workers are not taken for growth.
        self._idle = [] if self._fresh else [await self._browser.new_page() for _ in range(workers)]

    async def job(self) -> None:
        page = self._idle.pop() if self._idle else await self._browser.new_page()
        try:
            await self._job(page)
        except Exception as error:
            if self._traces and self._traces.wants_one():
                text = describe(error)["words"].encode(errors="replace")
                self._traces.save({"txt": text, **await capture_async(page)})
            raise
        finally:
            if self._fresh or page.is_closed():
                await page.context.close()
            else:
                self._idle.append(page)

    async def _on_each_page(self, method: str) -> list[Any]:
        pages = [page for context in self._browser.contexts for page in context.pages]
        self._sessions = {page: self._sessions.get(page) for page in pages}
        answers = []

        async def send(page: Any) -> None:
            with contextlib.suppress(self._error):  # it closed meanwhile
                session = self._sessions[page] or await page.context.new_cdp_session(page)
                self._sessions[page] = session
                answers.append(await session.send(method))

        await asyncio.gather(*map(send, pages))
        return answers

    async def collect(self) -> None:
        await self._on_each_page("HeapProfiler.collectGarbage")

    async def read(self) -> dict[str, int]:
        heaps = await self._on_each_page("Runtime.getHeapUsage")
        # JavaScript objects, DOM nodes, and the contents of array buffers.
        parts = ("usedSize", "embedderHeapUsedSize", "backingStorageSize")
        return {
            "page_heap": int(sum(heap.get(part, 0) for heap in heaps for part in parts)),
            "pages": len(self._sessions),
            "contexts": len(self._browser.contexts),
        }

    async def close(self) -> None:
        await self._browser.close()
        await self._playwright.stop()
