"""Gives each job a Chromium page. Needs Playwright in the target."""

import inspect
import os
import shutil
from collections.abc import Callable
from typing import Any

from .failures import describe
from .pages import Pages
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

    async def open(self, workers: int) -> None:
        try:
            from playwright.async_api import Error, async_playwright
        except ModuleNotFoundError:
            raise BadTarget(
                "Browser jobs need Playwright in the target's environment:"
                " install leakcheck with its `browser` extra, or `pip install playwright`."
            ) from None
        self._playwright = await async_playwright().start()
        # With this variable set, Chromium's processes cannot show their type in their titles.
        environment: Any = {k: v for k, v in os.environ.items() if k != "GLIBC_TUNABLES"}
        launch = self._playwright.chromium.launch
        self._browser = await launch(executable_path=self._program, env=environment)
        self.pages = Pages(self._browser, Error)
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

    async def close(self) -> None:
        await self._browser.close()
        await self._playwright.stop()
