import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.manual
NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_the_notebooks_are_found():
    assert len(NOTEBOOKS) >= 13


@each_notebook
def test_no_output_is_stored(path):
    for cell in code_cells(nbformat.read(path, 4)):
        assert (cell.outputs, cell.execution_count) == ([], None)


@each_notebook
def test_runs_and_draws_without_a_warning_of_ours(path, tmp_path, monkeypatch):
    # The kernel is this environment's, whichever others the user has installed.
    monkeypatch.setenv("JUPYTER_PATH", str(Path(sys.prefix, "share", "jupyter")))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    strict = (
        "import warnings, bayeslin\n"
        "warnings.simplefilter('error', bayeslin.BayeslinWarning)\n"
        "warnings.simplefilter('error', RuntimeWarning)"
    )
    notebook.cells.insert(0, nbformat.v4.new_code_cell(strict))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
