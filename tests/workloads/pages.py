"""Browser jobs, and their known answers."""

import functools
import http.server
import threading

kept = []
JOBS = {
    "python_keeps": {"verdicts": ("leak",), "bytes_per_job": 30_000},
    "navigates": {"verdicts": ("stable", "cache")},
    "healthy": {"verdicts": ("stable", "cache")},
    "forgotten_close": {"verdicts": ("leak",), "resource": "processes"},
    "detached_rows": {"verdicts": ("leak",), "evidence": "held"},
    "page_keeps": {"verdicts": ("leak",), "bytes_per_job": 100 * 1024},
}


async def healthy(page):
    await page.set_content("<button onclick='this.textContent = 1'>go</button>")
    await page.click("button")


async def forgotten_close(page):
    await healthy(await page.context.browser.new_page())


async def page_keeps(page):
    await page.evaluate("() => { (window.kept ??= []).push(new Array(25600).fill(1)) }")


async def python_keeps(page):
    kept.append(bytearray(30_000))
    await page.evaluate("1")


DIALOGS = b"""<h1>Opening hours</h1>
<a href="#open">open</a>
<script>
const dismissed = [];
let dialog;
onhashchange = () => {
  if (location.hash === "#open") {
    dialog = document.body.appendChild(document.createElement("ul"));
    dialog.innerHTML = "<li>Monday</li>".repeat(500);
  } else if (dialog) {
    dialog.remove();
    dismissed.push(dialog);
  }
};
</script>"""


async def detached_rows(page):
    if page.url == "about:blank":
        await page.goto(site())
    await page.evaluate(OPEN_AND_CLOSE)


OPEN_AND_CLOSE = """async () => {
  for (const hash of ["#open", "#"]) {
    location.replace(hash);
    await new Promise((done) => addEventListener("hashchange", done, { once: true }));
  }
}"""


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(DIALOGS)

    def log_message(self, *_):
        pass


@functools.cache
def site():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


async def navigates(page):
    await page.goto(site())
