"""A loaded model under JAX's transformations, against differences of a pass in float64."""

import copy
import functools

import jax
import numpy as np
import pytest

import orchestrator
from tests import fake_omniglot
from tests.orchestrator.reopen.plain_forward import forward
from tests.orchestrator.reopen.random_models import random_model
from tests.trainers.short_runs import EACH_ARCHITECTURE

STEP = 1e-4

compile_quickly = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def with_params(model, params):
    moved = copy.copy(model)
    moved.params = params
    return moved


def derivatives(function, jit=compile_quickly):
    """At 0, of a function of one number, and its values at 0 and 1."""

    def all_three():
        slope = jax.jvp(function, (0.0,), (1.0,))[1]
        return slope, jax.hessian(function)(0.0), jax.vmap(function)(np.float32([0, 1]))

    return jit(all_three)()


def assert_transforms(model, jit=compile_quickly):
    """Along a line through the items and the weights at once."""
    random = np.random.RandomState(0)
    items, labels = (each[:2] for each in model.probe())
    start = model.params, items
    direction = jax.tree.map(lambda x: np.float32(random.normal(0, 0.1, x.shape)), start)

    def at(t):
        params, items = jax.tree.map(lambda x, d: x + t * d, start, direction)
        return with_params(model, params), items, labels

    def logits(t):
        moved, *inputs = at(t)
        return moved(*inputs)

    behind, here, ahead, far = (forward(*at(np.float64(t)))[0] for t in (-STEP, 0, STEP, 1))
    expected = (ahead - behind) / (2 * STEP), (ahead - 2 * here + behind) / STEP**2, [here, far]
    for found, wanted in zip(derivatives(logits, jit), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())


@pytest.mark.parametrize("arch", EACH_ARCHITECTURE)
def test_each_architecture_takes_jvp_hessian_and_vmap(arch):
    assert_transforms(random_model(f"model.arch={arch}", "model.depth=1"))


@pytest.mark.slow
def test_so_does_a_stored_model_outside_jit(out):
    assert_transforms(orchestrator.load_model(out, {"seed": 0}), jit=lambda function: function)


@pytest.mark.slow
def test_so_does_a_model_of_images(tmp_path):
    """A wide step would cross the corners of some ReLUs, so the check is against `grad`."""
    source = fake_omniglot.archives(tmp_path, fake_omniglot.files())
    sets = "data.features=null", "data.image_size=9", "data.classes=8", "data.holdout_classes=2"
    model = random_model(f"data.source={source}", "model.depth=1", *sets)
    items, labels = (each[:1] for each in model.probe())
    direction = np.float32(np.random.RandomState(0).normal(0, 0.1, items.shape))

    def logit(t):
        return model(items + t * direction, labels)[0, 0]

    slope, curvature, values = derivatives(logit)
    backwards = compile_quickly(jax.value_and_grad(jax.grad(logit)))(0.0)
    assert slope != 0
    assert curvature != 0
    np.testing.assert_allclose([slope, curvature], backwards, rtol=1e-2)
    np.testing.assert_allclose(values, [logit(0.0), logit(1.0)], atol=1e-4)
