"""Which of a task's reference predictors a model follows, if it follows any."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from analysis.stats.emergence import THRESHOLD
from analysis.stats.phases import MapCell
from analysis.stats.picking import Pick
from analysis.stats.wording import counted
from search_spaces.settings.claims import Claim
from search_spaces.settings.task_description import Score, TaskDescription

CLEARLY_FURTHER = 1.5  # times as far, every other predictor has to be
_ERRORS = 2  # and further by this many standard errors


def predictors_of(task: TaskDescription, probe: str) -> dict[Score, str]:
    """Each of the probe's distances, with the predictor that it is measured to."""
    targets = {metric: task.metrics[metric].distance_to for metric in task.probes[probe].metrics}
    return {Score(probe, metric): name for metric, name in targets.items() if name}


def no_predictor(task: TaskDescription, probe: str) -> str:
    return "neither" if len(predictors_of(task, probe)) == 2 else "none of the predictors"


def followed(task: TaskDescription, probe: str, each: Pick) -> str | None:
    """The title of a predictor, or `no_predictor`. None where a distance is not stored.

    Some predictor is always the nearest, even to an untrained model, so that alone shows nothing.
    """
    names = predictors_of(task, probe)
    distances = {score: each.value(score) for score in names}
    if not names or not each.measured or not all(map(math.isfinite, distances.values())):
        return None
    nearest, *others = sorted(names, key=distances.__getitem__)

    def is_further(other: Score) -> bool:
        noise = _ERRORS * math.hypot(_error(each, nearest), _error(each, other))
        near, far = distances[nearest], distances[other]
        return far >= CLEARLY_FURTHER * near and far - near > noise

    if all(map(is_further, others)) and _has_left_chance(task, names[nearest], each):
        return task.predictors.get(names[nearest], names[nearest])
    return no_predictor(task, probe)


def followed_by_most(task: TaskDescription, picks: Sequence[Pick]) -> str | None:
    """On the ICL score's sequences, by most of a cell's seeds, as on a map."""
    return MapCell(None, None, list(picks)).kind(partial(followed, task, task.icl.probe))


def closer_is_not_following(
    task: TaskDescription, claim: Claim, picks: Sequence[Pick]
) -> Iterator[str]:
    """Of a claim that sets the distance to one predictor against that to another."""
    probe, scores = claim.of.probe, {side.score for side in claim.sides}
    if len(scores) < 2 or not scores <= predictors_of(task, probe).keys():
        return
    none = no_predictor(task, probe)
    if count := sum(followed(task, probe, each) == none for each in picks):
        share = f" in {count} of {counted(len(picks), 'seed')}" * (len(picks) > 1)
        yield (
            f"The model follows {none}{share}: it is near chance, or about as far from one "
            "predictor as from another."
        )


def _error(each: Pick, score: Score) -> float:
    curve = each.run.curve(score)
    error = float(curve.errors[curve.place_of(each.step)])
    return error if math.isfinite(error) else 0.0


def _has_left_chance(task: TaskDescription, predictor: str, each: Pick) -> bool:
    """Whether it has half of the predictor's lead over chance, in ICL or in IWL.

    A predictor that memorises may be no better than chance on fresh sequences, so either counts.
    """
    reached = []
    for score in task.learning.values():
        levels = each.run.levels(score)
        lead = task.oriented(score, levels.predictors.get(predictor, math.nan) - levels.chance)
        if lead > 0:
            own = task.oriented(score, each.value(score) - levels.chance)
            reached.append(own >= THRESHOLD * lead)
    return any(reached) or not reached
