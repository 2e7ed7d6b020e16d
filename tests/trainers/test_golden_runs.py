"""Losses of short runs from step 0, as the first release computed them.

A change here changes what a stored run id means, so mend the code and not the values.
"""

import json
from pathlib import Path

import pytest

from tests.trainers.short_runs import ON_IMAGES, scores_after, start

GOLDEN = Path(__file__).with_name("golden_losses.json")
FIRST_RELEASED = ("transformer", "lstm", "rnn", "gru", "ssm")
ON_VECTORS = {arch: {"model.arch": arch} for arch in FIRST_RELEASED} | {
    "every option": {
        "data.zipf": 1,
        "data.label_multiplicity": 2,
        "data.novel_labels": 2,
        "seed": 3,
        "model.positions": "learned",
        "model.tie_labels": True,
        "model.scale_residuals": True,
        "optimizer.weight_decay": 0.5,
        "optimizer.clip_norm": 0.5,
        "data.seed": 1,
    }
}
ENCODERS = {
    "whitened images": ON_IMAGES | {"model.arch": "rnn"},
    "ResNet": ON_IMAGES | {"model.arch": "rnn", "data.features": None, "batch_size": 2},
}


def losses(steps, pack):
    return {name: v for name, v in scores_after(steps, pack).items() if name.endswith("loss")}


@pytest.mark.parametrize("name", ON_VECTORS)
def test_each_architecture(name):
    found = losses(12, start(ON_VECTORS[name]))
    assert found == pytest.approx(json.loads(GOLDEN.read_text())[name], rel=1e-4)


@pytest.mark.parametrize("name", ENCODERS)
def test_each_image_encoder(name, images):
    """The ResNet's probes see its running statistics, so this covers their update too."""
    found = losses(3, start(ENCODERS[name], images))
    assert found == pytest.approx(json.loads(GOLDEN.read_text())[name], rel=1e-3)
