"""That every setting has a say in what is learned."""

import functools

import pytest

from search_spaces.settings.run import RUN_DEFAULTS
from tests.trainers.short_runs import ON_IMAGES, SMALL, scores_after, start

OTHER_VALUES = {
    "data.classes": 41,
    "data.holdout_classes": 22,
    "data.zipf": 1,
    "data.p_bursty": 0.2,
    "data.label_multiplicity": 2,
    "data.labels": 15,
    "data.variation": "single",
    "data.features": 5,
    "data.context": 4,
    "data.burst": 2,
    "data.relabel": True,
    "data.novel_labels": 2,
    "data.label_tokens": 2,
    "data.loss": "all",
    "data.seed": 1,
    "model.arch": "rnn",
    "model.depth": 2,
    "model.width": 4,
    "model.heads": 1,
    "model.embedding_std": 0.5,
    "model.scale_residuals": True,
    "model.attention_only": True,
    "model.positions": "none",
    "model.tie_labels": True,
    "model.dropout": 0.5,
    "optimizer.name": "sgd",
    "optimizer.b1": 0,
    "optimizer.b2": 0,
    "optimizer.schedule": "constant",
    "optimizer.max_lr": 0.02,
    "optimizer.warmup_steps": 0,
    "optimizer.weight_decay": 0.5,
    "optimizer.clip_norm": 1e-6,
    "batch_size": 4,
    "precision": "bfloat16",
    "seed": 1,
}
# One of each kind, and those that compile nothing new. The others take five seconds each.
QUICK = {
    "data.zipf",
    "model.width",
    "optimizer.b1",
    "optimizer.max_lr",
    "optimizer.warmup_steps",
    "seed",
}
SHALLOW = {"model.depth": 1, "data.context": 3, "data.burst": 1, "optimizer.warmup_steps": 1.5}


def training_loss(settings, source=None):
    pack = start(SHALLOW | settings, source)
    pack.train_until(3)
    return float(pack.states[0].train_sums["loss"])


@functools.cache
def unchanged():
    return training_loss({})


def test_no_run_setting_is_left_out_below():
    tested_apart = {"data.augment", "data.image_size", "optimizer.decay_steps", "task.name"}
    tested_apart.add("matmul_precision")  # on the lowered program, since a CPU has only one
    tested_apart.add("interventions")
    tested_apart.add("model.parameters")  # the driver makes a width of it
    assert {*OTHER_VALUES, *tested_apart} == set(RUN_DEFAULTS)
    assert all((RUN_DEFAULTS | SMALL | SHALLOW)[key] != new for key, new in OTHER_VALUES.items())


@pytest.mark.parametrize(
    "key",
    [key if key in QUICK else pytest.param(key, marks=pytest.mark.slow) for key in OTHER_VALUES],
)
def test_every_run_setting_changes_the_outcome(key):
    assert training_loss({key: OTHER_VALUES[key]}) != pytest.approx(unchanged(), rel=1e-5)


def test_the_end_of_the_decay_changes_the_outcome():
    cosine = {"optimizer.schedule": "cosine"}
    early, late = (training_loss(cosine | {"optimizer.decay_steps": end}) for end in (2, 100))
    assert early != pytest.approx(late, rel=1e-5)


@pytest.mark.slow
def test_augmentation_changes_the_outcome(images):
    plain = ON_IMAGES | {"data.classes": 4, "data.labels": 4}
    first, second = (start(plain | {"data.augment": on}, images) for on in (False, True))
    assert scores_after(1, first) != scores_after(1, second)


def test_the_seed_sets_the_initial_weights():
    first, second = (start(SHALLOW | {"seed": seed}).states[0].params for seed in (0, 1))
    assert (first["head"]["kernel"] != second["head"]["kernel"]).all()
