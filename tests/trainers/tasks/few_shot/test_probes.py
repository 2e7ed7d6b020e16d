import jax
import numpy as np
import pytest

from search_spaces.settings.run import DataSettings, RunSettings
from search_spaces.settings.schedule import Schedule
from tests.trainers.short_runs import few_shot
from trainers.problem import Problem
from trainers.tasks.few_shot.dataset import class_frequencies
from trainers.tasks.few_shot.metrics import chance_levels, score, score_heads
from trainers.tasks.few_shot.sequences import render

SIZE = 2048
SCHEDULE = Schedule(eval_sequences=SIZE)


def problem(schedule=SCHEDULE, **settings):
    data = DataSettings(**{"features": 16, "variation": 0.1, "labels": 32} | settings)
    return Problem.build(few_shot(RunSettings(data=data)), schedule)


def probes(schedule=SCHEDULE, **settings):
    _, dataset, built, _ = problem(schedule, **settings)
    return dataset, {name: probe.sequences for name, probe in built.items()}


def choice_accuracy(logits, labels):
    return float(jax.jit(score)(logits, labels, labels[:, -1:])["choice_accuracy"].mean())


@pytest.mark.parametrize(
    ("name", "pool"), [("icl_holdout", (1600, 1623)), ("icl_train", (0, 1600))]
)
def test_icl_probes_hold_two_distinct_classes_four_times_each(name, pool):
    classes, _, labels, *_ = probes()[1][name]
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
        classes, _, labels, *_ = built[name]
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


def test_ways_and_shots_are_settings():
    schedule = Schedule(eval_sequences=3000, eval_ways=5, eval_shots=2)
    classes, _, labels, *_ = probes(schedule, holdout_classes=6)[1]["icl_holdout"]
    assert (np.sort(labels[:, :-1]) == np.repeat(np.arange(5), 2)).all()
    assert (
        (classes[:, :, None] == classes[:, None]) == (labels[:, :, None] == labels[:, None])
    ).all()
    assert np.bincount(labels[:, -1]).tolist() == [600] * 5
    assert np.bincount(classes[labels == 4] - 1600) / (labels == 4).sum() == pytest.approx(
        [1 / 6] * 6, abs=0.03
    )


CONTRASTS = Schedule(eval_sequences=SIZE, probes=["flip", "ciwl"])


def test_further_probes_leave_the_others_alone():
    np.testing.assert_equal(probes(CONTRASTS, novel_labels=4)[1]["iwl"], probes()[1]["iwl"])


def test_flip_sets_the_context_against_the_weights():
    classes, _, labels, *_ = probes(CONTRASTS)[1]["flip"]
    same = classes[:, :-1] == classes[:, -1:]
    assert (same.sum(axis=1) == 4).all()
    assert (labels[:, :-1][same].reshape(-1, 4) == labels[:, -1:]).all()
    assert choice_accuracy(np.eye(32)[classes[:, -1] % 32], labels) == 0


def test_ciwl_can_be_solved_only_from_the_weights():
    classes, _, labels, *_ = probes(CONTRASTS)[1]["ciwl"]
    assert not (classes[:, :-1] == classes[:, -1:]).any()
    assert ((labels[:, :-1] == labels[:, -1:]).sum(axis=1) == 4).all()
    assert choice_accuracy(np.eye(32)[classes[:, -1] % 32], labels) == 1
    assert choice_accuracy(np.zeros((SIZE, 32)), labels) == pytest.approx(0.5, abs=0.04)


def test_novel_labels_lie_beyond_those_of_training():
    classes, _, labels, *_ = probes(novel_labels=4)[1]["icl_novel"]
    assert set(labels.ravel()) == {32, 33, 34, 35}
    assert (
        (classes[:, :, None] == classes[:, None]) == (labels[:, :, None] == labels[:, None])
    ).all()


@pytest.mark.parametrize(("noise", "expected"), [(0.1, 1), (1000, 0.5)])
def test_nearest_neighbour_matching_fails_as_noise_drowns_the_classes(noise, expected):
    found = {(row[0], row[1:3]): row.value for row in problem(variation=noise).baselines()}
    scores = [(probe, "choice_accuracy") for probe in ("icl_holdout", "icl_train")]
    assert found == pytest.approx({("nearest_neighbour", s): expected for s in scores}, abs=0.04)


def test_head_scores_find_a_built_induction_circuit():
    labels = probes()[1]["icl_holdout"].labels[:50]
    weights = np.zeros((1, 50, 3, 17, 17))
    weights[0, :, 0] = np.eye(17, k=-1)
    weights[0, :, 1, -1, 1::2] = (labels[:, :-1] == labels[:, -1:]) / 4
    weights[0, :, 2, -1, 1::2] = 1 / 8  # every label alike, which says nothing
    scores = np.asarray(score_heads(weights, labels)).mean(axis=0)[0]
    np.testing.assert_allclose(scores[:, 0], [1, 0, 0], atol=1e-6)
    np.testing.assert_allclose(scores[1:, 1], [1, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "ways", "rarest"),
    [
        ({"labels": None}, 2, {1598, 1599}),
        ({"labels": None, "label_multiplicity": 3}, 4, {1596, 1597, 1598, 1599}),
        ({"classes": 1602}, 2, {30, 31}),  # whose last two classes share the commonest labels
        ({"classes": 20}, 2, {18, 19}),
    ],
)
def test_rare_label_probes_change_nothing_but_the_labels(settings, ways, rarest):
    schedule = Schedule(eval_sequences=64, eval_ways=ways, eval_labels="rarest")
    built = problem(schedule, zipf=1, **settings).probes
    for name, original in [
        ("icl_rare_labels", "icl_holdout"),
        ("icl_train_rare_labels", "icl_train"),
    ]:
        labels, answers = built[name].sequences.labels, built[name].sequences.answers
        usual = built[original].sequences
        assert set(labels.flat) == rarest
        assert len(set(zip(labels.flat, usual.labels.flat, strict=True))) == ways
        assert (answers == labels[:, -1:]).all()
        np.testing.assert_equal(
            built[name]._replace(sequences=built[name].sequences[:2]),
            built[original]._replace(sequences=usual[:2]),
        )
