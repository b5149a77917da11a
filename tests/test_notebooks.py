from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "notebooks/leak-or-saturation.ipynb"


def test_a_notebook_shows_its_progress_and_a_leaks_cell_and_line():
    """Its first cell. `benchmarks/notebooks.py` runs all of every notebook."""
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"][:1]
    outputs = NotebookClient(notebook, timeout=120).execute().cells[0].outputs
    page = outputs[-1]["data"]["text/html"]
    assert all(
        part in page for part in ("__main__.audit_log", "In[1], line 9", "audit_log.append(")
    )
    assert any(output["output_type"] == "display_data" for output in outputs)
