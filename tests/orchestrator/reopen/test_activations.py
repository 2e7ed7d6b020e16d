"""Activations, patches and ablations, against a forward pass that shares no code with ours."""

import sys

import flax.linen as nn
import jax
import numpy as np
import pytest

from orchestrator import InputError
from tests.orchestrator.reopen.plain_forward import forward
from tests.orchestrator.reopen.random_models import random_model

RANDOM = np.random.RandomState(1)
INPUTS, OTHERS = ((RANDOM.normal(size=(2, 5, 3)), RANDOM.randint(5, size=(2, 5))) for _ in range(2))
ROTARY = ("model.positions=rotary", "model.attention_only=true", "model.depth=1")
RECURRENT = [(f"model.arch={arch}", "model.depth=2") for arch in ("lstm", "rnn", "gru", "ssm")]


def assert_agrees(model, reference, **edit):
    logits, expected = forward(reference, *INPUTS, **edit)
    found = model.activations(*INPUTS)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-4, rtol=1e-4, err_msg=name)
    return logits


@pytest.mark.parametrize("sets", [(), ROTARY, *RECURRENT], ids=str)
def test_every_activation_is_that_of_a_plain_forward_pass(sets):
    model = random_model(*sets)
    logits = assert_agrees(model, model)
    np.testing.assert_allclose(model(*INPUTS), logits, atol=1e-4)
    as_in_training = jax.jit(model._program.apply)(model._state, *INPUTS)
    np.testing.assert_allclose(as_in_training, logits, atol=1e-4)


@pytest.mark.parametrize("sets", [(), RECURRENT[0]], ids=str)
def test_patching_in_its_own_activations_changes_nothing(sets):
    model = random_model(*sets)
    np.testing.assert_array_equal(model.patch(model.activations(*INPUTS))(*INPUTS), model(*INPUTS))


def test_all_edits_of_one_activation_apply_and_the_later_one_wins():
    model = random_model()
    changed = (
        model.patch({"layer1.heads": 2.0}, positions=slice(4))
        .ablate(heads=[(1, 0)])
        .patch({"layer1.heads": 3.0}, positions=[3, 8])
    )

    def edit(name, x):
        if name == "layer1.heads":
            x = x.copy()
            x[:, :, :4] = 2
            x[:, 0] = 0
            x[:, :, [3, 8]] = 3
        return x

    assert_agrees(changed, model, edit=edit)


def test_patches_and_ablations_compose_and_leave_the_first_model_as_it_was():
    model = random_model()
    before, donor = model(*INPUTS), model.activations(*OTHERS)
    changed = (
        model.patch({"layer0.keys": donor["layer0.keys"]}, heads=[1], positions=[2, -1])
        .patch({"layer2.pattern": donor["layer2.pattern"][:1]}, heads=[(2, 0), (0, 1)])
        .patch({"layer0.neurons": 0.5, "layer2.input": donor["layer2.input"]}, positions=slice(2))
        .ablate(heads=[(0, 0), (-1, 1)], mlps=[2])
        .ablate(layers=1)
    )

    def edit(name, x):
        x = x.copy()
        match name:
            case "layer0.keys":
                x[:, 1, [2, 8]] = donor[name][:, 1, [2, 8]]
            case "layer2.pattern":
                x[:, 0] = donor[name][0, 0]
            case "layer0.neurons":
                x[:, :2] = 0.5
            case "layer2.input":
                x[:, :2] = donor[name][:, :2]
            case "layer0.heads":
                x[:, 0] = 0
            case "layer2.heads":
                x[:, 1] = 0
            case "layer2.mlp" | "layer1.update":
                x[:] = 0
        return x

    assert_agrees(changed, model, edit=edit)
    changed.params["head"]["bias"] += 1
    np.testing.assert_array_equal(model(*INPUTS), before)
    assert "layer0.heads (heads [0]) zeroed; " in repr(changed)
    assert ";" not in repr(model)


@pytest.mark.parametrize(("sets", "part"), [(RECURRENT[0], "cell"), (RECURRENT[3], "state")])
def test_a_patched_state_is_carried_on(sets, part):
    model, patched = random_model(*sets), f"layer0.{part}"
    donor = model.activations(*OTHERS)[patched]

    def edit(name, x, position=None):
        return donor[:, 3] if (name, position) == (patched, 3) else x

    assert_agrees(model.patch({patched: donor}, positions=[3]), model, edit=edit)


