"""What removing one attention head does to a score, and whether that is more than noise."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from analysis.stats.evidence import NEAR_CHANCE
from analysis.stats.intervals import ALPHA, Interval, Sample, difference, probe_half_widths
from analysis.stats.scored_runs import ScoredRun
from search_spaces.settings.task_description import Score, TaskDescription


class Effect(NamedTuple):
    layer: int
    head: int
    role: str  # icl or iwl
    change: Interval  # the score without the head, less the score with it

    @property
    def is_clear(self) -> bool:
        return self.change.has_width and not self.change.low <= 0 <= self.change.high


class Ablation(NamedTuple):
    """Of one run at one step."""

    step: int
    effects: list[Effect]
    at_chance: bool  # whether the whole model's ICL is no better than that

    def ranked(self, role: str) -> list[Effect]:
        """The clear effects on that score, the largest first."""
        clear = (each for each in self.effects if each.role == role and each.is_clear)
        return sorted(clear, key=lambda each: -abs(each.change.effect))


def last_ablation(
    task: TaskDescription, run: ScoredRun, rows: Sequence[Mapping[str, Any]]
) -> Ablation | None:
    """At the last step that has the scores with and without heads. `rows` are the run's heads.

    Intervals hold for all heads and scores together: among 48 heads, two would stand out by luck.
    """
    steps = {row["step"] for row in rows if row["icl_without"] is not None}
    steps = steps.intersection(*(run.curve(each).steps.tolist() for each in task.learning.values()))
    if not steps:
        return None
    step, effects = max(steps), []
    rows = [row for row in rows if row["step"] == step]
    alpha = ALPHA / len(rows) / len(task.learning)
    for role, score in task.learning.items():
        whole = _sample(task, run, score, step)
        for row in rows:
            if (value := row[f"{role}_without"]) is not None and math.isfinite(value + whole.mean):
                change = difference(_moved(whole, value), whole, False, alpha)
                effects.append(Effect(row["layer"], row["head"], role, change))
    icl, levels = _sample(task, run, task.icl, step), run.levels(task.icl)
    lead = task.oriented(task.icl, icl.mean - levels.constant)
    room = max(NEAR_CHANCE * abs(levels.goal - levels.constant), *probe_half_widths(icl, ALPHA))
    return Ablation(step, effects, lead <= room)


def _sample(task: TaskDescription, run: ScoredRun, score: Score, step: int) -> Sample:
    curve = run.curve(score)
    value, error = (float(each[curve.place_of(step)]) for each in (curve.values, curve.errors))
    return Sample([value], task.metrics[score.metric], curve.n, error, curve.units or curve.n)


def _moved(whole: Sample, value: float) -> Sample:
    """A score without a head has no stored error. It gets the whole model's, scaled to its size."""
    metric = whole.metric

    def spread(score: float) -> float:
        if metric.low is None:
            return 1.0
        above = max(score - metric.low, 0)
        return above if metric.high is None else math.sqrt(above * max(metric.high - score, 0))

    scale = spread(value) / spread(whole.mean) if spread(whole.mean) else 1.0
    return whole._replace(values=[value], error=whole.error * scale)
