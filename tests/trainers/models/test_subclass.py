"""A subclass of the transformer is the built-in, but for what it overrides."""

import dataclasses
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import trainers
from search_spaces.settings.run import RunSettings
from tests.trainers.short_runs import SMALL, few_shot
from trainers import kernels
from trainers.optimizer import Hyperparameters
from trainers.step import Program, initial_state, loss_and_gradients, state_shapes
from trainers.tasks.few_shot.sequences import Sequences

RANDOM = np.random.RandomState(0)
ITEMS, LABELS = np.float32(RANDOM.normal(size=(4, 3, 6))), RANDOM.randint(6, size=(4, 3))


class Unchanged(trainers.Transformer):
    pass


class Diagonal(trainers.Transformer):
    weight: float = 1.0

    def attention(self, query, key, causal):
        assert query.shape == key.shape
        gain = self.param("gain", nn.initializers.ones, ())
        own = self.weight * gain * jnp.eye(len(causal))
        return jnp.broadcast_to(own, (*query.shape[:2], *own.shape))


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])


def program_of(settings, name=kernels.PLAIN):
    run = RunSettings.from_dotted(SMALL | settings)
    return run, dataclasses.replace(Program.of(run, few_shot(run)), kernels=name)


def first_step(settings):
    run, program = program_of(settings, kernels.CPU)
    state = jax.jit(initial_state, static_argnums=0)(program, Hyperparameters.of(run))
    step = jax.jit(loss_and_gradients, static_argnums=0)
    batch = (ITEMS, LABELS), Sequences(LABELS, LABELS, LABELS)
    return state.params, step(program, state, (), batch, jax.random.key(1))[1]


@pytest.mark.slow
def test_one_that_changes_nothing_has_the_same_weights_and_gradients():
    settings = {"model.positions": "rotary", "model.dropout": 0.3, "model.scale_residuals": True}
    ours, theirs = first_step(settings), first_step(settings | {"model.arch": "mine:Unchanged"})
    jax.tree.map(np.testing.assert_array_equal, ours[0], theirs[0])
    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=1e-5), ours[1], theirs[1])


@pytest.mark.parametrize("name", [kernels.CPU, kernels.ACCELERATOR])
def test_no_kernel_hides_an_override_in_any_layer(name):
    run, program = program_of({"model.arch": "mine:Diagonal", "model.depth": 3}, name)
    shapes = state_shapes(program, run)
    assert shapes.params["backbone"]["layers"]["gain"].shape == (2,)
    state = jax.tree.map(lambda s: RANDOM.normal(size=s.shape).astype(s.dtype), shapes)
    apply = jax.jit(program.apply)
    # The query attends to itself alone, so no label of the context reaches it.
    np.testing.assert_array_equal(apply(state, ITEMS, LABELS), apply(state, ITEMS, LABELS + 1))


def test_its_option_shows_in_the_pattern_that_a_loaded_model_reads():
    run, program = program_of({"model.arch": "mine:Diagonal", "model.options.weight": 0.25})
    state = jax.tree.map(lambda s: np.ones(s.shape, s.dtype), state_shapes(program, run))
    read = jax.jit(lambda: program.apply_with_taps(state, ITEMS, LABELS, edits={})[1])
    np.testing.assert_array_equal(read()["layer1.pattern"][0, 1], np.eye(5) / 4)
