"""Adaptive search within one grid cell: TPE's next draws, and ASHA's pruning thresholds.

Draws come in waves, and each wave sees the finished curves of all earlier ones. So neither the
number of workers nor an interruption changes what is drawn or pruned.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from search_spaces.search.draws import Draw, distributions, rounded
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.search import Search
from search_spaces.settings.task_description import Metric

REDUCTION_FACTOR = 2  # at each rung, the better half goes on

PruningThresholds = dict[int, float]  # by step, the best score so far that a run needs to go on


class Performance(NamedTuple):
    """How one run did on the search's objective."""

    metric: Metric
    curve: Mapping[int, float]
    diverged: bool = False

    def best(self, until: float = math.inf) -> float:
        """Its peak, since ICL can come and go, with the sign that makes higher better."""
        values = [value for step, value in self.curve.items() if step <= until]
        place = self.metric.best(values)
        return -math.inf if place is None else self.metric.oriented(values[place])


def wave_of(search: Search, draw: int) -> range:
    """The draws that are made together with this one."""
    if draw < search.startup_draws:
        return range(search.startup_draws)
    start = draw - (draw - search.startup_draws) % search.draws_at_once
    return range(start, start + search.draws_at_once)


def propose(
    search: Search, seed: int, draws: Sequence[Draw], performances: Sequence[Sequence[Performance]]
) -> list[Draw]:
    """The wave that follows `draws`, given each one's runs. Failed runs are left out of those."""
    import optuna  # slow, and a resumed sweep does without it

    space = distributions(search)
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed + len(draws))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for values, runs in zip(draws, performances, strict=True):
        if not runs:
            continue
        # Rounding may have moved a value just beyond its range.
        params = {
            key: min(max(values[key], span.low), span.high) for key, span in search.space.items()
        }
        score = statistics.fmean(-math.inf if run.diverged else run.best() for run in runs)
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=score))
    return [rounded(study.ask(space).params) for _ in range(search.draws_at_once)]


def pruning_thresholds(
    search: Search, schedule: Schedule, earlier: Sequence[Performance]
) -> PruningThresholds:
    """ASHA's rule, against the runs of earlier waves."""
    if search.pruner != "asha":
        return {}
    grace = search.grace_steps or schedule.steps / 4
    rung = schedule.next_multiple(math.ceil(grace) - 1)
    found = {}
    while rung < schedule.steps:
        scores = sorted((run.best(rung) for run in earlier if rung in run.curve), reverse=True)
        if scores:
            found[rung] = scores[max(1, (len(scores) + 1) // REDUCTION_FACTOR) - 1]
        rung *= REDUCTION_FACTOR
    return found
