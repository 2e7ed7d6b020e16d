"""A module as its author wrote it, on a worker that has only what travelled."""

import numpy as np
import pytest

import orchestrator
from tests.commands import ONE_WORKER, metrics, run, runs

MODULE = """
import json
from pathlib import Path

import jax.numpy as jnp
from flax import nnx

class Net(nnx.Module):
    def __init__(self, width: int, *, rngs: nnx.Rngs):
        hidden = json.loads((Path(__file__).parent / "sizes.json").read_text())["hidden"]
        self.up, self.norm = nnx.Linear(width, hidden, rngs=rngs), nnx.BatchNorm(hidden, rngs=rngs)
        self.dropout = nnx.Dropout(jnp.linspace(0, 0.2, 3).tolist()[1], rngs=rngs)
        self.down = nnx.Linear(hidden, width, rngs=rngs)

    def __call__(self, x):
        return x + self.down(self.dropout(self.norm(self.up(x.cumsum(axis=1)))))
"""
SWEEP = """
steps: 6
eval_every: 3
eval_sequences: 16
task.name: regression
model: {arch: "mine:Net", width: 8}
"""


@pytest.mark.slow
def test_an_nnx_module_with_a_batch_norm_and_a_file_beside_it(tmp_path):
    folder, out = tmp_path / "my project", tmp_path / "out"
    folder.mkdir()
    files = {"mine.py": MODULE, "sizes.json": '{"hidden": 5}', "sweep.yaml": SWEEP}
    for name, text in files.items():
        (folder / name).write_text(text)

    printed = run(folder / "sweep.yaml", "--out", out, "--no-dashboard", *ONE_WORKER, cwd=tmp_path)

    assert "batch norm averages" in " ".join(printed.split())
    [row] = runs(out)
    assert (row["status"], row["last_step"]) == ("finished", 6)
    (folder / "sizes.json").unlink()
    model = orchestrator.load_model(out)
    assert np.count_nonzero(model.weights["backbone.norm.mean"]) == 5
    stored = metrics(out)[row["run_id"], 6, "iwl", "loss"]
    assert model.score("iwl")["loss"] == pytest.approx(stored, 1e-5)
