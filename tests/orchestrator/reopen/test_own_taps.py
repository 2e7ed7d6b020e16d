"""An own module that names its activations has the tools of the transformer."""

import json
import shutil

import flax.linen as nn
import jax
import numpy as np
import pytest

import analysis
from analysis.store.files import Store
from orchestrator import InputError, load_model
from orchestrator.reopen.added_scores import add_probes
from tests.orchestrator.in_process import work
from tests.orchestrator.reopen.random_models import FEW_SHOT, SMALL, random_model
from tests.trainers.models import own_attention
from trainers import check_architecture, tap


def naming(names):
    return random_model(
        f"model.arch={own_attention.__name__}:Attention", f"model.options.names={names}"
    )


def test_a_pattern_alone_gives_attention_ablation_and_patching():
    model, by_output = naming("pattern"), naming("heads_update")
    inputs = model.probe()
    assert model.attention(*inputs).shape == (2, 6, 3, 9, 9)
    without = model.ablate([(1, 2)])(*inputs)
    assert np.abs(without - model(*inputs)).max() > 0.01
    np.testing.assert_allclose(without, by_output.ablate([(1, 2)])(*inputs), atol=1e-5)
    previous = np.eye(9, k=-1)[None, None]
    scores = model.patch({"layer1.pattern": previous}, heads=[2]).score("heads")["previous_token"]
    assert (scores == 1).tolist() == [[False] * 3, [False, False, True]]
    with pytest.raises(InputError, match="mean needs each head's output"):
        model.ablate([(1, 2)], by="mean")
    with pytest.raises(InputError, match=r"no attention that we can read. Name it"):
        by_output.attention(*inputs)
    with pytest.raises(InputError, match=r"there is no 2. Give numbers from 0 to 1"):
        by_output.ablate(layers=[2])


def test_a_subclass_of_the_transformer_adds_names_to_its_own():
    model = random_model(f"model.arch={own_attention.__name__}:Gated", "model.depth=2")
    seen = model.patch({"layer1.gate": 0}).activations(*model.probe(), names="*.neurons")
    assert [each.any() for each in seen.values()] == [True, False]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: jax.jit(lambda y: tap("stream", y))(x), "inside a scan, remat, vmap or jit"),
        (lambda x: tap("pattern", x), r"should be \(batch=1, heads, positions=5, positions=5\)"),
        (lambda x: tap("stream", x.swapaxes(0, 1)), r"should be \(batch=1, positions=5, features"),
        (lambda x: tap("layer0.stream", x), "should be one word"),
    ],
)
def test_what_could_not_be_replaced_is_refused(body, message):
    class Mine(nn.Module):
        def __call__(self, x):
            return body(x)

    with pytest.raises(InputError, match=message):
        check_architecture(Mine(), width=4, time=5)


@pytest.mark.slow
def test_its_heads_are_scored_in_training_and_afterwards(tmp_path):
    shutil.copy(own_attention.__file__, tmp_path / "mine.py")
    sweep = SMALL | FEW_SHOT | {"model.arch": "mine:Attention", "steps": 2, "probes": ["heads"]}
    file, out = tmp_path / "sweep.yaml", tmp_path / "out"
    file.write_text(json.dumps(sweep | {"grid": {"model.options.names": ["pattern", "update"]}}))
    work(file, out)
    add_probes(Store.at(out), ["ablations"], None, pytest.fail)
    results = analysis.load(out)
    assert results.runs["status"].to_pylist() == ["finished"] * 2
    model = load_model(out, {"model.options.names": "pattern"})
    for column, scores in model.score("ablations").items():
        np.testing.assert_allclose(results.heads[column], scores.ravel(), atol=1e-6)
    assert len(model.attention_figure(*model.probe()).data) == 6
    assert analysis.figures.attention_heads(results)
    shutil.rmtree(out / "heads")
    assert analysis.load(out).runs["status"].to_pylist() == ["interrupted", "finished"]
