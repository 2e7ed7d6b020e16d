"""`gla` and `deltanet` against their recurrences, written as the papers write them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from search_spaces.errors import InputError
from search_spaces.settings.run import LINEAR_ATTENTIONS, ModelSettings
from tests.orchestrator.reopen.random_models import random_model
from trainers import kernels
from trainers.kernels.delta_rule import LONGEST_CHUNK, by_chunks
from trainers.models.clamps import ReadyClamp
from trainers.models.linear_attention import DeltaNet, GatedLinearAttention, fade_and_add, recur
from trainers.models.taps import CLOSED

WIDTH, HEADS = 6, 2
LAYERS = {"gla": GatedLinearAttention, "deltanet": DeltaNet}


def layer_and_inputs(arch, kernel_set, time):
    kind = kernels.SUBSTITUTES[kernel_set].get(LAYERS[arch], LAYERS[arch])
    layer, random = kind(ModelSettings(width=WIDTH, heads=HEADS)), np.random.RandomState(0)
    x = np.float32(random.normal(size=(2, time, WIDTH)))
    shapes = jax.eval_shape(layer.init, jax.random.key(0), x)["params"]
    weights = jax.tree.map(lambda s: np.float32(random.normal(0, 0.6, s.shape)), shapes)
    return lambda weights, x: layer.apply({"params": weights}, x), weights, x


def token_by_token(arch, w, x):
    """One sequence through a block, in NumPy. Complex numbers pass, for an exact derivative."""

    def dense(name, x):
        return x @ w[name]["kernel"] + w[name]["bias"]

    def norm(name, x):
        x = x - x.mean()
        return x / np.sqrt((x * x).mean() + 1e-5) * w[name]["scale"] + w[name]["bias"]

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    def convolved(name):
        pairs = zip(w[f"{name}_convolution"][::-1], seen[::-1], strict=False)
        y = sum(weight * dense(name, earlier) for weight, earlier in pairs)
        return np.split(y * sigmoid(y), HEADS)

    seen, states, outputs = [], {}, []
    for token in x:
        seen.append(h := norm("attention_norm", token))
        read = []
        for i, (q, k, v) in enumerate(zip(*map(convolved, ["query", "key", "value"]), strict=True)):
            s = states.get(i, np.zeros((len(v), len(k))))
            if arch == "gla":
                g = sigmoid(dense("forget_up", dense("forget_down", h))) ** (1 / 16)
                states[i] = s @ np.diag(np.split(g, HEADS)[i]) + np.outer(v, k)
            else:
                q, k = q / np.sqrt(q @ q + 1e-6), k / np.sqrt(k @ k + 1e-6)
                beta = sigmoid(dense("beta", h))[i]
                states[i] = s @ (np.eye(len(k)) - beta * np.outer(k, k)) + beta * np.outer(v, k)
            o = states[i] @ q / np.sqrt(len(q))
            read.append(o / np.sqrt((o * o).mean() + 1e-5) * w["head_norm"]["scale"])
        o = np.concatenate(read)
        if arch == "gla":
            o = o * dense("output_gate", h) * sigmoid(dense("output_gate", h))
        middle = token + dense("out", o)
        up = dense("mlp_up", norm("mlp_norm", middle))
        up = up / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3)))
        outputs.append(middle + dense("mlp_down", up))
    return np.array(outputs)


@pytest.mark.slow
@pytest.mark.parametrize("kernel_set", kernels.SUBSTITUTES)
@pytest.mark.parametrize("arch", LINEAR_ATTENTIONS)
def test_a_block_has_the_values_and_gradients_of_its_recurrence_and_is_causal(arch, kernel_set):
    apply, weights, x = layer_and_inputs(arch, kernel_set, LONGEST_CHUNK + 3)
    random = np.random.RandomState(1)
    upstream = np.float32(random.normal(size=x.shape))

    @jax.jit
    def both(weights, x):
        y, backward = jax.vjp(apply, weights, x)
        return y, backward(upstream)

    y, gradients = both(weights, x)
    leaves, tree = jax.tree.flatten((weights, x))
    for index, gradient in enumerate(jax.tree.leaves(gradients)):
        direction, moved = random.normal(size=gradient.shape), list(map(np.complex128, leaves))
        moved[index] += 1e-20j * direction
        w, sequences = jax.tree.unflatten(tree, moved)
        expected = np.array([token_by_token(arch, w, each) for each in sequences])
        slope = (expected.imag * upstream).sum() / 1e-20
        bound = 1e-3 * float(np.linalg.norm(gradient))
        assert (gradient * direction).sum() == pytest.approx(slope, abs=bound)
    np.testing.assert_allclose(y, expected.real, atol=2e-4)

    x[:, 15, 0] += 1
    changed = (both(weights, x)[0] != y).any(axis=(0, 2))
    assert changed.tolist() == [time >= 15 for time in range(len(changed))]


@pytest.mark.slow
@pytest.mark.parametrize("kernel_set", kernels.SUBSTITUTES)
@pytest.mark.parametrize("arch", LINEAR_ATTENTIONS)
def test_long_sequences_with_gates_wide_open_or_shut_stay_finite(arch, kernel_set):
    apply, weights, x = layer_and_inputs(arch, kernel_set, 2000)
    weights["forget_up" if arch == "gla" else "beta"]["kernel"] *= 1e4
    weights["key_convolution"][:, : WIDTH // HEADS] = 0  # keys of no length
    found = jax.jit(jax.value_and_grad(lambda w: (apply(w, x) ** 2).mean()))(weights)
    assert np.isfinite(ravel_pytree(found)[0]).all()


@pytest.mark.slow
@pytest.mark.parametrize("kernel_set", kernels.SUBSTITUTES)
@pytest.mark.parametrize("arch", LINEAR_ATTENTIONS)
def test_a_pack_in_bfloat16_is_near_its_runs_alone_in_float32(arch, kernel_set):
    apply, first, x = layer_and_inputs(arch, kernel_set, 64)
    runs = [first, jax.tree.map(np.negative, first)]
    pack = jax.tree.map(lambda *leaves: jnp.asarray(np.stack(leaves), jnp.bfloat16), *runs)
    found = jax.jit(jax.vmap(apply, (0, None)))(pack, jnp.asarray(x, jnp.bfloat16))
    assert found.dtype == jnp.bfloat16
    for ours, weights in zip(np.float32(found), runs, strict=True):
        exact = np.array([token_by_token(arch, weights, each) for each in x])
        assert np.linalg.norm(ours - exact) < 0.05 * np.linalg.norm(exact)


def test_the_state_goes_on_growing_in_bfloat16():
    ones = jnp.ones((1, 1, 512, 1), jnp.bfloat16)
    read = jax.jit(lambda x: recur(fade_and_add, x, x, x, x, CLOSED))(ones)
    assert read[0, 0, -1, 0] == 512  # a sum in bfloat16 stops at 256


def test_chunks_overwrite_a_repeated_key_exactly():
    values = np.float32(np.random.RandomState(0).normal(size=(1, 1, 2 * LONGEST_CHUNK, 3)))
    key = np.full((*values.shape[:3], 4), 0.5, np.float32)
    read = jax.jit(by_chunks)(key, key, values, np.ones_like(key[..., :1]))
    np.testing.assert_allclose(read, values, atol=1e-5)


@pytest.mark.parametrize("arch", LINEAR_ATTENTIONS)
def test_its_weights_have_names_and_the_tools_for_heads_refuse_it(arch):
    model = random_model(f"model.arch={arch}")
    assert {"layer0.key_convolution", "layer2.head_norm.scale"} < model.weights.keys()
    with pytest.raises(InputError, match=f"{arch} has no attention"):
        model.score("heads")
    with pytest.raises(InputError, match="heads: this model has none"):
        model.ablate(heads=[(0, 0)])


@pytest.mark.slow
@pytest.mark.parametrize("arch", LINEAR_ATTENTIONS)
def test_a_clamp_in_training_gives_what_patching_does(arch):
    model = random_model(f"model.arch={arch}", "model.depth=2")
    inputs, values = model.probe(), {"layer0.state": 0.5, "layer1.mlp": 0}
    clamps = tuple(ReadyClamp(name, None, to) for name, to in values.items())
    program = dataclasses.replace(model._program, kernels=kernels.CPU)
    for changed, expected in (((), model), (clamps, model.patch(values))):
        apply = jax.jit(dataclasses.replace(program, clamps=changed).apply)
        np.testing.assert_allclose(apply(model._state, *inputs), expected(*inputs), atol=1e-4)
    assert np.abs(expected(*inputs) - model.patch({"layer1.mlp": 0})(*inputs)).max() > 0.01
