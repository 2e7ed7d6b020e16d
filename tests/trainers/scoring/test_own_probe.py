"""The levels and the error of an own probe, against those of the probe that it was made from."""

import itertools
import math
import sys
import types

import jax
import numpy as np
import pytest

from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from tests.trainers.short_runs import SMALL, few_shot
from tests.trainers.tasks.every_task import small_task
from trainers import Markov
from trainers.problem import build_probe
from trainers.scoring.lineage import Source, trace_lineage
from trainers.scoring.rows import probe_rows, standard_error
from trainers.tasks.few_shot.metrics import constant_scores

SIZE = 256
SCHEDULE = Schedule(eval_sequences=SIZE, probes=("made:mine",))
ORDER = np.random.RandomState(0).permutation(SIZE)


@pytest.fixture
def build(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def built(task, arrays, function):
        monkeypatch.setitem(sys.modules, "made", types.SimpleNamespace(mine=function))
        return build_probe(task, "mine", arrays, SCHEDULE)

    return built


@pytest.fixture(scope="module")
def classes():
    task = few_shot(RunSettings.from_dotted(SMALL | {"data.label_multiplicity": 2}))
    return task, jax.device_get(task.arrays())


def rows_of(task, probe, values, name="mine"):
    scores = dict.fromkeys(task.metrics_of(name), values) | dict.fromkeys(
        task.chance_reads, np.full(len(values), 2.0)
    )
    return {row.metric: row for row in probe_rows(task, 0, name, probe, scores)}


def noisy(items, scale, random):
    return items + random.normal(scale=scale, size=items.shape)


def with_noisy_query(items, random):
    return np.hstack([items[:, :-1], noisy(items[:, -1:], 9, random)])


@pytest.mark.parametrize(
    ("rows", "change"),
    [
        (np.arange(SIZE - 2), lambda items, _: items),
        (ORDER, lambda items, _: items),
        (np.tile(ORDER[:40], 5), lambda items, _: items),
        (ORDER[:200], with_noisy_query),
        (ORDER, lambda items, random: noisy(items, 0.01, random)),
        (np.arange(SIZE), lambda items, random: noisy(items, 9, random)),
    ],
)
def test_each_sequence_keeps_its_classes_wherever_it_goes(classes, build, rows, change):
    def function(probe, random):
        items, labels = probe()
        return change(items[rows], random), labels[rows]

    task, arrays = classes
    units = build_probe(task, "icl_holdout", arrays, SCHEDULE).units[rows]
    values = np.sin(units).sum(axis=1)
    row = rows_of(task, build(*classes, function), values)["loss"]
    assert (row.error, row.units) == pytest.approx(standard_error(values, units))
    assert row.error > 1.5 * standard_error(values)[0]


def test_sequences_that_cannot_be_traced_count_as_few_as_their_classes_allow(classes, build):
    def function(probe, random):
        items, labels = probe()
        return noisy(items[ORDER], 9, random), labels[ORDER]

    values = np.random.RandomState(0).normal(size=SIZE)
    row = rows_of(classes[0], build(*classes, function), values)["loss"]
    assert (row.error, row.units) == pytest.approx((values.std(ddof=1) / math.sqrt(11), 11))


def test_repeats_of_independent_sequences_count_once_and_mixtures_rest_on_both():
    x = np.random.RandomState(0).normal(size=(50, 4, 3)).astype(np.float32)
    sources = {"fresh": Source((x,), None)}
    assert len(np.unique(trace_lineage((np.tile(x[:5], (9, 1, 1)),), sources).units)) == 5
    assert len(np.unique(trace_lineage((np.tile(x[:5], (9, 1, 1)),), {}).units)) == 5
    assert (
        trace_lineage((x[9:] + 0.01,), {"unused": Source((-x,), None)} | sources).origin == "fresh"
    )
    mixed = trace_lineage((np.hstack([x[1:, :2], x[:-1, 2:]]),), sources)
    assert [len(set(a) & set(b)) for a, b in itertools.pairwise(mixed.units)] == [1] * 48


@pytest.mark.parametrize("rows", [np.arange(SIZE), ORDER, ORDER[2:]])
def test_every_label_of_a_class_stays_right_in_a_probe_made_from_iwl(classes, build, rows):
    task, arrays = classes
    own = build(*classes, lambda probe, _: [each[rows] for each in probe("iwl")])
    iwl = build_probe(task, "iwl", arrays, SCHEDULE)
    assert (own.sequences.answers == iwl.sequences.answers[rows]).all()
    row = rows_of(task, own, np.zeros(len(rows)))["full_accuracy"]
    assert (row.chance, row.origin) == (2 / 16, "iwl")
    best = max((own.sequences.answers == label).any(axis=1).mean() for label in range(16))
    assert row.constant == (None if len(rows) == SIZE else best)


def test_a_lopsided_probe_has_the_level_of_its_commonest_answer(classes, build):
    def function(probe, _):
        items, labels = probe()
        kept = (labels[:, -1] == 0) | (np.arange(SIZE) < 64)
        return items[kept], labels[kept]

    rows = rows_of(classes[0], build(*classes, function), np.zeros(160))
    entropy = -0.8 * math.log(0.8) - 0.2 * math.log(0.2)
    assert {metric: row.constant for metric, row in rows.items()} == pytest.approx(
        {"choice_accuracy": 0.8, "full_accuracy": 0.8, "context_rate": 1, "loss": entropy}
    )


def test_many_labels_have_a_level_only_where_an_order_of_them_tells():
    pairs = np.random.RandomState(0).permutation(2048).reshape(-1, 2)
    for labels, level in [
        (np.c_[pairs, pairs[:, 0]], 0.5),
        (np.c_[pairs[:, 0] % 8, 8 + pairs[:, 1] % 8, pairs[:, 0] % 8], 1),
    ]:
        found = constant_scores(labels, labels[:, -1:], 2048)["choice_accuracy"]
        assert found == pytest.approx(level, abs=0.001)
    novel = np.c_[pairs, pairs[:, 0]] + 10
    found = constant_scores(novel, novel[:, -1:], 10)
    assert (found["full_accuracy"], found["loss"]) == pytest.approx((0.5, math.log(2)))


def test_the_level_of_a_changed_probe_is_fitted_for_any_task(build, tmp_path):
    task = small_task("regression", tmp_path)
    shifted = build(task, task.arrays(), lambda probe, _: (probe()[0], probe()[1] + 5))
    y = shifted.sequences.shown[1]
    assert shifted.constants["loss"] == pytest.approx(y.var(axis=0).mean() / 3, rel=1e-4)

    def mostly_sevens(probe, _):
        tokens, answers = probe()
        answers[:192], answers[192:] = 7, 3
        return tokens, answers

    task = small_task("own", tmp_path)
    rows = rows_of(task, build(task, task.arrays(), mostly_sevens), np.zeros(SIZE))
    entropy = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    assert (rows["recalled"].chance, rows["recalled"].constant) == (1 / 32, 0.75)
    assert rows["loss"].constant == pytest.approx(entropy, rel=1e-3)


def test_no_level_is_fitted_where_free_outputs_could_lower_the_loss_without_end(build):
    class OfLogs(Markov):
        def loss(self, outputs, states):
            return -(outputs * jax.nn.one_hot(states[:, 1:], self.states)).sum(axis=2)

    task = OfLogs(states=4, length=5, pool=3, seed=0)
    backwards = build(task, task.arrays(), lambda probe, _: probe()[0][:, ::-1])
    assert math.isnan(backwards.constants["loss"])


def test_a_task_that_sets_chance_beyond_a_constant_answer_keeps_that_bar(build, tmp_path):
    recall = small_task("own", tmp_path)

    class Strict(type(recall)):
        def chance(self, probe, means):
            return {"recalled": 1 / self.pairs}

    own = build(Strict(), recall.arrays(), lambda probe, _: [each[2:] for each in probe()])
    assert rows_of(Strict(), own, np.zeros(SIZE - 2))["recalled"].constant == 1 / 4
