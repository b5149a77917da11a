from conftest import WORKLOADS, judged, needs
from workloads.kinds import faults
from workloads.pages import JOBS


def test_a_leak_in_a_page_has_its_holder_and_line():
    needs("chromium")
    target = f"{WORKLOADS / 'pages.py'}:detached_rows"
    result = judged("soak", target, "--browser", "kept", "--max-concurrency", 1)
    assert faults(JOBS["detached_rows"], result) == []
    assert any("Detached" in each["name"] for each in result["leak"]["types"])
    assert result["leak"]["sites"][0]["code"] == "dismissed.push(dialog);"
    roles = {row["role"] for row in result["processes"]}
    assert {"browser", "renderer", "playwright driver"} <= roles
