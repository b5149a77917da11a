"""Run each example notebook, whose cells assert their own results, and time it."""

import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

if __name__ == "__main__":
    for path in sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb")):
        with tempfile.TemporaryDirectory() as folder:
            began, place = time.monotonic(), {"metadata": {"path": folder}}
            NotebookClient(nbformat.read(path, as_version=4), resources=place).execute()
        print(f"{path.name}: {time.monotonic() - began:.0f} s")
