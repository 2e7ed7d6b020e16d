"""What the data settings alone say about a probe's scores."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import LOSS, TRAIN, Score, Units
from search_spaces.tasks.few_shot.description import (
    CIWL,
    COMMON_CLASSES,
    CONTEXT_RATE,
    DESCRIPTION,
    FLIP,
    FULL_ACCURACY,
    ICL_HOLDOUT,
    ICL_NOVEL,
    ICL_TRAIN,
    IWL_COMMON,
    IWL_RARE,
)


def best_constant(schedule: Schedule, run: Mapping[str, Any], score: Score) -> float | None:
    """Of always giving the commonest right label or, for the loss, the labels' frequencies."""
    if score.probe not in DESCRIPTION.probes:  # one that a subclass adds
        return None
    score = score._replace(probe=DESCRIPTION.sequences_of(score.probe))
    if score.metric == CONTEXT_RATE and score.probe in (ICL_HOLDOUT, ICL_TRAIN):
        return 1.0  # every context shows the same labels
    if score.metric not in (FULL_ACCURACY, LOSS) or (score.probe == TRAIN and run["data.relabel"]):
        return None
    if score.probe in (ICL_HOLDOUT, ICL_TRAIN, ICL_NOVEL):
        # Novel labels change between sequences, but any label of the context does as well there.
        accuracy, loss = 1 / schedule.eval_ways, math.log(schedule.eval_ways)
    else:
        classes = range(run["data.classes"])
        by_frequency = {IWL_COMMON: classes[:COMMON_CLASSES], IWL_RARE: classes[COMMON_CLASSES:]}
        owned = 1 if score.probe in (FLIP, CIWL) else run["data.label_multiplicity"]
        accuracy, loss = _commonest_and_entropy(
            by_frequency.get(score.probe, classes),
            run["data.zipf"] if score.probe == TRAIN else 0.0,
            owned,
            run["data.labels"],
        )
        # Training asks for the label that the sequence uses; IWL probes take any of the class's.
        accuracy *= 1 if score.probe == TRAIN else owned
    return loss if score.metric == LOSS else accuracy


@functools.lru_cache(64)
def _commonest_and_entropy(
    queries: range, zipf: float, owned: int, shared_labels: int | None
) -> tuple[float, float]:
    """Of the target label, when the query's class is one of `queries` and owns `owned` labels."""
    classes = np.arange(queries.start, queries.stop)
    shares = (classes + 1.0) ** -zipf
    shares /= shares.sum()
    if shared_labels:
        firsts = np.bincount(classes % shared_labels, shares, shared_labels)
        shares = np.mean([np.roll(firsts, which) for which in range(owned)], axis=0)
        shares, owned = shares[shares > 0], 1
    return float(shares.max() / owned), float(math.log(owned) - shares @ np.log(shares))


def sampled_units(run: Mapping[str, Any], probe: str) -> Units | None:
    probe = DESCRIPTION.sequences_of(probe)
    if probe in (ICL_HOLDOUT, ICL_NOVEL):
        return Units(run["data.holdout_classes"], "held-out classes", run["data.seed"])
    if probe == ICL_TRAIN:
        return Units(run["data.classes"], "trained classes", run["data.seed"])
    return None
