"""`run_sweep`, from a real notebook's kernel and from plain Python."""

import inspect
import json
import subprocess
import sys
import textwrap
from unittest import mock

import nbformat
import numpy as np
import pytest
import typer
from nbclient import NotebookClient
from typer.testing import CliRunner

import orchestrator
from orchestrator import InputError, SweepError, launch, load_model, run_sweep, running, signals
from orchestrator.driver.main_loop import Outcome
from orchestrator.sweep import run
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
    """
    WIDEN = 2
    run_sweep(sweep, scale="smoke", out="narrow", local=True)
    WIDEN = 5
    run_sweep(sweep, scale="smoke", out="wide", local=True)
    for out, width in (("narrow", 8), ("wide", 20)):
        assert load_model(out).params["backbone"]["Dense_1"]["kernel"].shape == (4, width)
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

    trained, refused, local = ("".join(o.text for o in cell.outputs) for cell in notebook.cells[2:])
    assert local.count("1/1 runs done") == 2
    assert "1/1 runs done" in trained
    assert "fork" not in trained
    assert "\x1b" not in trained + local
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


def test_a_class_of_a_script_takes_along_the_local_files_that_it_uses(tmp_path):
    (tmp_path / "helpers.py").write_text(helpers := "def root(x):\n    return x\n")
    (script := tmp_path / "script.py").write_text(
        SCRIPT.replace("math import sqrt as", "helpers import")
    )
    printed = subprocess.check_output([sys.executable, script], env={"PYTHONPATH": str(ROOT)})
    assert json.loads(printed)[1]["helpers.py"] == helpers


def test_what_workers_could_not_import_is_refused_with_what_to_do():
    class Local:
        pass

    with pytest.raises(InputError, match="Define it with a name, at the top level"):
        run_sweep({"model.arch": Local})
    with pytest.raises(InputError, match="give the class Local itself"):
        run_sweep({"model.arch": Local()})


def test_every_option_of_the_command_is_one_of_run_sweep_and_means_the_same(monkeypatch):
    words = "--from s --write-files w --scale desk --data d --set a=1 --confirm 2 --out o "
    words += "--accept-code --dry-run --estimate --list --local --address auto --device gpu "
    words += "--devices-per-run 3 --runs-per-trial 4 --max-concurrent 5 --no-dashboard "
    words += "--plain-kernels --reuse r zipf"
    monkeypatch.setattr(signals, "STOPPING_SIGNALS", ())
    for module in (running, launch):
        monkeypatch.setattr(module, "run_request", called := mock.Mock(return_value=None))
    (app := typer.Typer()).command()(run)
    CliRunner().invoke(app, words.split(), catch_exceptions=False)
    request = running.run_request.call_args.args[0]
    assert all(request)  # so no option was left out above

    options = request._asdict() | {"overrides": {"a": 1}}
    del options["sets"]
    assert list(inspect.signature(run).parameters) == list(request._fields)
    assert inspect.signature(run_sweep).parameters.keys() == options.keys()
    run_sweep(**options)
    assert called.call_args.args[0] == request


def test_a_failed_run_is_raised(monkeypatch):
    monkeypatch.setattr(launch, "_run_apart", lambda *_: Outcome("out", ["run 1f: KeyError: 3"]))
    with pytest.raises(SweepError, match="Failed run 1f: KeyError: 3"):
        run_sweep("zipf")


def test_under_ray_the_callers_jax_is_left_unstarted_by_the_checks():
    program = f"""
import sys, orchestrator
sweep = {str(ROOT / "examples/own_architecture/sweep.yaml")!r}
orchestrator.run_sweep(sweep, overrides={{"model.options.kernel": 3}}, dry_run=True)
assert "jax" not in sys.modules and "ray" not in sys.modules
"""
    assert b"2, of which 2" in subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)


def test_completion_shows_the_public_names():
    assert {"load_model", "run_sweep"} <= set(dir(orchestrator))
