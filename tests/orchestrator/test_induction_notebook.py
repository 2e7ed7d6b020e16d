import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.commands import PATIENCE
from tests.shared_files import ROOT


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_notebook_finds_a_circuit_that_icl_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(ROOT / "analysis/induction_circuit.ipynb", as_version=4)
    NotebookClient(notebook, timeout=PATIENCE, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("application/vnd.plotly.v1+json" in each.get("data", {}) for each in outputs) == 2
    printed = "".join(each.get("text", "") for each in outputs)
    icl = {name: float(value) for value, name in re.findall(r"(?m)^(\d\.\d{3})  (.*)$", printed)}
    assert icl["whole"] > 0.9
    assert icl["without the induction heads"] == pytest.approx(0.5, abs=0.06)
    assert icl["without the previous-token heads"] < 0.7
    assert icl["with the values of swapped labels"] < 0.1
    report = (tmp_path / "results/induction-laptop-gaussian/report.html").read_text()
    assert "Which heads the model needs" in report
