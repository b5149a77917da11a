import pytest
from conftest import WORKLOADS, judged, needs
from workloads.kinds import faults
from workloads.pages import JOBS


@pytest.mark.parametrize(
    ("name", "budget"), [("navigates", 120), ("forgotten_close", 200), ("page_keeps", 40)]
)
def test_browser_job(name, budget):
    needs("chromium")
    target = f"{WORKLOADS / 'pages.py'}:{name}"
    result = judged(
        "soak",
        target,
        "--browser",
        "kept",
        "--concurrency",
        2,
        "--max-concurrency",
        2,
        "--budget",
        budget,
        "--max-memory",
        "1GiB",  # which ends a forgotten close() sooner
    )
    assert faults(JOBS[name], result) == []
    assert {"browser", "renderer", "playwright driver"} <= {
        row["role"] for row in result["processes"]
    }
