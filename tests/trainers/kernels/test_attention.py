"""Attention in blocks against whole patterns."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from search_spaces.settings.run import RunSettings
from trainers import kernels, numerics
from trainers.kernels.cpu.attention import attend_in_blocks
from trainers.step import Program, state_shapes
from trainers.task_data import TaskData
from trainers.tasks import task_of


def whole(*heads):
    swapped = (x.swapaxes(1, 2).astype(jnp.float32) for x in heads)
    return jax.nn.dot_product_attention(*swapped, is_causal=True).swapaxes(1, 2)


def value_and_gradients(attend, upstream, *heads):
    value, pull = jax.vjp(attend, *heads)
    return value, *pull(upstream.astype(value.dtype))


@pytest.mark.parametrize(
    ("time", "scale", "dtype", "tolerance"),
    [
        (257, 1, "float32", 1e-5),  # its last block has one query
        (130, 12, "float32", 2e-4),  # its scores would overflow an exponential
        (130, 1, "bfloat16", 1e-2),
        pytest.param(1100, 1, "float32", 1e-5, marks=pytest.mark.slow),  # it has larger blocks
    ],
)
def test_a_pack_has_the_values_and_gradients_of_whole_patterns(time, scale, dtype, tolerance):
    arrays = np.random.default_rng(0).normal(0, scale, (4, 2, 2, 3, time, 4)).astype(dtype)

    def of_a_pack(attend):
        return numerics.jit(jax.vmap(lambda *run: value_and_gradients(attend, *run)))(*arrays)

    for ours, expected in zip(of_a_pack(attend_in_blocks), of_a_pack(whole), strict=True):
        assert ours.dtype == dtype
        ours, expected = np.float32(ours), np.float32(expected)
        np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def test_a_model_of_long_walks_has_the_plain_outputs_and_holds_no_whole_pattern():
    options = {"task.options.states": 3, "task.options.length": 201, "task.options.pool": 2}
    model = {"model.depth": 2, "model.width": 8, "model.heads": 2, "model.positions": "rotary"}
    run = RunSettings.from_dotted({"task.name": "markov"} | options | model)
    plain = Program.of(run, task_of(run, TaskData()))
    faster = dataclasses.replace(plain, kernels=kernels.CPU)
    random, shapes = np.random.RandomState(0), state_shapes(plain, run)
    state = jax.tree.map(lambda s: random.normal(0, 0.4, s.shape).astype(s.dtype), shapes)
    walks = random.randint(3, size=(3, 201))

    ours, expected = (numerics.jit(each.apply)(state, walks) for each in (faster, plain))
    np.testing.assert_allclose(ours, expected, atol=1e-5)
    holds = [
        "200,200]" in str(jax.make_jaxpr(each.apply)(state, walks)) for each in (faster, plain)
    ]
    assert holds == [False, True]
