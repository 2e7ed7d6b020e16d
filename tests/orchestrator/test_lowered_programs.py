"""That `matmul_precision` and `--plain-kernels` reach all that a sweep hands to the compiler."""

import collections
import contextlib
import re
import shutil
from pathlib import Path

import jax
import pytest

import analysis
from analysis.report.pages import write_report
from analysis.store.files import Store
from orchestrator import InputError, load_model, run_sweep
from orchestrator.driver import main_loop
from orchestrator.reopen.added_scores import add_probes
from tests.commands import run
from tests.trainers.test_matmul_precision import precisions
from trainers.tasks.few_shot.task import FewShot

SWEEP = """
steps: 2
eval_sequences: 4
batch_size: 4
data: {classes: 40, features: 6, variation: 0.1, context: 4, burst: 2}
model: {arch: rnn, depth: 1, width: 8}
"""
OWN_GRADIENT = """
import flax.linen as nn
import jax

@jax.custom_vjp
def product(x, w):
    return x @ w

def gradient(kept, y):
    x, w = kept
    return y @ w.T, x.reshape(-1, len(w)).T @ y.reshape(-1, y.shape[-1])

product.defvjp(lambda x, w: (x @ w, (x, w)), gradient)

class Mine(nn.Module):
    @nn.compact
    def __call__(self, x):
        first = self.param("first", nn.initializers.normal(), (x.shape[-1], 13))
        second = self.param("second", nn.initializers.normal(), (13, x.shape[-1]))
        return x + product(product(x.cumsum(axis=1), first), second)
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(main_loop._Driver, "_write_report", lambda _: [])
    Path("sweep.yaml").write_text(SWEEP)


@contextlib.contextmanager
def lowered():
    """Afterwards, the text of all that was compiled in the block."""
    modules, folder = [], Path("lowered").absolute()
    jax.config.update("jax_dump_ir_to", str(folder))
    try:
        yield modules
    finally:
        jax.config.update("jax_dump_ir_to", "")
    modules += [file.read_text() for file in folder.glob("*.mlir")]
    shutil.rmtree(folder)


def kernels_of(out):
    return analysis.load(out).stretches["kernels"].to_pylist()


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["default", "highest"])
def test_a_users_model_has_its_precision_everywhere_and_the_task_the_highest(setting, monkeypatch):
    def render(*arguments, usual=FewShot.render):
        items, labels = usual(*arguments)
        return items @ jax.numpy.eye(6), labels

    monkeypatch.setattr(FewShot, "render", render)
    monkeypatch.setattr(main_loop, "check_plan", lambda *_: None)  # its programs are no run's
    Path("mine.py").write_text(OWN_GRADIENT)
    overrides = {"model.arch": "mine:Mine", "matmul_precision": setting, "seeds": 2}

    def check(modules):
        """Only the model has an axis of 13, and only the task a matrix of 6 by 6."""
        lines = "\n".join(modules).splitlines()
        of_model, of_task = (
            precisions("\n".join(line for line in lines if re.search(shape, line)))
            for shape in (r"[<x]13x", r"<6x6xf32>")
        )
        assert of_model.keys() == {setting}
        assert of_task.keys() == {"highest"}
        assert setting == "default" or precisions("\n".join(lines)).keys() == {"highest"}

    with lowered() as modules:
        run_sweep("sweep.yaml", out="out", overrides=overrides, local=True, runs_per_trial=2)
    check(modules)
    with lowered() as modules:
        add_probes(Store.at("out"), ["flip"], None, pytest.fail)
    check(modules)
    model = load_model("out", analysis.load("out").runs["run_id"][0].as_py())
    for use in (model.score, lambda: model(*model.probe())):
        with lowered() as modules, jax.default_matmul_precision("bfloat16"):
            use()
        check(modules)


def test_highest_is_refused_where_no_run_would_read_it():
    overrides = {"precision": "bfloat16", "matmul_precision": "highest"}
    with pytest.raises(InputError, match="matmul_precision: has no effect unless precision is"):
        run_sweep("sweep.yaml", overrides=overrides, local=True, dry_run=True)


@pytest.mark.slow
def test_a_grid_over_both_precisions_trains_each_run_once_and_apart():
    grid = {"precision": ["float32", "bfloat16"], "matmul_precision": ["default", "highest"]}
    results = run_sweep("sweep.yaml", out="out", overrides=grid, local=True, runs_per_trial=4)
    rows = results.runs.to_pylist()
    assert collections.Counter((row["precision"], row["matmul_precision"]) for row in rows) == {
        ("float32", "default"): 1,
        ("float32", "highest"): 1,
        ("bfloat16", "default"): 1,
    }
    assert set(results.stretches["pack_size"].to_pylist()) == {1}
    assert len(list(Path("out/baselines").iterdir())) == 1
    write_report(Store.at("out"))


def has_kernels(modules):
    return any("optimization_barrier" in module for module in modules)


@pytest.mark.slow
def test_a_sweep_may_change_its_kernels_between_commands():
    overrides = {"model.width": 10}  # which nothing has compiled in this process
    with lowered() as plain:
        run_sweep("sweep.yaml", out="out", overrides=overrides, local=True, plain_kernels=True)
    with lowered() as usual:
        run_sweep("sweep.yaml", out="out", overrides=overrides | {"steps": 4}, local=True)
    assert (has_kernels(plain), has_kernels(usual)) == (False, True)
    assert kernels_of("out") == ["plain", "cpu"]


@pytest.mark.slow
def test_an_estimate_times_the_kernels_that_were_asked_for(monkeypatch):
    monkeypatch.setattr("orchestrator.driver.estimate._TIMED_SECONDS", 0.01)
    options = {"overrides": {"model.width": 12}, "local": True, "estimate": True}
    with lowered() as modules:
        run_sweep("sweep.yaml", plain_kernels=True, **options)
    assert any(map(precisions, modules))
    assert not has_kernels(modules)


@pytest.mark.slow
def test_rays_workers_take_the_plain_kernels():
    run("sweep.yaml", "--out", "out", "--plain-kernels", "--max-concurrent", 1, cwd=".")
    assert kernels_of("out") == ["plain"]
