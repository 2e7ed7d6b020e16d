"""What a clamp puts in an activation's place, and what it may not."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from search_spaces.errors import InputError
from search_spaces.settings.run import RunSettings
from tests.orchestrator.reopen.random_models import random_model
from tests.trainers.models import own_attention
from tests.trainers.short_runs import SMALL, few_shot, start
from trainers import kernels
from trainers.models.clamps import ReadyClamp
from trainers.models.weights import WeightNames
from trainers.step import Program, loss_and_gradients, training_batch

TWO_LAYERS = "model.depth=2", "model.attention_only=true"


def attended(model, *inputs):
    """By each position of the first sequence, in the second head."""
    clamped = model.clamp("layer0.pattern", heads=1, to="induction")
    pattern = clamped.activations(*inputs, names="layer0.pattern")["layer0.pattern"][0]
    np.testing.assert_allclose(pattern.sum(axis=2), 1, rtol=1e-6)
    assert pattern[0][np.tri(len(pattern[0]), dtype=bool)].all()
    return [np.flatnonzero(row).tolist() for row in pattern[1]]


def test_induction_goes_by_the_items_and_not_by_the_answer():
    items = np.float32([0, 5, 0, 6, 1])[None, :, None] * np.ones(3, np.float32)
    for answer in (0, 1):
        rows = attended(random_model(*TWO_LAYERS), items, np.array([[0, 1, 0, 1, answer]]))
        assert rows[::2] == [[0], [1], [1], [3], [1, 5]]


@pytest.mark.slow
def test_induction_in_a_chain_is_to_what_followed_the_present_state():
    model = random_model(*TWO_LAYERS, task="markov")
    assert attended(model, np.array([[0, 1, 0, 0, 1, 2]])) == [[0], [0], [1], [1, 3], [2]]


@pytest.mark.slow
def test_a_pattern_never_reaches_ahead():
    model = random_model(*TWO_LAYERS).clamp("layer0.pattern", to=1)
    model = model.clamp("layer0.pattern", heads=[0], to="previous_token")
    previous, ones = model.attention(*model.probe())[0, 0]
    np.testing.assert_array_equal(ones, np.tri(9))
    assert previous.argmax(axis=1).tolist() == [0, *range(8)]
    assert "layer0.pattern (heads [0]) clamped to previous_token" in repr(model)
    assert "clamped" not in repr(model.with_clamps(False))


def from_the_future(x, seen):
    return jnp.roll(seen["embeddings"], -1, axis=1)


@pytest.mark.parametrize(
    ("sets", "name", "given", "message"),
    [
        ((), "layer3.pattern", {}, r"no activation.*layerN.pattern.*N from 0 to 2"),
        ((), "layer0.pattern", {"heads": [2]}, "there is no 2. Give numbers from 0 to 1"),
        ((), "layer0.output", {"heads": [0]}, "has none. These have: layerN.queries"),
        ((), "layer0.output", {"to": "induction"}, "so clamp a pattern"),
        ((), "layer0.output", {"to": "previous"}, "should be a number, previous_token"),
        ((), "final", {"to": lambda x, seen: x[0]}, "gives the shape"),
        ((), "final", {"to": lambda x, seen: None}, "returned a NoneType"),
        ((), "layer0.input", {"to": lambda x, seen: seen["final"]}, "KeyError.*test_clamps.py"),
        (["model.arch=rnn"], "layer0.state", {"to": from_the_future}, "only be clamped to a num"),
    ],
)
def test_refusals(sets, name, given, message):
    with pytest.raises(InputError, match=message):
        random_model(*sets).clamp(name, **{"to": 0} | given)


@pytest.mark.slow
def test_a_function_that_leaks_is_refused():
    with pytest.raises(InputError, match="from_the_future: leaks from the future"):
        random_model(*TWO_LAYERS).clamp("layer0.output", to=from_the_future)


def test_regression_has_no_induction_pattern():
    with pytest.raises(InputError, match="does not say which tokens repeat"):
        random_model(task="regression").clamp("layer0.pattern", to="induction")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chosen", "items"), [(kernels.CPU, 3), (kernels.CPU, 5), (kernels.ACCELERATOR, 5)]
)
@pytest.mark.parametrize(
    "clamps",
    [
        [("layer0.pattern", (0,), "previous_token"), ("layer2.heads", (1,), 0.5)],
        [("layer2.pattern", (1,), "induction"), ("layer1.update", None, 0)],
        [("layer2.pattern", None, 1), ("layer2.neurons", None, 0.5)],
        [("layer2.attention", None, lambda x, seen: seen["layer2.heads"].cumsum(2)[:, 0])],
    ],
)
def test_the_short_cuts_of_training_give_what_patching_does(chosen, items, clamps):
    model = random_model()
    inputs = [each[:, :items] for each in model.probe()]
    ready = tuple(ReadyClamp(*each) for each in clamps)
    program = dataclasses.replace(model._program, clamps=ready)
    seen = jax.jit(lambda: program.apply_with_taps(model._state, *inputs, edits={})[1])()
    patched = model.patch({each.name: seen[each.name] for each in ready})(*inputs)
    quick = jax.jit(dataclasses.replace(program, kernels=chosen).apply)(model._state, *inputs)
    np.testing.assert_allclose(quick, patched, atol=1e-4)
    assert np.abs(quick - model(*inputs)).max() > 0.01


def as_it_is(x, seen):
    return x


@pytest.mark.slow
@pytest.mark.parametrize("chosen", [kernels.CPU, kernels.ACCELERATOR])
@pytest.mark.parametrize(
    ("settings", "name", "to", "cut"),
    [
        ({}, "layer1.pattern", as_it_is, ("layer1.query", "layer1.key")),
        ({"model.dropout": 0.1}, "layer0.values", 1, ("layer0.value",)),
        ({"model.arch": "lstm"}, "layer0.state", 0.5, ("layer0", "encoder", "label_embedding")),
        ({"model.arch": f"{own_attention.__name__}:Gated"}, "layer1.gate", 0, ("layer1.mlp_",)),
    ],
)
def test_no_gradient_passes_under_any_kernels(chosen, settings, name, to, cut):
    run = RunSettings.from_dotted(SMALL | settings)
    task, [state] = few_shot(run), start(settings).states
    program = dataclasses.replace(Program.of(run, task), kernels=chosen)

    def without_gradient(*clamps):
        clamped, arrays = dataclasses.replace(program, clamps=clamps), task.arrays()
        batch, key = training_batch(clamped, jax.device_put(arrays), 0, 1), jax.random.key(0)
        found = jax.jit(lambda: loss_and_gradients(clamped, state, arrays, batch, key)[1])()
        variables = state.variables._replace(params=found)
        by_name = WeightNames(run.model, variables).by_name(variables)
        return {name for name in by_name if name.endswith("kernel") and not by_name[name].any()}

    assert not without_gradient()
    names = WeightNames(run.model, state.variables).names
    expected = {name for name in names if name.startswith(cut) and name.endswith("kernel")}
    found = without_gradient(ReadyClamp(name, None, to))
    assert found >= expected > set()
    assert "head.kernel" not in found
