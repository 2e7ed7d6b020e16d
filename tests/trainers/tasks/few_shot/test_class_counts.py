"""Class counts that leave the model's shape alone share their compiled code."""

import logging

import jax
import numpy as np
import pytest

from search_spaces.settings.run import RunSettings
from tests.trainers.short_runs import SMALL, few_shot, scores_after, start
from trainers.tasks.few_shot.dataset import build_dataset
from trainers.tasks.few_shot.sources.source import Gaussian


def test_another_class_count_compiles_nothing(caplog):
    small = {"model.arch": "rnn", "model.depth": 1, "model.width": 6}
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        few = scores_after(2, start(small))
        assert "Compiling" in caplog.text
        caplog.clear()
        many = scores_after(2, start(small | {"data.classes": 3000}))
    assert "Compiling" not in caplog.text
    assert few["train loss"] != many["train loss"]


@pytest.mark.parametrize("data", [{"data.zipf": 0}, {"data.zipf": 3, "data.classes": 5000}])
def test_the_added_rows_change_no_sequence(data):
    run = RunSettings.from_dotted(SMALL | data)
    task, key = few_shot(run), jax.random.key(0)
    drawn = jax.jit(lambda arrays: task.render(key, arrays, task.sample(key, arrays, 512)))
    plain = build_dataset(Gaussian(), run.data)
    assert len(task.arrays().thresholds) > len(plain.thresholds)
    for ours, theirs in zip(drawn(task.arrays()), drawn(plain), strict=True):
        np.testing.assert_array_equal(ours, theirs)
