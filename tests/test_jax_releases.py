"""A store passes between the two releases of JAX that we support."""

import subprocess
import sys
from importlib.metadata import version

import pytest

import analysis
from tests.commands import metrics, sets
from tests.shared_files import JAX11, ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not JAX11.is_dir(), reason="`make test-jax11` prepares it"),
    pytest.mark.skipif(version("jax").startswith("0.11."), reason="this is the same release"),
]

# With a probe of a user's own, whose digest has to agree too.
SWEEP = [ROOT / "examples/own_probe/sweep.yaml", "--scale", "smoke", "--local"]
SMALL = ["model.arch=transformer", "model.depth=1", "eval_every=5", "eval_sequences=16"]


def train(python, out, steps):
    command = [python, "-m", "orchestrator.sweep", *SWEEP, *sets(*SMALL, f"steps={steps}")]
    subprocess.run([*command, "--out", out], cwd=ROOT, check=True)


def losses(out):
    return {key: value for key, value in metrics(out).items() if key[3] == "loss"}


def test_each_release_carries_on_the_others_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=0")  # which both know
    train(sys.executable, tmp_path / "unbroken", 15)
    for python, steps in ((sys.executable, 5), (JAX11 / "bin/python", 10), (sys.executable, 15)):
        train(python, tmp_path / "out", steps)

    stretches = analysis.load(tmp_path / "out").stretches.to_pylist()
    trained = [(row["from_step"], dict(row["versions"])["jax"][:4]) for row in stretches]
    assert trained == [(0, "0.10"), (5, "0.11"), (10, "0.10")]
    assert losses(tmp_path / "out") == pytest.approx(losses(tmp_path / "unbroken"), rel=1e-4)
