import venv

import pytest
from conftest import WORKLOADS, judged


def top_site(name, *options, budget="60s"):
    result = judged("soak", f"{WORKLOADS / 'sites.py'}:{name}", "--budget", budget, *options)
    assert result["verdict"] == "leak"
    site = result["leak"]["sites"][0]
    assert site["file"].endswith("sites.py")
    assert site["code"].endswith(f"# {name}")
    assert result["leak"]["explained"] > 0.7
    return site


def test_a_python_leak_has_its_line_and_its_holder():
    chain = top_site("in_a_closure")["chain"]
    assert (chain[0], chain[-1]) == ("sites.callbacks", "bytearray")


def test_a_full_cache_is_not_taken_for_the_leak():
    assert top_site("beside_a_full_cache")["chain"][0] == "sites.history"


def test_a_native_leak_has_its_stack_with_memray():
    site = top_site("in_a_library")
    assert site["method"] == "memray"
    assert any("strdup" in frame for frame in site["native"])


def test_a_native_leak_has_its_line_without_memray():
    venv.create("bare", symlinks=True)
    assert top_site("in_native_code", "--python", "bare/bin/python")["method"] == "net change"


@pytest.mark.parametrize(("name", "opened"), [("of_sockets", "socket:"), ("of_threads", "poller")])
def test_a_handle_leak_names_what_was_opened(name, opened):
    assert opened in top_site(name, "--rate", 100, budget="10s")["opened"]


def test_a_reference_that_is_never_released_is_lost_and_its_type_is_named():
    leak = judged("soak", f"{WORKLOADS / 'kinds.py'}:reference_never_released")["leak"]
    assert (leak["evidence"], leak["holders"]) == ("lost", [])
    assert "Connection" in [each["name"] for each in leak["types"]]


def test_a_task_that_never_ends_is_named_and_not_one_that_does():
    site = top_site("in_a_pending_task")
    assert site["chain"][0] == "pending tasks"
