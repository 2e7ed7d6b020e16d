"""What a score is read against: guessing, the best constant answer and reference predictors."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from search_spaces.settings.run import is_problem_setting
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Metric, Score
from search_spaces.tasks.lookup import best_constant

# Halfway to the goal counts as learned, so that is at least two standard errors past no memory.
_ERRORS_TO_GOAL = 4


@dataclass(frozen=True)
class Levels:
    chance: float = math.nan  # a uniform guess, as stored
    # The best that takes none of the learning that the probe measures: a constant answer, or
    # `set_by`. Never worse than chance, and NaN if it is not known.
    constant: float = math.nan
    goal: float = math.nan  # what a model that has learned everything would score
    predictors: Mapping[str, float] = field(default_factory=dict)
    predictor_errors: Mapping[str, float] = field(default_factory=dict)  # those that are stored
    set_by: str | None = None  # the predictor without memory that scores `constant`, if one does

    def nearest_chance(self, value: float) -> float:
        """Anything from a uniform guess to the best constant answer takes no learning."""
        if math.isnan(self.chance + self.constant):
            return math.nan
        return statistics.median([self.chance, value, self.constant])

    def normalised_score(self, value: Any) -> Any:
        """0 at `constant` and 1 at the goal. NaN if that is not known, or nothing is to learn."""
        return (value - self.constant) / (self.goal - self.constant or math.nan)


class _OwnProbeLevels(NamedTuple):
    """What the rows of a user's own probe say of its levels. Those of format 2 say nothing."""

    origin: str | None = None
    constant: float | None = None


def levels_by_run(
    sweep: Sweep,
    rows: Sequence[Mapping[str, Any]],
    baseline_rows: Sequence[Mapping[str, Any]],
    chances: Mapping[str, Mapping[Score, float]],
    metrics: pa.Table,
) -> dict[str, dict[Score, Levels]]:
    """Runs of one problem share their levels: one that diverged early has no rows of its own."""
    keys = list(filter(is_problem_setting, sweep.setting_keys()))
    problems: dict[tuple[Any, ...], list[Mapping[str, Any]]] = defaultdict(list)
    for row in rows:
        problems[tuple(row[key] for key in keys)].append(row)
    baselines: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for each in baseline_rows:
        baselines[each["run_id"]].append(each)
    of_own_probes = _own_levels(sweep, metrics)

    found: dict[str, dict[Score, Levels]] = {}
    for members in problems.values():
        ids = [row["run_id"] for row in members]
        predictors: dict[Score, dict[str, Mapping[str, Any]]] = defaultdict(dict)
        for each in (each for run_id in ids for each in baselines[run_id]):
            predictors[Score(each["probe"], each["metric"])][each["baseline"]] = each
        stored = {score: level for run_id in ids for score, level in chances[run_id].items()}
        own = {score: each for run_id in ids for score, each in of_own_probes[run_id].items()}
        levels = {}
        for score, chance in stored.items():
            origin, constant = _origin_and_constant(sweep, members[0], score, own)
            memoryless = sweep.task.memoryless if origin == sweep.task.iwl.probe else ()
            metric = sweep.task.metrics.get(score.metric, Metric())
            levels[score] = _levels(metric, chance, constant, predictors[score], memoryless)
        found |= dict.fromkeys(ids, levels)
    return found


def _own_levels(sweep: Sweep, metrics: pa.Table) -> dict[str, dict[Score, _OwnProbeLevels]]:
    found: dict[str, dict[Score, _OwnProbeLevels]] = defaultdict(dict)
    if sweep.task.own_probes:
        columns = metrics.select(["run_id", "probe", "metric", *_OwnProbeLevels._fields])
        given = pc.or_(pc.is_valid(columns["origin"]), pc.is_valid(columns["constant"]))
        distinct = columns.filter(given).group_by(columns.column_names, use_threads=False)
        for row in distinct.aggregate([]).to_pylist():
            score = Score(row["probe"], row["metric"])
            found[row["run_id"]][score] = _OwnProbeLevels(row["origin"], row["constant"])
    return found


def _origin_and_constant(
    sweep: Sweep, run: Mapping[str, Any], score: Score, own: Mapping[Score, _OwnProbeLevels]
) -> tuple[str | None, float | None]:
    """The task's probe that the score's sequences are from, and their best constant answer."""
    origin, constant = score.probe, None
    if score.probe in sweep.task.own_probes:
        if score not in own:
            return None, math.nan
        copied, constant = own[score]
        if copied is None or constant is not None:
            return copied, constant
        origin = copied
    return origin, best_constant(sweep, run, Score(origin, score.metric))


def _levels(
    metric: Metric,
    chance: float,
    constant: float | None,
    rows: Mapping[str, Mapping[str, Any]],
    memoryless: Sequence[str],
) -> Levels:
    """A loss has a floor above zero, so its goal is the best predictor that beats a constant."""
    predictors = {name: row["value"] for name, row in rows.items()}
    errors = {name: row["error"] for name, row in rows.items() if row.get("error") is not None}
    # Closer than this, the two differ by rounding.
    if constant is None or metric.oriented(constant - chance) < 1e-9:
        constant = chance
    bound = metric.high if metric.better == "higher" else metric.low
    goal = math.nan if bound is None else bound
    if math.isinf(metric.span):
        better = (
            value
            for name, value in predictors.items()
            if name not in memoryless and metric.oriented(value - constant) > 0
        )
        goal = max(better, key=metric.oriented, default=goal)
    if not memoryless:
        return Levels(chance, constant, goal, predictors, errors)
    if not all(math.isfinite(predictors.get(name, math.nan)) for name in memoryless):
        return Levels(chance, math.nan, goal, predictors, errors)

    best = max(memoryless, key=lambda name: metric.oriented(predictors[name]))
    if not metric.oriented(predictors[best] - constant) > 0:
        return Levels(chance, constant, goal, predictors, errors)
    # With a large pool, memory gains less than the probe can resolve.
    clear = predictors[best] + metric.oriented(_ERRORS_TO_GOAL * errors.get(best, 0.0))
    goal = max(goal, clear, key=metric.oriented)
    return Levels(chance, predictors[best], goal, predictors, errors, best)
