"""`run_sweep`, from a real notebook's kernel and from plain Python."""

import json
import subprocess
import sys
import textwrap

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import orchestrator
from orchestrator import InputError, load_model, run_sweep
from tests.commands import PATIENCE
from tests.shared_files import ROOT

CELLS = [
    """
    import flax.linen as nn
    import numpy as np
    from jax.nn import relu
    from orchestrator import InputError, load_model, run_sweep

    WIDEN, x = 3, np.zeros(2)  # no use of `x` below is of this one

    def mix(x):
        return x.cumsum(axis=1)
    """,
    """
    class Mixer(nn.Module):
        width: int

        @nn.compact
        def __call__(self, x):
            return x + nn.Dense(self.width)(relu(nn.Dense(WIDEN * self.width)(mix(x))))
    """,
    """
    sweep = {"steps": 2, "data": {"classes": 40}, "model": {"arch": Mixer, "width": 4}}
    results = run_sweep(sweep, scale="smoke", max_concurrent=1)
    assert results.runs["status"].to_pylist() == ["finished"]
    """,
    """
    TABLE = np.eye(4)

    class Bound(nn.Module):
        def __call__(self, x):
            return x @ TABLE

    try:
        run_sweep("burstiness", overrides={"model.arch": "__main__:Bound"})
    except InputError as error:
        print(error)
    """,
]
SCRIPT = """
import json
from math import sqrt as root
from search_spaces.user_code.inline import InlineCode

SCALE, x, unused = 3, object(), 1

class Base:
    def shift(self, x):
        return x + 1

class Net(Base):
    def __call__(self, x):
        return self.shift(SCALE * root(x))

code = InlineCode()
print(json.dumps([code.name(Net), code.code.local]))
"""


@pytest.mark.slow
def test_a_class_of_a_notebook_trains_and_loads_without_the_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    cells = [nbformat.v4.new_code_cell(textwrap.dedent(cell)) for cell in CELLS]
    notebook = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(notebook, timeout=PATIENCE, resources={"metadata": {"path": tmp_path}}).execute()

    trained, refused = ("".join(part.text for part in cell.outputs) for cell in notebook.cells[2:])
    assert "1/1 runs done" in trained
    assert "fork" not in trained
    assert "\x1b" not in trained
    assert "Bound: it uses `TABLE`, of the type ndarray" in refused
    assert "%%writefile" in refused

    out = tmp_path / "results/sweep-smoke-gaussian"
    assert list(json.loads((out / "manifest.json").read_text())["sources"]) == ["inline_mixer.py"]
    model = load_model(out)
    assert model.params["backbone"]["Dense_1"]["kernel"].shape == (4, 12)
    assert model(*model.probe()).shape == (64, 32)


def test_a_dry_run_of_a_dict_prints_the_plan_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    np.save("mine.npy", np.random.default_rng(0).normal(size=(70, 2, 20)))
    sweep = {"name": "rates", "data": {"source": "mine.npy"}, "model.arch": "rnn"}
    sweep["grid"] = {"seed": range(2), "optimizer.max_lr": np.logspace(-5, -3, 3)}

    assert run_sweep(sweep, dry_run=True) is None

    assert "6, of which 6 to train" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["mine.npy"]
    with pytest.raises(InputError, match=r"^the sweep: model\.dept: unknown key"):
        run_sweep({"model": {"dept": 2}}, dry_run=True)


def test_a_class_of_a_script_becomes_a_module_of_what_it_uses(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    printed = subprocess.check_output([sys.executable, script], env={"PYTHONPATH": str(ROOT)})
    name, files = json.loads(printed)

    exec(files["inline_net.py"], defined := {"__name__": "inline_net"})

    assert (name, defined["Net"]()(4)) == ("inline_net:Net", 7)
    assert {"unused", "x", "json"}.isdisjoint(defined)


def test_what_workers_could_not_import_is_refused_with_what_to_do():
    class Local:
        pass

    with pytest.raises(InputError, match="Define it with a name, at the top level"):
        run_sweep({"model.arch": Local})
    with pytest.raises(InputError, match="give the class Local itself"):
        run_sweep({"model.arch": Local()})


def test_completion_shows_the_public_names():
    assert {"load_model", "run_sweep"} <= set(dir(orchestrator))
