"""What JavaScript's source says of a container, and source maps."""

import base64
import json

import pytest

from leakcheck.runtimes.v8.scripts import Script, handling
from leakcheck.runtimes.v8.source_maps import SourceMap

ADDS = "const MAX = 5_000, seen = new Map();\nseen.set(key, 1);\n"


@pytest.mark.parametrize(
    ("more", "trimming", "capacity"),
    [
        ("seen.get(key); // seen.clear()\nlog('seen.clear()')", "nothing", None),
        ("seen.delete(key)", "by_key", None),
        ("if (seen.size > MAX) seen.delete(seen.keys().next().value)", "unknown", 5000),
        ("if (seen.size >= 300) return", "unknown", 300),
        ("if (seen.size > 300) warn()", "unknown", None),
        ("for (const [k, v] of seen) if (v.old) seen.delete(k)", "unknown", None),
        ("sweep(seen)", "unknown", None),
        ("seen = new Map()", "unknown", None),
    ],
)
def test_what_can_trim_a_container(more, trimming, capacity):
    found = handling("seen", [Script("app.js", ADDS + more)])
    assert (found.trimming, found.capacity) == (trimming, capacity)
    assert found.bound_by == ("app.js:3" if capacity else "")


def test_a_line_is_given_as_it_was_written():
    source = "\n" * 17 + "  seen.set(key, 1);"
    document = {
        "sources": ["../src/app.ts"],
        "sourcesContent": [source],
        "mappings": "AAAA;AACA,IAgBE",
    }
    link = base64.b64encode(json.dumps(document).encode()).decode()
    text = f"x\nf();seen.set(k,1)\n//# sourceMappingURL=data:application/json;base64,{link}"
    script = Script("/shop/dist/app.js", text, SourceMap.of("/shop/dist/app.js", text, str))
    assert script.origin(1, 4) == ("/shop/src/app.ts", 18, "seen.set(key, 1);")
