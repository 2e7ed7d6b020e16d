"""Whether and when a run learned."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import scipy  # which imports each of its modules on first use

from analysis.stats.evidence import is_still_improving
from analysis.stats.scored_runs import ScoredRun
from analysis.store.layout import first_step
from search_spaces.errors import InputError
from search_spaces.settings.task_description import Score, TaskDescription

THRESHOLD = 0.5
IN_A_ROW = 2
_LEAST_TREND = 0.05  # of the way from chance to the goal, over the last half of a run
_TREND_BY_LUCK = 0.01  # a search has a hundred flat runs


class Emergence(NamedTuple):
    # "late": the curve ends beyond the threshold, with too few evaluations left to confirm it.
    # Such a run has emerged too: one that had learned by the end is no failure.
    # "kept" and "faded": the run began with ICL, which therefore has no onset in this stage.
    state: Literal["emerged", "late", "kept", "faded", "none"]
    onset_step: int | None = None

    @property
    def emerged(self) -> bool:
        return self.onset_step is not None

    @property
    def inherited(self) -> bool:
        return self.state in ("kept", "faded")

    @property
    def succeeded(self) -> bool:
        """What a threshold is fitted to."""
        return self.emerged or self.state == "kept"


def emergence(
    task: TaskDescription,
    run: ScoredRun,
    threshold: float = THRESHOLD,
    in_a_row: int = IN_A_ROW,
    until: float = math.inf,
    score: Score | None = None,
) -> Emergence:
    """The first of `in_a_row` evaluations `threshold` of the way from chance to the goal, in the
    task's ICL score or in `score`. If a parent's weights were that far, whether it still is."""
    if not 0 < threshold <= 1 or in_a_row < 1:
        raise InputError("threshold should be above 0 and at most 1, and in_a_row at least 1.")
    score = score or task.icl
    curve = run.own_curve(score).until(until)
    reached = run.levels(score).normalised_score(curve.values) >= threshold
    if _began_with(run, score, threshold):
        kept = reached[-1:].all() and not run.diverged_by(until)
        return Emergence("kept" if kept else "faded")
    if len(reached) >= in_a_row:
        held = np.lib.stride_tricks.sliding_window_view(reached, in_a_row).all(axis=1)
        if held.any():
            return Emergence("emerged", int(curve.steps[held.argmax()]))
    if ending := int(np.cumprod(reached[::-1]).sum()):
        return Emergence("late", int(curve.steps[-ending]))
    return Emergence("none")


def _began_with(run: ScoredRun, score: Score, threshold: float) -> bool:
    """What only a clamp lets it score is not in its parent's weights."""
    if run.row.get("start_run") is None:
        return False
    return share_learned(run.with_clamps(False), score, first_step(run.row)) >= threshold


def kept_by_each(found: Iterable[Emergence]) -> list[bool]:
    """For each run that began with ICL, whether it still has it."""
    return [each.state == "kept" for each in found if each.inherited]


def learns_in_context(task: TaskDescription, run: ScoredRun, step: int, until: float) -> bool:
    """Whether ICL has emerged by `step`, of a budget of `until`, and has not faded there."""
    found = emergence(task, run, until=max(step, until))
    began = found.inherited or step == first_step(run.row)  # with what its parent had learned
    has_begun = began or (found.onset_step is not None and found.onset_step <= step)
    return has_begun and share_learned(run, task.icl, step) >= THRESHOLD


def share_learned(run: ScoredRun, score: Score, step: int) -> float:
    """Of the way from chance to the goal."""
    return float(run.levels(score).normalised_score(run.value(score, step)))


def may_get_further(
    task: TaskDescription, run: ScoredRun, score: Score, until: float = math.inf
) -> bool:
    """Whether the score jumped near its end, or climbed steadily through its last half.

    A slow climb can gain less in a quarter than the error of one evaluation.
    """
    curve = run.own_curve(score).until(until)
    if len(curve.steps) < 2:
        return False
    end = int(curve.steps[-1])
    if is_still_improving(task, run, score, end):
        return True
    half = curve.after((first_step(run.row) + end) / 2 - 1)
    scores = run.levels(score).normalised_score(half.values)
    if len(scores) < 3 or not np.isfinite(scores).all() or scores[-1] <= scores[0]:
        return False
    trend = scipy.stats.linregress(half.steps, scores, alternative="greater")
    return bool(trend.slope * np.ptp(half.steps) > _LEAST_TREND and trend.pvalue < _TREND_BY_LUCK)


def learned_in_weights(task: TaskDescription, run: ScoredRun, step: int) -> bool:
    return task.iwl is not None and share_learned(run, task.iwl, step) >= THRESHOLD
