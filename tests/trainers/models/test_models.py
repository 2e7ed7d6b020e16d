import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from search_spaces.settings.run import ARCHITECTURES, ModelSettings, RunSettings
from tests.trainers.short_runs import EACH_ARCHITECTURE, few_shot
from trainers import kernels
from trainers.models.recurrent import GRULayer
from trainers.models.state_space import selective_scan
from trainers.models.taps import OpenTaps
from trainers.models.transformer import Transformer, TransformerStack, rotate
from trainers.step import Program, count_parameters, loss_and_gradients, state_shapes
from trainers.tasks.few_shot.sequences import Sequences

RANDOM = np.random.RandomState(0)
ITEMS = RANDOM.standard_normal((4, 9, 5)).astype(np.float32)
LABELS = RANDOM.randint(6, size=(4, 9))
BATCH = (ITEMS, LABELS), Sequences(LABELS, LABELS, LABELS)
STEP = jax.jit(loss_and_gradients, static_argnums=0)


@pytest.mark.parametrize("arch", EACH_ARCHITECTURE)
def test_the_querys_label_cannot_affect_the_output(arch):
    program, weights = with_random_weights({"model.arch": arch})
    apply = jax.jit(program.apply)

    def with_label_changed(position):
        return apply(weights, ITEMS, np.where(np.arange(9) == position, 6, LABELS))

    logits = apply(weights, ITEMS, LABELS)
    np.testing.assert_array_equal(with_label_changed(8), logits)
    assert (with_label_changed(7) != logits).any()


def with_random_weights(settings, precision="float32"):
    base = {
        "data.labels": 7,
        "data.features": 5,
        "model.depth": 2,
        "model.width": 8,
        "model.heads": 2,
    }
    run = RunSettings.from_dotted(base | settings | {"precision": precision})
    program, random = Program.of(run, few_shot(run)), np.random.RandomState(1)
    shapes = state_shapes(program, run)
    return program, jax.tree.map(lambda s: random.normal(0, 0.4, s.shape).astype(s.dtype), shapes)


def one_step(program, state):
    return STEP(program, state, (), BATCH)


@pytest.mark.parametrize("name", kernels.SUBSTITUTES)
@pytest.mark.parametrize("arch", EACH_ARCHITECTURE)
def test_every_product_is_in_bfloat16_if_asked(arch, name):
    program, state = with_random_weights({"model.arch": arch}, "bfloat16")
    program = dataclasses.replace(program, kernels=name)
    text = STEP.lower(program, state, (), BATCH).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    # JAX's attention multiplies in bfloat16 too, but keeps its scores in float32.
    in_bfloat16 = "lhs_precision_type = bf16, rhs_precision_type = bf16"
    assert all(line.endswith("bf16>") or in_bfloat16 in line for line in products)


@pytest.mark.parametrize("name", kernels.SUBSTITUTES)
def test_bfloat16_gives_nearly_the_same_gradients_in_float32(name):
    program, state = with_random_weights({}, "bfloat16")
    ours = one_step(dataclasses.replace(program, kernels=name), state)
    exact = one_step(*with_random_weights({}))
    assert ours[0]["loss"].mean() == pytest.approx(float(exact[0]["loss"].mean()), rel=0.02)
    a, b = (np.concatenate([g.ravel() for g in jax.tree.leaves(each[1])]) for each in (ours, exact))
    assert a.dtype == np.float32
    assert 0 < np.linalg.norm(a - b) < 0.1 * np.linalg.norm(b)


def test_a_pack_has_the_loss_and_gradients_of_its_runs_alone():
    program, first = with_random_weights({})
    program = program.with_kernels()
    states = [first, first._replace(params=jax.tree.map(np.negative, first.params))]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
    packed = jax.jit(jax.vmap(lambda state: loss_and_gradients(program, state, (), BATCH)))(stacked)
    for index, state in enumerate(states):
        for ours, alone in zip(
            *map(jax.tree.leaves, (packed, one_step(program, state))), strict=True
        ):
            np.testing.assert_allclose(ours[index], alone, rtol=1e-4, atol=1e-6)


def test_training_never_touches_a_novel_label_and_a_context_can_offer_one():
    program, state = with_random_weights(
        {"model.arch": "rnn", "model.tie_labels": True, "data.novel_labels": 2}
    )
    by_row = np.abs(one_step(program, state)[1]["label_embedding"]).max(axis=1)
    assert (by_row > 0).tolist() == [True] * 7 + [False] * 2
    assert "head" not in state.params
    logits = jax.jit(program.apply)(state, ITEMS, np.full_like(LABELS, 8))
    assert (logits[:, 7] < -1e8).all()
    assert (logits[:, 8] > -1e3).all()


