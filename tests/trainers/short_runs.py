"""A few real steps from the start, without a store."""

import pytest

from search_spaces.settings.run import ARCHITECTURES, LINEAR_ATTENTIONS, RunSettings
from search_spaces.settings.schedule import Schedule
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.tasks import task_of
from trainers.tasks.few_shot.data import FewShotData
from trainers.tasks.few_shot.sources.source import Gaussian

# For tests that compile each. The linear attentions take longest at that.
EACH_ARCHITECTURE = [
    pytest.param(arch, marks=[pytest.mark.slow] * (arch in LINEAR_ATTENTIONS))
    for arch in ARCHITECTURES
]
SMALL = {
    "data.classes": 40,
    "data.labels": 16,
    "data.features": 6,
    "data.variation": 0.1,
    "model.depth": 2,
    "model.width": 8,
    "model.heads": 2,
    "model.embedding_std": 1,
    "optimizer.max_lr": 0.01,
    "optimizer.warmup_steps": 4,
    "batch_size": 8,
}
ON_IMAGES = {
    "data.classes": 8,
    "data.holdout_classes": 2,
    "data.context": 4,
    "data.burst": 2,
    "data.variation": "all",
    "data.labels": None,
    "data.augment": True,
}


def few_shot(run, source=None):
    return task_of(run, FewShotData(source or Gaussian()))


def start(settings, source=None, **schedule):
    """A pack of one run of `SMALL` with these changes."""
    run = RunSettings.from_dotted(SMALL | settings)
    schedule = Schedule(**{"eval_sequences": 16} | schedule)
    return Pack([run], Problem.build(few_shot(run, source), schedule))


def scores_after(steps, pack):
    pack.train_until(steps)
    return {f"{row.probe} {row.metric}": row.value for row in pack.evaluate()[0]}
