"""A run that an earlier release saved opens whole. These files are never made again."""

import subprocess
from pathlib import Path

import pytest

import leakcheck


def test_format_1():
    subprocess.run(
        ["tar", "-xf", Path(__file__).with_name("stored") / "format-1.tar.xz"], check=True
    )
    run = leakcheck.analyze("run")
    result = run.to_dict()
    assert result["leak"]["bytes_per_job"] == pytest.approx(20_200, rel=0.02)
    assert result["leak"]["sites"][0]["chain"] == ["app.seen", "dict", "bytearray"]
    assert (len(run.samples), len(run.processes)) == (31, 31)
    assert run.jobs["outcome"].value_counts().to_dict() == {"success": 578, "ConnectionError": 12}
    assert len(run.plot().axes[0].lines[0].get_xdata()) > 100  # the trace
