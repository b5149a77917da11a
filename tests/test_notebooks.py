from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_shows_a_diagnosis(path):
    notebook = NotebookClient(nbformat.read(path, as_version=4), timeout=120).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    assert any('class="verdict' in data.get("text/html", "") for data in shown)
    assert any(output["output_type"] == "display_data" for output in outputs)  # the progress
