"""A user's module trains as it is written: with complex weights, in NNX, with streams and state."""

import contextlib
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import orchestrator
from search_spaces.settings.run import RunSettings
from tests.laws import own_models
from tests.laws.experiments import STEPS, Experiment
from tests.laws.lab import Lab
from tests.laws.of_interventions import OPTIMIZERS, Route, Trained, assert_same_weights, routes
from trainers import kernels
from trainers.checks.architecture import check_architecture
from trainers.optimizer import Hyperparameters, make_optimizer

ROUNDING = 2e-4
# By architecture: what holds `calls` and `drawn`.
NOTES = {"Stateful": "backbone.", "StatefulLayer": "layer0.", "StatefulInNNX": "backbone."}


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    shutil.copy(Path(own_models.__file__), lab.folder / "mine.py")
    return lab


def on_the_accelerator(monkeypatch):
    monkeypatch.setattr(kernels, "choose", lambda _: kernels.ACCELERATOR)


def model_of(run, **named):
    with run.lab.process():
        return orchestrator.load_model(run.out, {"seed": 0} | named)


def a_few(examples, *strategies):
    return lambda law: seed(0)(settings(max_examples=examples)(given(*strategies)(law)))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_an_optimizer_moves_a_complex_weight_as_two_real_ones(optimizer):
    method = make_optimizer(Hyperparameters.of(RunSettings.from_dotted(optimizer)))

    @jax.jit
    def moves(weight, gradients):
        def update(state, gradient):
            return method.update(gradient, state, weight)[::-1]

        return jax.lax.scan(update, method.init(weight), gradients)[1]

    @a_few(10, st.integers(0, 2**31))
    def law(number):
        real = np.float32(np.random.RandomState(number).normal(size=(4, 2, 3)))
        joined = real[:, 0] + 1j * real[:, 1]
        both, apart = moves(joined[0], joined[1:]), moves(real[0], real[1:])
        np.testing.assert_allclose(jnp.stack([both.real, both.imag], 1), apart, 1e-4, 1e-12)

    law()


CHANGES = [{"reset": "backbone.*", "from": 2}, {"freeze": "backbone.*", "from": 3, "until": 4}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "accelerator", "packed"),
    [
        (OPTIMIZERS[0] | {"interventions": CHANGES}, True, True),
        (OPTIMIZERS[1] | {"interventions": CHANGES}, False, False),
    ],
)
def test_a_complex_weight_trains_as_two_real_ones(lab, monkeypatch, more, accelerator, packed):
    more = more | {"model.arch": "mine:Rotating"}
    split = Trained(lab, more | {"model.options.split": True})
    if accelerator:
        on_the_accelerator(monkeypatch)
    whole = Trained(lab, more, Route(4, True, 5, packed))
    weights = whole.weights(STEPS)
    assert np.abs((weights["backbone.nu"] - whole.weights(0)["backbone.nu"]).imag).max() > 1e-3
    weights["backbone.nu"] = np.stack([weights["backbone.nu"].real, weights["backbone.nu"].imag])
    assert_same_weights(lab, weights, split.weights(STEPS), ROUNDING)
    counts = [run.reading.runs[run.run_id]["n_params"] for run in (whole, split)]
    assert counts == [sum(each.size for each in weights.values())] * 2
    model = model_of(whole)
    assert f"{counts[0]:,} parameters" in repr(model)
    assert model.activations(*model.probe())["layer0.state"].imag.any()


@pytest.mark.slow
def test_the_command_warns_once_of_a_batch_norm(lab, monkeypatch, capsys):
    monkeypatch.setattr("trainers.checks.architecture.check_architecture", check_architecture)
    sweep = lab.experiment.settings | {"model.arch": "mine:Normed", "grid": {"model.width": [4, 8]}}
    del sweep["model.width"]
    with contextlib.chdir(lab.folder):
        orchestrator.run_sweep(sweep, dry_run=True, local=True)
    printed = " ".join("".join(capsys.readouterr()).split())
    assert printed.count("Warning Normed: in training, its batch norm averages") == 1


@pytest.mark.slow
def test_a_module_trains_in_nnx_as_in_linen(lab):
    clamp = {"clamp": "layer0.update", "to": 0.5, "from": 2, "until": 3}
    more = {"interventions": [clamp, {"freeze": "backbone.norm.*", "from": 4, "until": 5}]}
    linen = Trained(lab, more | {"model.arch": "mine:Normed"})
    more |= {"model.arch": "mine:NormedInNNX", "model.options.momentum": 0.5}
    in_nnx = Trained(lab, more)
    assert_same_weights(lab, in_nnx.weights(STEPS), linen.weights(STEPS), ROUNDING)
    means = [linen.weights(step)["backbone.norm.mean"].tobytes() for step in (3, 4, 5, 6)]
    assert means[0] != means[1] == means[2] != means[3]
    assert model_of(in_nnx).score() == pytest.approx(model_of(linen).score(), ROUNDING)


@pytest.mark.slow
@pytest.mark.parametrize("arch", NOTES)
def test_streams_and_state_depend_on_seed_and_step_alone(lab, arch):
    """Not on stops, kills, stages, packs, rates or scoring."""
    own = {"model.arch": f"mine:{arch}", "model.depth": 2, "model.heads": 2}
    calls, drawn = (NOTES[arch] + name for name in ("calls", "drawn"))
    straight = Trained(lab, own)
    weights = [straight.weights(step) for step in range(STEPS + 1)]
    counted = calls if arch == "StatefulInNNX" else f"{calls}.counts"  # a constant has that name
    assert [each[counted] for each in weights] == list(range(STEPS + 1))
    draws = np.concatenate([each[drawn] for each in weights[1:]])
    assert len(set(draws)) == len(draws)

    faster = Trained(lab, own | {"optimizer.max_lr": 0.1, "eval_every": 1})
    np.testing.assert_array_equal(faster.weights(STEPS)[drawn], weights[-1][drawn])
    model = model_of(straight)
    stored = straight.reading.at(straight.run_id, STEPS, "iwl")
    assert model.score("iwl") == model.score("iwl") == pytest.approx(stored, 1e-6)

    @a_few(2, routes(deep=False))
    def law(route):
        assert_same_weights(lab, Trained(lab, own, route).weights(STEPS), weights[-1])

    law()
    packed = Trained(lab, own, Route(4, True, 6, packed=True))
    assert_same_weights(lab, *({"": w[drawn]} for w in (packed.weights(STEPS), weights[-1])))
    assert not set(model_of(packed, seed=1).weights[drawn]) & set(draws)


@pytest.mark.slow
@pytest.mark.parametrize("arch", NOTES)
def test_state_is_reset_and_frozen_under_a_clamp_in_bfloat16_on_the_accelerator(
    lab, monkeypatch, arch
):
    on_the_accelerator(monkeypatch)
    prefix = NOTES[arch]
    changes = [{"reset": f"{prefix}*", "from": 2}, {"freeze": f"{prefix}calls*", "from": 5}]
    changes.append({"clamp": "layer0.output", "to": 0.5, "from": 3})
    own = {"model.arch": f"mine:{arch}", "model.depth": 2, "model.heads": 2}
    run = Trained(lab, own | {"interventions": changes, "precision": "bfloat16"})
    counted = f"{prefix}calls" + ".counts" * (arch != "StatefulInNNX")
    assert [run.weights(step)[counted] for step in range(STEPS + 1)] == [0, 1, 2, 1, 2, 3, 3]
    assert run.reading.runs[run.run_id]["status"] == "finished"
