"""`data.loss: all`, and the probe whose query is a copy."""

import functools

import jax
import numpy as np
import pytest

from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from tests.trainers.short_runs import SMALL, few_shot
from trainers.problem import probe_inputs
from trainers.step import Program, state_shapes
from trainers.tasks.few_shot.sequences import Sequences

ALL = SMALL | {"data.loss": "all", "data.context": 2, "data.burst": 1, "model.depth": 1}


@pytest.mark.parametrize(
    "settings",
    [{"model.tie_labels": True}, {"data.label_tokens": 2}],
    ids=["tied", "spelled"],
)
def test_each_label_has_the_loss_that_it_would_have_as_the_query(settings):
    """A query's logits come from the sequence up to its item, so no position sees its label."""
    run = RunSettings.from_dotted(ALL | {"data.novel_labels": 2} | settings)
    program, random = Program.of(run, task := few_shot(run)), np.random.RandomState(0)
    shapes = state_shapes(program, run)
    state = jax.tree.map(lambda s: random.normal(0, 0.5, s.shape).astype(s.dtype), shapes)
    items = np.float32(random.normal(size=(3, 3, 6)))
    labels = np.int32([[3, 9, 3], [16, 2, 16], [5, 17, 17]])  # 16 and 17 are novel

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def scores(length, training):
        shown = labels[:, :length]
        logits = program.apply(state, items[:, :length], shown, training=training)
        return task.score((), Sequences(shown, shown, shown), logits)

    trained, whole = scores(3, True), scores(3, False)
    as_queries = np.stack([scores(2, False)["loss"], whole.pop("loss")], axis=1)
    np.testing.assert_allclose(trained.pop("loss")[:, 1:], as_queries, rtol=1e-5)
    jax.tree.map(np.testing.assert_array_equal, trained, whole)


def test_the_default_is_no_part_of_an_id():
    plain, query, every = (
        RunSettings.from_dotted(each).run_id("")
        for each in ({}, {"data.loss": "query"}, {"data.loss": "all"})
    )
    assert plain == query != every


@pytest.mark.parametrize(
    ("labels", "icl"), [("commonest", "icl_holdout"), ("rarest", "icl_rare_labels")]
)
def test_a_copy_is_an_item_of_the_icl_probes_context_with_its_noise(labels, icl):
    task = few_shot(RunSettings.from_dotted(SMALL))
    arrays, schedule = task.arrays(), Schedule(eval_sequences=64, eval_labels=labels)
    (usual, usual_labels), (items, labels) = (
        probe_inputs(task, arrays, task.probe(name, arrays, schedule)) for name in (icl, "icl_copy")
    )
    np.testing.assert_array_equal(labels, usual_labels)
    np.testing.assert_array_equal(items[:, :-1], usual[:, :-1])
    rows, places = np.nonzero((items[:, :-1] == items[:, -1:]).all(axis=2))
    np.testing.assert_array_equal(rows, np.arange(64))
    np.testing.assert_array_equal(labels[rows, places], labels[:, -1])
    assert set(places) == set(range(8))
