"""`model.score`: the stored rows, and what the store never asked."""

import numpy as np
import pytest
from scipy.special import log_softmax

import analysis
from orchestrator import InputError, load_model
from tests.orchestrator.reopen.plain_forward import forward
from tests.orchestrator.reopen.random_models import random_model


def model_of(*sets):
    return random_model("model.depth=1", *sets)


def plain_loss(model, items, labels, **edit):
    logits = forward(model, items, labels, **edit)[0]
    return -log_softmax(logits, axis=1)[np.arange(len(labels)), labels[:, -1]].mean()


def test_the_defaults_give_what_a_release_stored(out):
    results, model = analysis.load(out), load_model(out, "05a8")

    def stored(table):
        rows = table.to_pylist()
        return [row for row in rows if row["run_id"].startswith("05a8") and row["step"] == 40]

    for probe in ("icl_holdout", "iwl"):
        rows = [row for row in stored(results.metrics) if row["probe"] == probe]
        assert model.score(probe) == pytest.approx({row["metric"]: row["value"] for row in rows})
    heads = model.score("heads")
    for row in stored(results.heads):
        for column in ("previous_token", "induction"):
            assert heads[column][row["layer"], row["head"]] == pytest.approx(row[column], abs=1e-6)


def test_other_shots_and_ways_are_other_sequences():
    model = model_of()
    items, labels = model.probe(shots=3, ways=4)
    assert labels.shape == (8, 13)  # each answer equally often
    assert (np.sort(labels[:, :-1]) == np.arange(4).repeat(3)).all()
    loss = pytest.approx(plain_loss(model, items, labels), rel=1e-5)
    assert model.score(shots=np.int64(3), ways=4)["loss"] == loss


def test_own_sequences_and_a_patch_for_each_are_scored_across_batches():
    model, random = model_of(), np.random.RandomState(0)
    inputs = random.normal(size=(130, 5, 3)), random.randint(5, size=(130, 5))
    assert model.score(inputs)["loss"] == pytest.approx(plain_loss(model, *inputs), rel=1e-5)

    values = random.normal(size=(130, 2, 9, 4))
    loss = plain_loss(model, *inputs, edit=lambda name, x: values if name.endswith("values") else x)
    patched = model.patch({"layer0.values": values})
    assert patched.score(inputs)["loss"] == pytest.approx(loss, rel=1e-5)


def test_other_data_is_a_source_or_settings(tmp_path):
    model = model_of()
    exact, _ = model.probe(data={"data.variation": "single"})
    assert len(np.unique(exact[0], axis=0)) == 2

    vectors = np.random.RandomState(0).normal(size=(30, 1, 3)).astype(np.float32)
    np.save(tmp_path / "few.npy", vectors)
    data = {"data.source": tmp_path / "few.npy", "data.features": None, "data.variation": "all"}
    items, labels = model.probe(data=data)
    assert np.isin(items, vectors).all()
    loss = pytest.approx(plain_loss(model, items, labels), rel=1e-5)
    assert model.score(data=data)["loss"] == loss

    by_class = model_of("data.labels=null")  # so its head depends on how many classes there are
    assert by_class.probe(data=tmp_path / "few.npy")[0].shape == (6, 5, 3)
    with pytest.raises(InputError, match="Only icl_holdout can be scored"):
        by_class.score("iwl", data=tmp_path / "few.npy")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"probe": "icl"}, "Did you mean icl_copy or icl_holdout or"),
        ({"probe": "train"}, "has no fixed sequences"),
        ({"probe": "icl_novel"}, "needs data.novel_labels"),
        ({"probe": "iwl", "shots": 1}, "iwl is the same whatever they are"),
        ({"shots": 0}, "shots: 0 should be greater"),
        ({"ways": 6, "shots": 1}, "data.labels=5 with eval_ways=6"),
        ({"data": {"model.depth": 2}}, "not a setting of the data"),
        ({"data": {"data.features": 4}}, "does not fit this model"),
        ({"probe": (np.zeros((1, 2, 3)), [[0, 99]])}, "99 is unknown"),
        ({"probe": (np.zeros((1, 2, 3)), [[0, 0]]), "shots": 1}, "apply to a named probe"),
        ({"probe": np.zeros((1, 2, 3))}, "missing a required argument: 'labels'"),
    ],
)
def test_what_cannot_be_scored_is_refused(asked, message):
    with pytest.raises(InputError, match=message):
        model_of().score(**asked)


def test_learned_positions_end_with_the_training_context():
    model = model_of("model.positions=learned")
    with pytest.raises(InputError, match="learned positions end where"):
        model.score(shots=3)
    with pytest.raises(InputError, match="11 tokens, and learned positions end at 9"):
        model(np.zeros((1, 6, 3)), np.zeros((1, 6), int))


@pytest.mark.parametrize(
    ("task", "sets"),
    [
        ("regression", ("task.options.context=3", "task.options.pool=2")),
        ("few_shot", ("data.label_tokens=2", "data.labels=9")),
    ],
)
def test_every_call_works_on_another_task(task, sets):
    model = random_model("model.depth=1", *sets, task=task)
    inputs, metric = model.probe(), model._probes.sweep.task.icl.metric
    without = model.ablate([(0, 1)])
    assert without.score()["loss"] != pytest.approx(model.score()["loss"])
    assert model.score("ablations")["icl_without"][0, 1] == pytest.approx(without.score()[metric])
    figure = model.attention_figure(*inputs, sequence=1, heads=[(0, 1)])
    weights = model.attention(*inputs)[0, 1, 1]
    np.testing.assert_array_equal(np.nan_to_num(figure.data[0].z), weights)
    assert len(figure.layout.xaxis.ticktext) == len(weights)


def test_iwl_is_scored_only_on_the_pool_that_was_trained_on():
    sets = ("model.depth=1", "task.options.context=3", "task.options.pool=2")
    model = random_model(*sets, task="regression")
    assert len(model.probe("iwl", data={"task.options.pool": 1})[0]) == 6
    for data in ({"task.options.pool": 3}, {"task.options.seed": 1}):
        with pytest.raises(InputError, match="iwl asks about what the weights were trained on"):
            model.score("iwl", data=data)
