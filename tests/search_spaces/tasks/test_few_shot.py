"""The best constant answer, against every constant answer on the real sequences."""

import jax
import numpy as np
import pytest

from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import Score
from search_spaces.tasks.few_shot import best_constant
from tests.trainers.short_runs import few_shot

SCHEDULE = Schedule(eval_sequences=20_000, eval_ways=4)


@pytest.mark.parametrize(
    "data",
    [
        {"labels": 8, "zipf": 1.5},
        {"labels": 16, "label_multiplicity": 3},
        {"label_multiplicity": 3},
    ],
)
def test_no_label_does_better_and_one_does_as_well(data):
    data = {"classes": 21, "features": 2} | data
    run = RunSettings.from_dotted({f"data.{key}": value for key, value in data.items()})
    task = few_shot(run)
    arrays = task.arrays()
    sample = jax.jit(task.sample, static_argnums=2)
    icl = "icl_holdout", "icl_train", "icl_copy"
    for probe in ("train", "every label", *icl, "iwl", "iwl_common", "iwl_rare", "flip"):
        if probe in ("train", "every label"):
            labels = np.asarray(sample(jax.random.key(0), arrays, 20_000).labels)
            probe, targets = "train", labels[:, -1] if probe == "train" else labels.ravel()
            right = targets[:, None]
        else:
            sequences = task.probe(probe, arrays, SCHEDULE).sequences
            targets, right = sequences.labels[:, -1], sequences.answers
        shares = np.unique(targets, return_counts=True)[1] / len(targets)
        accuracy = max((right == label).any(axis=1).mean() for label in np.unique(right))
        for metric, best in {"full_accuracy": accuracy, "loss": -shares @ np.log(shares)}.items():
            level = best_constant(SCHEDULE, run.dotted(), Score(probe, metric))
            assert level == pytest.approx(best, abs=0.012, rel=0.01), (probe, metric)
