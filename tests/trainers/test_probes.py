import jax
import numpy as np
import pytest

from search_spaces.settings import DataSettings
from trainers.data.dataset import build_dataset, class_frequencies
from trainers.data.sequences import render
from trainers.data.source import Gaussian
from trainers.metrics import chance_levels, score
from trainers.probes import build_probes

SIZE = 2048


def probes(**settings):
    data = DataSettings(**{"features": 16, "variation": 0.1, "labels": 32} | settings)
    dataset = build_dataset(Gaussian(), data)
    return dataset, {probe.name: probe.sequences for probe in build_probes(dataset, data, SIZE)}


def choice_accuracy(logits, labels):
    return float(jax.jit(score)(logits, labels, labels[:, -1:])["choice_accuracy"].mean())


@pytest.mark.parametrize(
    ("name", "pool"), [("icl_holdout", (1600, 1623)), ("icl_train", (0, 1600))]
)
def test_icl_probes_hold_two_distinct_classes_four_times_each(name, pool):
    classes, _, labels = probes()[1][name]
    assert pool[0] <= classes.min() < classes.max() < pool[1]
    np.testing.assert_array_equal(np.sort(labels[:, :-1]), np.tile([0] * 4 + [1] * 4, (SIZE, 1)))
    np.testing.assert_array_equal(
        classes[:, :, None] == classes[:, None, :], labels[:, :, None] == labels[:, None, :]
    )
    assert labels[:, -1].sum() == SIZE / 2


@pytest.mark.parametrize("name", ["icl_holdout", "icl_train"])
def test_an_oracle_scores_one_and_a_context_blind_model_half(name):
    dataset, built = probes()
    labels = built[name].labels
    items = np.asarray(jax.jit(render)(jax.random.key(0), dataset, built[name]))
    nearest = np.linalg.norm(items[:, :-1] - items[:, -1:], axis=2).argmin(axis=1)
    assert choice_accuracy(np.eye(32)[labels[np.arange(SIZE), nearest]], labels) == 1

    assert choice_accuracy(np.zeros((SIZE, 32)), labels) == 0.5
    assert choice_accuracy(np.tile(np.arange(32.0), (SIZE, 1)), labels) == 0.5
    from_query = items[:, -1] @ np.random.RandomState(0).standard_normal((16, 32))
    by_position = [np.eye(32)[labels[:, position]] for position in range(8)]
    for logits in (from_query, *by_position):
        assert choice_accuracy(logits, labels) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("zipf", [0, 1, 3])
def test_iwl_probes_keep_the_query_out_of_the_context(zipf):
    built = probes(zipf=zipf)[1]
    for name, (low, high) in {
        "iwl": (0, 1600),
        "iwl_common": (0, 10),
        "iwl_rare": (10, 1600),
    }.items():
        classes, _, labels = built[name]
        assert not (classes[:, :-1] == classes[:, -1:]).any()
        assert low <= classes[:, -1].min() <= classes[:, -1].max() < high
        assert classes[:, -1].mean() == pytest.approx((low + high - 1) / 2, rel=0.06)
        assert classes.max() < 1600
        np.testing.assert_array_equal(labels, classes % 32)
    frequencies = class_frequencies(DataSettings(zipf=zipf))
    classes = built["iwl_common"].classes
    share = (classes[classes[:, -1] == 0, :-1] == 1).mean()
    assert share == pytest.approx(frequencies[1] / (1 - frequencies[0]), abs=0.04)


def test_probes_depend_on_the_data_seed_and_not_on_burstiness():
    classes = probes()[1]["icl_train"].classes
    np.testing.assert_array_equal(probes(p_bursty=0)[1]["icl_train"].classes, classes)
    assert (probes(seed=1)[1]["icl_train"].classes != classes).any()


def test_the_metrics_differ_as_defined():
    labels = np.array([[0, 1, 0], [0, 1, 0], [0, 1, 0]])
    logits = np.log(np.array([[4, 2, 1, 1], [2, 1, 4, 1], [1, 4, 2, 1]]) / 8)
    scores = jax.device_get(jax.jit(score)(logits, labels, np.array([[0, 3], [0, 2], [0, 3]])))
    assert scores["choice_accuracy"].tolist() == [1, 1, 0]
    assert scores["full_accuracy"].tolist() == [1, 1, 0]
    assert scores["context_rate"].tolist() == [1, 0, 1]
    np.testing.assert_allclose(scores["loss"], np.log([2, 4, 8]), rtol=1e-6)
    assert chance_levels(outputs=32, right_labels=4, context_labels=2) == {
        "choice_accuracy": 0.5,
        "full_accuracy": 0.125,
        "context_rate": 0.0625,
        "loss": pytest.approx(np.log(32)),
    }
