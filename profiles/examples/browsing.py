"""Browser jobs for the example profiles. The pages are made in place, so no site is loaded."""

ARTICLE = "<h1>Opening hours</h1>" + "<p>Monday to Friday, nine to five.</p>" * 20
FORM = """<form onsubmit="event.preventDefault(); fill()">
  <input name="rows"><button>Build</button>
</form>
<table></table>
<script>
  function fill() {
    const rows = Number(document.forms[0].rows.value);
    document.querySelector("table").innerHTML = "<tr><td>item<td>price".repeat(rows);
  }
</script>"""


async def read_article(page):
    await page.set_content(ARTICLE)
    await page.inner_text("h1")


async def build_report(page):
    await page.set_content(FORM)
    await page.fill("input", "2000")
    await page.click("button")
    await page.wait_for_selector("tr:nth-child(2000)")
    await page.screenshot()