def test_the_mean_is_taken_over_the_probe_at_each_position():
    model = random_model(*ROTARY)
    mean = forward(model, *model.probe("iwl"))[1]["layer0.heads"].mean(axis=0)

    def edit(name, x):
        return np.where([[[False]], [[True]]], mean, x) if name == "layer0.heads" else x

    assert_agrees(model.ablate([(0, 1)], by="mean", probe="iwl"), model, edit=edit)


def test_a_patch_can_be_differentiated():
    model = random_model(*ROTARY)
    final = model.activations(*INPUTS)["final"]
    slope = jax.grad(lambda x: model.patch({"final": x})(*INPUTS)[0, 2])(final)
    np.testing.assert_allclose(slope[0, -1], model.params["head"]["kernel"][:, 2], rtol=1e-6)
    assert not slope[1].any()


def test_names_choose_activations_and_keep_the_order_of_the_pass():
    found = random_model(*ROTARY).activations(*INPUTS, names=["final", "*.pattern", "embeddings"])
    assert list(found) == ["embeddings", "layer0.pattern", "final"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.patch({"layer3.keys": 0}), "layerN.keys, .* N from 0 to 2"),
        (lambda m: m.activations(*INPUTS, names="layer0.patern"), "mean layer0.pattern"),
        (lambda m: m.patch({"final": np.zeros((2, 8))}), r"\(batch, positions, features\) = "),
        (lambda m: m.patch({"final": np.zeros((2, 9, 7))}), r"= \(2, 9, 8\)"),
        (lambda m: m.patch({"final": np.zeros((3, 9, 8))})(*INPUTS), r"= \(2, 9, 8\)"),
        (lambda m: m.patch({"final": np.zeros((2, 9, 8))}).score(), r"= \(6, 9, 8\)"),
        (lambda m: m.patch({"final": np.zeros((2, 9, 8))}, positions=[9]), "no 9. .* 0 to 8"),
        (lambda m: m.patch({"final": 0}, positions=[9])(*INPUTS), "no 9. .* 0 to 8"),
        (lambda m: m.patch({"final": 0}, positions=[True])(*INPUTS), "there is no True"),
        (lambda m: m.patch({"final": 0}, heads=[0]), "final has none. These have: layerN.queries"),
        (lambda m: m.patch({"layer0.keys": 0}, heads=[2]), "no 2. .* 0 to 1"),
        (lambda m: m.patch({"layer0.keys": 0}, heads=[(1, 0)]), "in the layer of layer0.keys"),
        (lambda m: m.patch({"final": "zero"}), "by numbers, not a str"),
        (lambda m: m.ablate(heads=(1, 0)), r"list of \(layer, head\), from \(0, 0\) to \(2, 1\)"),
        (lambda m: m.ablate(heads=[(3, 0)]), "layer: there is no 3"),
        (lambda m: m.ablate(mlps=[0.5]), "mlps: there is no 0.5"),
        (lambda m: m.ablate(), "Give heads or mlps or layers"),
        (lambda m: m.ablate(layers=[0], by="median"), "zero, mean"),
        (lambda m: m.ablate(layers=[0], probe="iwl"), 'by="mean"'),
        (lambda m: random_model(*ROTARY).ablate(mlps=[0]), "has none .* Give heads or layers"),
        (lambda m: random_model(*RECURRENT[0]).ablate([(0, 0)]), "has none .* Give layers"),
        (lambda m: random_model(*RECURRENT[0]).attention(*INPUTS), "lstm has no attention"),
    ],
)
def test_what_is_wrong_is_refused_with_the_choices(change, message):
    with pytest.raises(InputError, match=message):
        change(random_model())


class Sowing(nn.Module):
    @nn.compact
    def __call__(self, x):
        self.sow("intermediates", "sums", x := x.cumsum(axis=1))
        for scale in (2, 3):
            self.sow("intermediates", "scaled", scale * x)
        return x


@pytest.mark.filterwarnings("error:Explicitly requested dtype")
def test_an_own_architecture_gives_what_it_sows(monkeypatch):
    monkeypatch.setitem(sys.modules, "sowing", sys.modules[__name__])
    model = random_model("model.arch=sowing:Sowing", "model.positions=none")
    found = model.activations(*INPUTS)
    sums = found["embeddings"].cumsum(axis=1)
    expected = {"backbone.sums": sums, "backbone.scaled.0": 2 * sums, "backbone.scaled.1": 3 * sums}
    assert found.keys() == {"embeddings", "final", *expected}
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-5)
    with pytest.raises(InputError, match="can be read but not replaced"):
        model.patch({"backbone.sums": 0})
