"""What a score is read against: guessing, the best constant answer and reference predictors."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from analysis.store.layout import first_step
from search_spaces.files.keys import check_value
from search_spaces.settings.interventions import INTERVENTIONS, Set, read_interventions
from search_spaces.settings.run import RunSettings, is_problem_setting
from search_spaces.settings.segments import segments_of
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import TRAIN, Metric, Score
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
    set_by: str | None = None  # the predictor without that learning that scores `constant`, if any
    # Of `train` where a `set` changes the data. The rest is then what holds for the whole curve.
    by_step: Mapping[int, "Levels"] = field(default_factory=dict, repr=False)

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
    """Runs of one problem share their levels: one that diverged early has no rows of its own.
    Those of `train` they share only if they `set` the same data."""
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
        by_sets: dict[tuple[Set, ...], list[str]] = defaultdict(list)
        for row in members:
            by_sets[_data_sets(row)].append(row["run_id"])
        unchanged = set(by_sets.pop((), ()))
        stored = {
            score: level
            for run_id in ids
            for score, level in chances[run_id].items()
            if score.probe != TRAIN or run_id in unchanged
        }
        own = {score: each for run_id in ids for score, each in of_own_probes[run_id].items()}
        levels = {}
        for score, chance in stored.items():
            origin, constant = _origin_and_constant(sweep, members[0], score, own)
            to_beat = sweep.task.predictors_to_beat(origin)
            metric = sweep.task.metrics.get(score.metric, Metric())
            levels[score] = _levels(metric, chance, constant, predictors[score], to_beat)
        found |= dict.fromkeys(ids, levels)
        of_probes = {score: each for score, each in levels.items() if score.probe != TRAIN}
        for sets, alike in by_sets.items():
            first = next(row for row in members if row["run_id"] == alike[0])
            of_train = _train_levels(sweep, first, sets, _train_chances(metrics, alike))
            found |= dict.fromkeys(alike, of_probes | of_train)
    return found


def _data_sets(row: Mapping[str, Any]) -> tuple[Set, ...]:
    entries = (each for each in read_interventions(row.get(INTERVENTIONS)) if isinstance(each, Set))
    return tuple(each for each in entries if any(map(is_problem_setting, dict(each.set))))


def _train_chances(metrics: pa.Table, ids: Sequence[str]) -> dict[Score, dict[int, float]]:
    """By step, in rising order."""
    wanted = (pc.field("probe") == TRAIN) & pc.field("run_id").isin(ids)
    rows = metrics.select(["run_id", "probe", "metric", "step", "chance", "value"]).filter(wanted)
    found: dict[Score, dict[int, float]] = defaultdict(dict)
    for row in rows.sort_by("step").to_pylist():
        if not math.isnan(row["value"]):  # which marks a divergence
            chance = math.nan if row["chance"] is None else row["chance"]
            found[Score(TRAIN, row["metric"])][row["step"]] = chance
    return found


def _train_levels(
    sweep: Sweep,
    run: Mapping[str, Any],
    sets: tuple[Set, ...],
    chances: Mapping[Score, Mapping[int, float]],
) -> dict[Score, Levels]:
    """A score covers the updates since `train` was last due. Where their best constant answers
    differ, that of the score is not known."""
    segments = segments_of(RunSettings(interventions=sets))
    ends = [*(each.start for each in segments[1:]), math.inf]
    spans = [
        (segment.start, end, {**run, **{key: check_value(key, values[key]) for key in values}})
        for segment, end in zip(segments, ends, strict=True)
        for values in (segment.values, segment.arrived().values)
    ]

    def levels(score: Score, chance: float, since: int, step: int) -> Levels:
        held = (settings for start, end, settings in spans if start < step and since < end)
        constant, *others = {best_constant(sweep, settings, score) for settings in held}
        metric = sweep.task.metrics.get(score.metric, Metric())
        return _levels(metric, chance, math.nan if others else constant, {}, ())

    found, first = {}, first_step(run)
    for score, at in chances.items():
        by_step = {
            step: levels(score, chance, sweep.schedule.last_due(step - 1, first), step)
            for step, chance in at.items()
        }
        found[score] = replace(levels(score, at[max(at)], first, max(at)), by_step=by_step)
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
    to_beat: Sequence[str],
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
            if name not in to_beat and metric.oriented(value - constant) > 0
        )
        goal = max(better, key=metric.oriented, default=goal)
    if not to_beat:
        return Levels(chance, constant, goal, predictors, errors)
    if not all(math.isfinite(predictors.get(name, math.nan)) for name in to_beat):
        return Levels(chance, math.nan, goal, predictors, errors)

    best = max(to_beat, key=lambda name: metric.oriented(predictors[name]))
    if not metric.oriented(predictors[best] - constant) > 0:
        return Levels(chance, constant, goal, predictors, errors)
    # With a large pool, memory gains less than the probe can resolve.
    clear = predictors[best] + metric.oriented(_ERRORS_TO_GOAL * errors.get(best, 0.0))
    goal = max(goal, clear, key=metric.oriented)
    return Levels(chance, predictors[best], goal, predictors, errors, best)
