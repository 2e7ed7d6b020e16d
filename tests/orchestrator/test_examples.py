"""The examples, copied out of the checkout, and what a researcher does with their results."""

import math
import runpy
import shutil
import subprocess
import sys

import flax.linen as nn
import jax
import numpy as np
import pyarrow.parquet as pq
import pytest

import analysis
import orchestrator
from tests.commands import metrics, run, runs, sets
from tests.shared_files import ROOT


def test_the_examples_convolution_is_flaxs_causal_one():
    kind = runpy.run_path(str(ROOT / "examples/own_architecture/my_models.py"))["GatedConvolution"]
    x = np.random.default_rng(0).normal(size=(2, 5, 4)).astype(np.float32)

    @jax.jit
    def both(x):
        options = {"capture_intermediates": True, "mutable": True}
        _, found = kind(depth=1, kernel=3).init_with_output(jax.random.key(0), x, **options)
        seen, dense = found["intermediates"], found["params"]["Dense_0"]
        weights = {"params": dense | {"kernel": dense["kernel"].reshape(3, 4, 8)}}
        flaxs = nn.Conv(8, 3, padding="CAUSAL").apply(weights, *seen["LayerNorm_0"]["__call__"])
        return *seen["Dense_0"]["__call__"], flaxs

    np.testing.assert_allclose(*both(x), atol=1e-5)


@pytest.mark.slow
def test_the_chains_as_text_start_as_gpt2_does(tmp_path):
    folder = shutil.copytree(ROOT / "examples/markov_curve", tmp_path / "my project")
    untrained = {"steps": 1, "optimizer.max_lr": 1e-9, "eval_sequences": 8}
    untrained["task.options.vocabulary"] = 676
    out = tmp_path / "out"
    orchestrator.run_sweep(
        folder / "sweep.yaml", scale="smoke", out=out, overrides=untrained, local=True
    )

    model = orchestrator.load_model(out)
    spreads = {name: np.std(each) for name, each in model.weights.items() if each.ndim == 2}
    assert len(spreads) == 2 * 6 + 1  # and so no output layer of its own
    for name, spread in spreads.items():
        is_residual = name.endswith((".out.kernel", ".mlp_down.kernel"))
        assert spread == pytest.approx(0.01 if is_residual else 0.02, rel=0.15), name
    assert model.score()["loss"] == pytest.approx(math.log(676), abs=0.3)


@pytest.mark.slow
def test_an_architecture_beside_its_sweep_file(tmp_path):
    folder = shutil.copytree(ROOT / "examples/own_architecture", tmp_path / "my project")
    out, model = tmp_path / "out", folder / "my_models.py"
    command = [folder / "sweep.yaml", "--scale", "smoke", "--out", out, "--local"]
    command += ["--runs-per-trial", 2, *sets("seeds=2", "model.depth=1", "keep_checkpoints=5")]
    command += sets("model.arch=my_models:GatedConvolution", "model.options.kernel=9")
    source = model.read_text()

    model.write_text(source.replace("(self.kernel - 1, 0)", "(0, self.kernel - 1)"))
    assert "leaks from the future" in run(*command, cwd=tmp_path, expect=2)
    assert not out.exists()
    model.write_text(source)
    run(*command, cwd=tmp_path)

    table = runs(out)
    assert [(row["status"], row["model.options.kernel"]) for row in table] == [("finished", 9)] * 2
    assert "my_models:GatedConvolution" in (out / "report.html").read_text()
    before = metrics(out)
    evaluate = [out, "--probe", "flip"]
    assert " 6 new" in run(*evaluate, module="orchestrator.evaluate", cwd=tmp_path)
    assert {key[1:3] for key in metrics(out).keys() - before} == {
        (5, "flip"),
        (20, "flip"),
        (30, "flip"),
    }
    assert "Swapped labels" in (out / "report.html").read_text()

    model.write_text(source.replace("silu", "relu"))
    assert "my_models.py has changed" in run(*command, cwd=tmp_path, expect=2)
    assert "nothing new" in run(*evaluate, module="orchestrator.evaluate", cwd=tmp_path)


@pytest.mark.slow
def test_own_data_from_python_and_its_model_in_a_notebook(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "examples/own_data", tmp_path / "my data")
    subprocess.run([sys.executable, folder / "make_data.py"], check=True)
    monkeypatch.chdir(tmp_path)
    overrides = {"probes": ["heads"], "model.width": 8, "data.novel_labels": 3}
    overrides |= {"model.positions": "rotary", "optimizer.clip_norm": 1.0}

    results = orchestrator.run_sweep(
        folder / "sweep.yaml", scale="smoke", overrides=overrides, max_concurrent=1
    )

    out = tmp_path / "results/own_embeddings-smoke-embeddings"
    row = results.runs.to_pylist()[1]
    assert (row["status"], row["data.classes"], row["optimizer.clip_norm"]) == ("finished", 950, 1)
    assert pq.read_table(out / "heads").num_rows == 2 * 3 * 2 * 2
    assert min(results.baselines["value"].to_pylist()) > 0.95
    assert analysis.run_summary(results).num_rows == 2
    for shown in ("nearest neighbour", "Induction score", "ICL with novel labels"):
        assert shown in (out / "report.html").read_text()

    model = orchestrator.load_model(out, row["run_id"])
    items, labels = model.probe("icl_holdout")
    assert (model.step, items.shape) == (30, (60, 13, 24))
    logits = np.asarray(model(items, labels))
    stored = metrics(out)[row["run_id"], 30, "icl_holdout", "choice_accuracy"]
    assert (logits[:, :3].argmax(axis=1) == labels[:, -1]).mean() == pytest.approx(stored)
    assert model.attention(items[:1], labels[:1]).shape == (2, 1, 2, 25, 25)
    with pytest.raises(orchestrator.InputError, match=r"only: \[20, 30\]"):
        orchestrator.load_model(out, row["run_id"], step=7)
    with pytest.raises(orchestrator.InputError, match=r"model\.width: stored 8, now 32"):
        orchestrator.run_sweep(folder / "sweep.yaml", scale="smoke")


@pytest.mark.slow
def test_a_task_beside_its_sweep_file(tmp_path):
    folder = shutil.copytree(ROOT / "examples/own_task", tmp_path / "my project")
    command = [folder / "sweep.yaml", "--scale", "smoke", "--max-concurrent", 1]
    command += sets("task.options.p_fixed=1", "model.depth=1")
    out, task = tmp_path / "results/recall-smoke-Recall", folder / "my_tasks.py"
    source = task.read_text()
    assert source.count("\n") < 80

    run(*command, cwd=tmp_path)
    assert [(row["status"], row["task.options.pairs"]) for row in runs(out)] == [("finished", 4)]
    assert "Fixed dictionary, keys not shown" in (out / "report.html").read_text()

    task.write_text(source.replace("[context, asked]", "[context, values[asked]]"))
    assert "my_tasks.py has changed" in run(*command, cwd=tmp_path, expect=2)
    assert "leaks the target" in run(*command, "--accept-code", cwd=tmp_path, expect=2)