def test_attention_only_layers_and_learned_positions_change_the_size_as_they_should():
    def size(**model):
        run = RunSettings(data={"features": 4}, model={"depth": 2, **model})
        return count_parameters(run, few_shot(run))

    assert size() - size(attention_only=True) == 2 * (2 * 64 * 256 + 256 + 64 + 128)
    assert size(positions="learned") - size() == 17 * 64
    assert size(positions="rotary") == size()


def test_rotary_scores_depend_on_distance_alone():
    query, key = (np.tile(RANDOM.standard_normal(8), (1, 6, 1)).astype(np.float32) for _ in "qk")
    scores = (rotate(query, 6) @ rotate(key, 6).mT)[0]
    np.testing.assert_allclose(scores[1:, 1:], scores[:-1, :-1], atol=1e-5)
    assert abs(scores[3, 0] - scores[3, 1]) > 1e-3
    np.testing.assert_allclose(rotate(query[:, -1:], 6), rotate(query, 6)[:, -1:], atol=1e-6)


class OwnValueOnly(Transformer):
    def attend(self, query, key, value, tap):
        return value


def test_a_subclass_replaces_the_attention_function_in_every_layer():
    model = TransformerStack(ModelSettings(depth=2, width=4, heads=2), layer=OwnValueOnly)
    x, taps = RANDOM.standard_normal((1, 3, 4)).astype(np.float32), OpenTaps({})
    shapes = jax.eval_shape(model.init, jax.random.key(0), x)
    weights = jax.tree.map(lambda s: RANDOM.normal(0, 0.5, s.shape).astype(s.dtype), shapes)
    apply = jax.jit(model.apply)
    np.testing.assert_allclose(apply(weights, x[:, ::-1])[:, ::-1], apply(weights, x), atol=1e-5)
    jax.eval_shape(lambda: model.apply(weights, 0, x, taps, method="one_layer"))
    assert "heads" in taps.seen
    assert "pattern" not in taps.seen


def test_the_gru_is_flaxs():
    x = RANDOM.standard_normal((5, 2, 4)).astype(np.float32)
    inner, outer = (RANDOM.normal(0, 0.5, (3, 4, 4)).astype(np.float32) for _ in "io")
    bias, zero = np.float32(RANDOM.standard_normal(4)), np.zeros(4, np.float32)
    ours = {
        "input": {"kernel": np.hstack(outer), "bias": np.r_[bias, bias, bias]},
        "recurrent": {"kernel": np.hstack(inner), "bias": np.r_[zero, zero, bias]},
    }
    theirs = {f"i{gate}": {"kernel": k, "bias": bias} for gate, k in zip("rzn", outer, strict=True)}
    theirs |= {f"h{gate}": {"kernel": k} for gate, k in zip("rzn", inner, strict=True)}
    theirs["hn"]["bias"] = bias
    expected = nn.RNN(nn.GRUCell(4), time_major=True).apply({"params": {"cell": theirs}}, x)
    np.testing.assert_allclose(GRULayer().apply({"params": ours}, x), expected, atol=1e-5)


def test_the_selective_scan_equals_its_closed_form():
    x, size = RANDOM.standard_normal((6, 1, 3)), RANDOM.random_sample((6, 1, 3))
    write, read = RANDOM.standard_normal((2, 6, 1, 2))
    rates, clock = RANDOM.random_sample((2, 3)), np.cumsum(size[:, 0], axis=0)
    decay = np.exp(-(clock[:, None, None] - clock[None, :, None]) * rates)
    factors = np.tri(6), decay, read[:, 0], write[:, 0], (size * x)[:, 0]
    expected = np.einsum("ts,tsnw,tn,sn,sw->tw", *factors)
    ours = selective_scan(*map(jnp.asarray, (x, size, rates, write, read)))
    np.testing.assert_allclose(ours[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_dropout_is_in_the_layers_in_training_and_nowhere_else(arch):
    program, state = with_random_weights({"model.arch": arch, "model.dropout": 0.5})

    def masks(**options):
        traced = jax.make_jaxpr(lambda: program.apply(state, ITEMS, LABELS, **options))()
        return str(traced).count("name=_bernoulli")

    assert masks() == 0
    assert masks(training=True, rngs={"dropout": jax.random.key(0)}) > 1  # one is the input's
