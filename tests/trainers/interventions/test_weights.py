"""`freeze` and `reset` against plain Optax. tests/laws has them through the commands."""

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from search_spaces.settings.interventions import read_interventions
from search_spaces.settings.run import ModelSettings, RunSettings
from search_spaces.settings.schedule import Schedule
from tests.trainers.short_runs import ON_IMAGES, SMALL, few_shot, start
from trainers import kernels
from trainers.interventions.weights import WeightChanges
from trainers.models.variables import Variables
from trainers.models.weights import WeightNames
from trainers.optimizer import Hyperparameters, Method, make_optimizer
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.step import Program, state_shapes

MODEL = ModelSettings(arch="rnn", depth=2)
RATE = 0.1
GRADIENTS = np.random.RandomState(0).normal(size=(8, 2, 3)).astype(np.float32)  # by step and layer
OLD, FRESH = np.float32([[-0.0, 1, 2], [3, 4, 5]]), np.float32([[6, 7, 8], [9, 10, 11]])


def hyper(name, **extras):
    return Hyperparameters(RATE, 1.0, 0, Method(name, "constant"), **extras)


def stacked(layers):
    return Variables({"backbone": {"layers": {"w": layers}}}, {})


def trained(entries, hyper, steps):
    """Two stacked layers' weights after each step, and the optimizer's last state."""
    now, found = stacked(OLD), []
    changes = WeightChanges(MODEL, read_interventions(entries), now, lambda same: same)
    optimizer = changes.initial_optimizer(hyper, now.params)

    @jax.jit
    def advance(step, now, optimizer, gradient):
        if changes.resets:
            now, optimizer = changes.reset(step, now, optimizer, stacked(FRESH))
        return changes.update(step, hyper, now, optimizer, stacked(gradient).params, {})

    for step in range(steps):
        now, optimizer = advance(step, now, optimizer, GRADIENTS[step])
        found.append(jax.tree.leaves(now)[0])
    return np.array(found), optimizer


def by_optax(hyper, weights, gradients):
    method = make_optimizer(hyper)
    state, update = method.init(weights), jax.jit(method.update)
    for gradient in gradients:
        updates, state = update(gradient, state, weights)
        weights = jax.tree.map(np.add, weights, updates)
    return weights


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_a_frozen_layer_keeps_its_bits_and_the_other_trains_as_if_alone(name):
    given = hyper(name, weight_decay=0.1, clip_norm=0.5)
    found, _ = trained({"freeze": "layer0.*", "until": 5}, given, 6)
    assert found[4, 0].tobytes() == OLD[0].tobytes() != found[5, 0].tobytes()
    np.testing.assert_allclose(found[4, 1], by_optax(given, OLD[1], GRADIENTS[:5, 1]), rtol=1e-6)


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_a_reset_layer_trains_as_under_a_new_optimizer_and_the_other_goes_on(name):
    found, _ = trained({"reset": "layer1.w", "every": 2, "from": 2, "until": 5}, hyper(name), 8)
    expected = [
        by_optax(hyper(name), OLD[0], GRADIENTS[:, 0]),
        by_optax(hyper(name), FRESH[1], GRADIENTS[4:, 1]),
    ]
    np.testing.assert_allclose(found[-1], expected, atol=2e-5)


def test_adams_shared_count_corrects_the_moments_that_a_reset_leaves():
    """As a stage without the reset reads them."""
    _, (usual, _) = trained({"reset": "layer1.w", "from": 6}, hyper("adam"), 7)
    squares = optax.tree.bias_correction(usual[0].nu, 0.999, usual[0].count)
    np.testing.assert_allclose(jax.tree.leaves(squares)[0][1], GRADIENTS[6, 1] ** 2, rtol=1e-4)


class OwnLayers(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(x.shape[-1], name="layers")(x)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"model.depth": 3}, {f"layer{index}.query.kernel": (8, 8) for index in range(3)}),
        ({"model.depth": 1}, {"layer0.mlp_up.bias": (32,), "label_embedding": (16, 8)}),
        ({"model.arch": "rnn"}, {"layer1.recurrent.kernel": (8, 8), "final_norm.scale": (8,)}),
        ({"model.arch": f"{__name__}:OwnLayers"}, {"backbone.layers.kernel": (8, 8)}),
    ],
)
def test_each_number_of_a_model_is_under_one_name(settings, expected):
    run = RunSettings.from_dotted(SMALL | settings)
    shapes = state_shapes(Program.of(run, few_shot(run)), run).variables
    random = np.random.RandomState(0)
    variables = jax.tree.map(lambda leaf: random.normal(size=leaf.shape), shapes)
    weights = WeightNames(run.model, shapes).by_name(variables)
    assert {name: weights[name].shape for name in expected} == expected
    ours, all_ = (sorted(np.concatenate(jax.tree.leaves(t), None)) for t in (weights, variables))
    assert ours == all_


def named(pack, model):
    return [WeightNames(model, each.variables).by_name(each.variables) for each in pack.states]


@pytest.mark.slow
def test_an_accelerators_pack_freezes_and_resets_as_a_plain_run_alone(monkeypatch):
    entries = [{"freeze": "layer0.*", "from": 1}, {"reset": "*embedding", "every": 2}]
    settings = SMALL | {"interventions": entries, "model.depth": 3, "optimizer.clip_norm": 0.1}
    runs = [RunSettings.from_dotted(settings | {"seed": seed}) for seed in (0, 1)]
    problem = Problem.build(few_shot(runs[0]), Schedule(eval_sequences=2))
    monkeypatch.setattr(kernels, "choose", lambda mesh: kernels.ACCELERATOR)
    ours, plain = Pack(runs, problem), Pack(runs[1:], problem, plain_kernels=True)
    ours.train_until(1)
    before = named(ours, runs[0].model)[1]
    for pack in (ours, plain):
        pack.train_until(5)
    after, expected = (named(pack, runs[0].model)[-1] for pack in (ours, plain))
    for name, weight in after.items():
        assert (weight.tobytes() == before[name].tobytes()) == name.startswith("layer0."), name
        if not name.endswith("key.bias"):  # whose gradient is rounding alone
            np.testing.assert_allclose(weight, expected[name], atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_batch_statistics_are_frozen_and_reset_by_name(images):
    entries = [{"freeze": "encoder.stem.*"}, {"freeze": "*group0*", "from": 1}]
    entries += [{"reset": "*group0*.var", "from": 1}]
    small = {"data.features": None, "data.image_size": 8, "model.arch": "rnn", "model.depth": 1}
    pack = start(ON_IMAGES | small | {"interventions": entries}, images, eval_sequences=2)
    pack.train_until(2)
    [weights] = named(pack, MODEL.model_copy(update={"depth": 1}))
    assert not weights["encoder.stem.norm.mean"].any()
    assert weights["encoder.group0.block0.norm0.mean"].any()
    assert (weights["encoder.group0.block0.norm0.var"] == 1).all()
    assert (weights["encoder.group1.block0.norm0.var"] != 1).all()
