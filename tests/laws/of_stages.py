"""Laws of runs that start from stored weights."""

import contextlib
import functools

import jax
import numpy as np
from hypothesis import strategies as st

import orchestrator
from tests.laws.lab import CLEAR_ERRORS
from tests.laws.reading import assert_same, differences

STAGE_STEPS = 2

# What a stage may set, and the next keeps. Some of these have to be refused at some steps.
CHANGES = {
    "optimizer": [
        {"optimizer.name": "sgd"},
        {"optimizer.name": "adam"},
        {"optimizer.schedule": "cosine", "optimizer.decay_steps": 2, "optimizer.warmup_steps": 1},
    ],
    "classes": [
        {"data.classes": 16},
        {"data.holdout_classes": 8},
        {"data.seed": 1},
    ],
    "pool": [{"task.options.pool": 2}, {"task.options.seed": 1}],
}
DEEP_CHANGES = [
    {"optimizer.max_lr": 0.01},
    {"optimizer.weight_decay": 0.1},
    {"optimizer.clip_norm": 0.5},
    {"optimizer.schedule": "cosine", "optimizer.decay_steps": 5},
]
HELD_OUT = "data.seed", "data.holdout_classes", "task.options.seed"  # what decides that probe


def curricula(kind, deep):
    """The changes of each stage. A `deep` one mixes in the optimizer's."""
    changes = CHANGES[kind]
    if deep:
        mixed = st.sampled_from([*changes, *CHANGES["optimizer"], *DEEP_CHANGES])
        return st.lists(mixed, min_size=2, max_size=5, unique_by=repr)
    return st.permutations(changes)


class Stage:
    def __init__(self, lab, changes, parent=None, steps=STAGE_STEPS):
        self.lab, self.parent, self.out = lab, parent, lab.new_folder()
        self.first = parent.last if parent else 0
        self.last = self.first + steps
        inherited = parent.settings | {"start.store": parent.out.name} if parent else {}
        self.settings = inherited | changes | {"steps": self.last}
        self.reading = lab.run_alone(self.out.name, self.settings)
        [(self.run_id, self.run)] = self.reading.runs.items()

    @functools.cached_property
    def model(self):
        with self.lab.process():
            return orchestrator.load_model(self.out)

    @property
    def lineage(self):
        return [*(self.parent.lineage if self.parent else []), self]

    def at(self, step, probe):
        return self.reading.at(self.run_id, step, probe)


def check_curriculum(lab, curriculum):
    stage = Stage(lab, {})
    for changes in curriculum:
        try:
            stage = Stage(lab, changes, stage)
        except CLEAR_ERRORS:
            assert is_refusable(stage.settings | changes)
            continue
        a_stage_that_finishes_has_trained(stage)
        a_stage_begins_with_its_parents_scores(stage)
        a_stage_that_changes_nothing_equals_the_longer_run(stage)
        if lab.experiment.is_few_shot:
            no_held_out_item_was_trained_on(stage, changes)


def is_refusable(settings):
    """Whether its rate may be zero throughout, or it may hold out what was trained on."""
    return not {"optimizer.decay_steps", "data.seed", "data.holdout_classes"}.isdisjoint(settings)


def a_stage_that_finishes_has_trained(stage):
    assert stage.run["status"] == "finished"
    assert differences(_weights(stage), _weights(stage.parent))


def a_stage_begins_with_its_parents_scores(stage):
    """On the same held-out sequences, so the weights are shown them as they were."""
    if all(stage.run.get(key) == stage.parent.run.get(key) for key in HELD_OUT):
        ours, theirs = (each.at(stage.first, "icl_holdout") for each in (stage, stage.parent))
        assert_same(ours["loss"], theirs["loss"])


def a_stage_that_changes_nothing_equals_the_longer_run(stage):
    longer = Stage(stage.lab, stage.settings, stage.parent, 2 * STAGE_STEPS)
    try:
        further = Stage(stage.lab, {}, stage)
    except CLEAR_ERRORS:
        assert stage.settings["optimizer.decay_steps"] <= stage.last + 1
        return
    assert_same(_weights(further), _weights(longer))
    for probe in ("icl_holdout", "iwl"):
        assert_same(further.at(further.last, probe), longer.at(longer.last, probe))


def no_held_out_item_was_trained_on(stage, changes):
    """In training's own probe, and in the one that these changes would give the parent."""
    with stage.lab.process():
        assert not _items(stage.model, "icl_holdout") & _trained_items(stage)
        if all(key.startswith("data.") for key in changes):
            with contextlib.suppress(*CLEAR_ERRORS):
                held_out = _items(stage.parent.model, "icl_holdout", data=changes)
                assert not held_out & _trained_items(stage.parent)


def _trained_items(stage):
    return set().union(*(_items(each.model, "iwl") for each in stage.lineage))


def _items(model, probe, **options):
    """Without noise, an item is its class."""
    items = model.probe(probe, **options)[0]
    return set(map(tuple, items.reshape(-1, items.shape[-1]).round(4).tolist()))


def _weights(stage):
    return jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), stage.model.params)
