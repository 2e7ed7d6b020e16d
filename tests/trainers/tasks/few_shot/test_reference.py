"""Our models against values that the authors' model computed in float64, and against values of
our own that stand in for those in a clone."""

import json

import jax
import numpy as np
import pytest

from search_spaces.settings.run import RunSettings
from tests.shared_files import SHARED, needs_shared
from tests.trainers.short_runs import few_shot
from tests.trainers.tasks.few_shot.known_values import (
    FILE,
    forward_and_backward,
    on_seeded_inputs,
    two_layers,
    weight_shapes,
)
from trainers.kernels import ACCELERATOR, CPU, PLAIN
from trainers.step import count_parameters


def in_our_layout(reference, prefix, arch):
    """The reference names each layer; we stack all but a transformer's last."""
    flat = {}
    for key in reference:
        section, _, name = key.partition("/")
        layer, _, rest = name.partition("/")
        if section != prefix:
            continue
        if not layer.startswith("layer"):
            flat[name] = reference[key]
        elif arch == "transformer":
            where = "layers" if layer == "layer0" else "last_layer"
            value = reference[key][None] if layer == "layer0" else reference[key]
            flat[f"backbone/{where}/{rest}"] = value
        else:
            both = [reference[f"{prefix}/layer{index}/{rest}"] for index in (0, 1)]
            flat[f"backbone/layers/{rest}"] = np.stack(both)
    return flat


def gradient_tolerance(name):
    if name.startswith("encoder/stem"):
        return 5e-3
    return 5e-4 if name.startswith("encoder") else 5e-5


def assert_matches_reference(arch, kernels, dtype, share_of_bounds):
    reference = dict(np.load(SHARED / "reference" / f"{arch}.npz"))
    run, weights = two_layers(arch), in_our_layout(reference, "weights", arch)
    inputs = reference["images"][..., None], reference["labels"]
    logits, loss, ours = forward_and_backward(run, weights, *inputs, kernels, dtype)

    bound = 2e-5 * share_of_bounds
    np.testing.assert_allclose(logits, reference["logits"], rtol=0, atol=bound)
    assert loss == pytest.approx(float(reference["loss"]), abs=bound)
    expected = in_our_layout(reference, "gradients", arch)
    assert ours.keys() == expected.keys() == weight_shapes(run).keys()
    for name, stacked in expected.items():
        per_layer = zip(ours[name], stacked, strict=True)
        for got, want in per_layer if "/layers/" in name else [(ours[name], stacked)]:
            bound = gradient_tolerance(name) * np.abs(want).max() + 1e-6
            assert np.abs(got - want).max() <= bound * share_of_bounds, name


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("arch", ["transformer", "lstm", "rnn"])
def test_the_cpu_layers_match_in_float32(arch):
    assert_matches_reference(arch, kernels=CPU, dtype=np.float32, share_of_bounds=1)


@needs_shared
@pytest.mark.parametrize(
    "arch",
    ["lstm", *(pytest.param(arch, marks=pytest.mark.slow) for arch in ("rnn", "transformer"))],
)
def test_the_plain_layers_match_in_float64(arch):
    """One ReLU's input is 5e-7 here. In float32 these layers round it to either side of zero,
    by processor and compiler options, and the wrong side moves gradients past their bounds."""
    with jax.enable_x64():
        assert_matches_reference(arch, kernels=PLAIN, dtype=np.float64, share_of_bounds=0.05)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("arch", ["transformer", "lstm", "rnn"])
def test_an_accelerators_layers_match_in_float64(arch):
    with jax.enable_x64():
        assert_matches_reference(arch, kernels=ACCELERATOR, dtype=np.float64, share_of_bounds=0.05)


def assert_has_known_values(arch, kernels, dtype, share_of_bounds):
    known, found = json.loads(FILE.read_text())[arch], on_seeded_inputs(arch, kernels, dtype)
    assert found.keys() == known.keys()
    for name, values in known.items():
        bound = 2e-5 if name in ("logits", "loss") else gradient_tolerance(name) * values[0] + 1e-6
        assert found[name] == pytest.approx(values, abs=bound * share_of_bounds), name


@pytest.mark.parametrize("arch", ["transformer", "lstm", "rnn"])
def test_the_cpu_layers_have_our_known_values(arch):
    assert_has_known_values(arch, kernels=CPU, dtype=np.float32, share_of_bounds=1)


@pytest.mark.parametrize(
    "arch",
    ["transformer", *(pytest.param(arch, marks=pytest.mark.slow) for arch in ("lstm", "rnn"))],
)
def test_an_accelerators_layers_have_our_known_values(arch):
    assert_has_known_values(arch, kernels=ACCELERATOR, dtype=np.float32, share_of_bounds=1)


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["transformer", "lstm", "rnn"])
def test_our_known_values_are_those_of_the_plain_layers_in_float64(arch):
    with jax.enable_x64():
        assert_has_known_values(arch, kernels=PLAIN, dtype=np.float64, share_of_bounds=0.05)


@pytest.mark.parametrize(
    ("arch", "depth", "count"),
    [
        ("transformer", 2, 331_639),
        ("transformer", 12, 831_479),
        ("lstm", 2, 297_719),
        ("lstm", 12, 627_959),
        ("rnn", 2, 248_311),
        ("rnn", 12, 331_511),
    ],
)
def test_parameter_counts_are_the_papers(arch, depth, count):
    run = RunSettings.from_dotted({"model.arch": arch, "model.depth": depth})
    assert count_parameters(run, few_shot(run)) == count
