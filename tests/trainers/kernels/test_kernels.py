"""Each set of kernels against the plain model, and where each is chosen."""

import dataclasses
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from jax.sharding import Mesh

from search_spaces.settings.run import ARCHITECTURES, RunSettings
from tests.shared_files import ROOT
from tests.trainers.short_runs import EACH_ARCHITECTURE, ON_IMAGES, SMALL, few_shot
from trainers import kernels, numerics
from trainers.optimizer import Hyperparameters
from trainers.step import Program, initial_state, loss_and_gradients, state_shapes
from trainers.tasks.few_shot.sequences import Sequences
from trainers.transfer import BATCH_AXIS

FASTER = sorted(kernels.SUBSTITUTES.keys() - {kernels.PLAIN})
IMAGES = ON_IMAGES | {"data.features": None, "data.image_size": 19, "model.arch": "rnn"}
# With dropout, since both routes have to drop the same units.
MODELS = {arch: {"model.arch": arch, "model.dropout": 0.2} for arch in ARCHITECTURES}
MODELS["outputs at every position"] = {
    "data.label_tokens": 2,
    "model.depth": 1,
    "model.positions": "rotary",
    "model.attention_only": True,
}


def programs(settings, name):
    run = RunSettings.from_dotted(SMALL | settings)
    task = few_shot(run)
    if run.data.features is None:
        task = dataclasses.replace(task, item_shape=(run.data.image_size,) * 2 + (1,))
    plain = Program.of(run, task)
    return run, plain, dataclasses.replace(plain, kernels=name)


def assert_same_values_and_gradients(settings, name, tolerance):
    run, plain, faster = programs(settings, name)
    random, shapes = np.random.RandomState(0), state_shapes(plain, run)
    state = jax.tree.map(lambda s: random.uniform(0.5, 1, s.shape).astype(s.dtype), shapes)
    params = jax.tree.map(lambda s: np.float32(random.normal(0, 0.4, s.shape)), shapes.params)
    items = np.float32(random.uniform(size=(4, 5, *plain.task.item_shape)))
    labels = random.randint(6, size=(4, 5))

    def step(program):
        def compute(state, items):
            batch = (items, labels), Sequences(labels, labels, labels)
            found = loss_and_gradients(program, state, (), batch, jax.random.key(0))
            return {"loss": found[0]["loss"], "gradients": found[1], "statistics": found[2]}

        traced = numerics.jit(compute)(state._replace(params=params), items)
        return flatten_dict(traced, sep="/")

    ours, theirs = step(faster), step(plain)
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        bound = tolerance * np.abs(expected).max() + 1e-6
        np.testing.assert_allclose(ours[key], expected, rtol=0, atol=bound, err_msg=key)


@pytest.mark.parametrize("name", FASTER)
@pytest.mark.parametrize("model", [*EACH_ARCHITECTURE, "outputs at every position"])
def test_a_backbone_has_the_plain_values_and_gradients(model, name):
    assert_same_values_and_gradients(MODELS[model], name, 2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", FASTER)
def test_the_resnet_has_the_plain_values_gradients_and_statistics(name):
    assert_same_values_and_gradients(IMAGES, name, 5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", FASTER)
def test_a_seed_gives_the_plain_initial_weights(name):
    run, *both = programs(IMAGES | {"model.arch": "transformer"}, name)
    initial = jax.jit(initial_state, static_argnums=0)
    jax.tree.map(
        np.testing.assert_array_equal, *(initial(each, Hyperparameters.of(run)) for each in both)
    )


@pytest.mark.parametrize(
    ("backend", "has_mesh", "chosen"),
    [
        ("cpu", False, kernels.CPU),
        ("cpu", True, kernels.PLAIN),
        ("gpu", False, kernels.ACCELERATOR),
        ("tpu", True, kernels.ACCELERATOR),
    ],
)
def test_each_device_gets_its_kernels(backend, has_mesh, chosen, monkeypatch):
    mesh = Mesh(np.array(jax.devices()), (BATCH_AXIS,)) if has_mesh else None
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert kernels.choose(mesh) == chosen


@pytest.mark.parametrize("settings", [*({"model.arch": a} for a in ARCHITECTURES), IMAGES], ids=str)
def test_a_cpus_kernels_reach_every_model(settings):
    run, plain, faster = programs(settings | {"model.depth": 1}, kernels.CPU)
    traced = str(jax.make_jaxpr(faster.apply)(state_shapes(plain, run), *plain.task.blank_inputs()))
    assert "custom_vjp" in traced
    assert "conv_general_dilated" not in traced


def test_the_kernels_were_written_for_the_models_as_they_stand():
    replaced = [*kernels.cpu.SUBSTITUTES, *kernels.accelerator.SUBSTITUTES]
    digests = {plain.__module__: kernels.source_digest(plain) for plain in replaced}
    assert digests == kernels.WRITTEN_FOR


def test_an_edited_model_loses_the_kernel_that_would_hide_the_edit(tmp_path):
    shutil.copytree(ROOT / "trainers", tmp_path / "trainers")
    model = tmp_path / "trainers/models/transformer.py"
    model.write_text(model.read_text().replace("nn.gelu", "nn.relu"))
    show = "from trainers.kernels import *; print(*(each.__name__ for each in SUBSTITUTES[CPU]))"
    kept = subprocess.check_output([sys.executable, "-c", show], cwd=tmp_path, text=True).split()
    lost = {"TransformerStack", "GatedLinearAttention", "DeltaNet"}  # all have that activation
    assert set(kept) == {plain.__name__ for plain in kernels.cpu.SUBSTITUTES} - lost
