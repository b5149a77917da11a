"""Browser jobs, and their known answers."""

JOBS = {
    "healthy": {"verdicts": ("stable", "cache")},
    "forgotten_close": {"verdicts": ("leak",), "resource": "processes"},
    "page_keeps": {"verdicts": ("leak",), "bytes_per_job": 100 * 1024},
}


async def healthy(page):
    await page.set_content("<button onclick='this.textContent = 1'>go</button>")
    await page.click("button")


async def forgotten_close(page):
    await healthy(await page.context.browser.new_page())


async def page_keeps(page):
    await page.evaluate("() => { (window.kept ??= []).push(new Array(25600).fill(1)) }")
