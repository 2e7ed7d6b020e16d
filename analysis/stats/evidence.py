"""What the runs of one cell say about one side of a claim, and the caveats on that."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from analysis.stats.intervals import ALPHA, Sample, probe_half_widths
from analysis.stats.levels import Levels
from analysis.stats.picking import Pick, candidates, most_draws, pick, picking_score
from analysis.stats.scored_runs import ScoredRun, finite
from analysis.stats.wording import counted, predictor_name, setting_name
from analysis.store.layout import first_step
from search_spaces.search.draws import Axis
from search_spaces.settings.claims import Side
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Metric, Score, TaskDescription

Extreme = Literal["chance", "ceiling"]
# What an undecided comparison needs. `sequences` are those of its probe, `runs` those of a cell
# that the store lacks, and `scores` those of an optional probe.
Remedy = Literal["seeds", "steps", "sequences", "runs", "scores", "lower_rate"]
# As shares of the way from chance to the goal.
NEAR_CHANCE, NEAR_CEILING = 0.1, 0.05

_EDGE = 0.1  # of a searched range, at either end
_LAST_STRETCH = 0.25  # of a run's steps
_LEAST_GAIN = 0.02  # of the way from chance to the goal


class NoEvidenceError(Exception):
    """A comparison cannot be made. The message is the note that says why."""

    def __init__(self, note: str, remedy: Remedy | None = None) -> None:
        super().__init__(note)
        self.remedy = remedy


@dataclass(frozen=True)
class Evidence:
    picks: list[Pick]
    sample: Sample
    levels: Levels  # means over the picks

    @property
    def seeds(self) -> list[int]:
        return [each.run.row["seed"] for each in self.picks]

    @property
    def by_seed(self) -> list["Evidence"]:
        """Each seed that has a score, as if it were the only one."""
        return [
            Evidence([each], self.sample._replace(values=[value]), self.levels)
            for each, value in zip(self.picks, self.sample.values, strict=True)
            if each.measured
        ]

    @property
    def extreme(self) -> Extreme | None:
        """Where scores pile up whatever the model, so that two being level shows nothing."""
        if abs(self._scale.normalised_score(self.sample.mean) - 1) <= NEAR_CEILING:
            return "ceiling"
        near = self.close_to_chance or self._gap <= min(probe_half_widths(self.sample, ALPHA))
        return "chance" if math.isfinite(self.levels.chance) and near else None

    @property
    def close_to_chance(self) -> bool:
        return self._gap <= NEAR_CHANCE * abs(self._scale.goal - self._scale.constant)

    @property
    def _gap(self) -> float:
        return abs(self.sample.mean - self._scale.nearest_chance(self.sample.mean))

    @property
    def _scale(self) -> Levels:
        levels = self.levels
        if levels.constant == levels.goal:  # or every score would be at chance
            return Levels(levels.chance, levels.chance, levels.goal)
        return levels


def gather_evidence(
    task: TaskDescription, side: Side, runs: Sequence[ScoredRun], until: int, name: str
) -> Evidence:
    """`name` is the cell's, for notes."""
    score, by = side.score, picking_score(task, side.score, side.at)
    if any(0 < until <= first_step(run.row) for run in runs):
        raise NoEvidenceError(f"{name}: the score at step {until:,} is still its parent's.")
    picks = pick(task, runs, score, side.at, until)
    if not any(each.measured for each in picks):
        if all(run.diverged_by(until) for run in runs):
            which = "fresh seed" if any(run.row.get("confirms") for run in runs) else "run"
            note = f"{name}: every {which} diverged, which shows nothing either way."
            raise NoEvidenceError(note, "lower_rate")
        raise NoEvidenceError(f"{name}: no run has been scored at step {until:,}.")
    # A score that picks for itself is needed of every candidate, or it would be the best of fewer.
    offered = candidates(task, runs, side.at, until)
    for each in offered if by == score else picks:
        if each.lacks(score):
            missing = f"{name}: no {score} is stored at step {each.step:,}."
            note = f"{missing} {how_to_score(task, score.probe, side.at)}".strip()
            raise NoEvidenceError(note, "scores")

    # Without a chance level, a diverged run has nothing to count as.
    picks = [each for each in picks if each.measured or not math.isnan(each.value(score))]
    values = [each.value(score) for each in picks]
    levels = [each.run.levels(score, each.step) for each in picks]
    if side.predictor:
        if any(side.predictor not in each.predictors for each in levels):
            raise NoEvidenceError(f"{name}: no {score} of {side.predictor} is stored.")
        values = [each.predictors[side.predictor] for each in levels]
    if not all(map(math.isfinite, values)):
        raise NoEvidenceError(f"{name}: {score} is not a finite number.")

    best_of = 1
    if by.probe == score.probe and not side.predictor:
        best_of = most_draws(runs)
        if side.at == "peak":
            best_of *= max(len(run.own_curve(by).until(until).steps) for run in runs)
    sample = _sample(side, task.metrics[score.metric], picks, values)._replace(candidates=best_of)
    chance, constant, goal = (
        statistics.fmean(getattr(each, level) for each in levels)
        for level in ("chance", "constant", "goal")
    )
    return Evidence(picks, sample, Levels(chance, constant, goal, set_by=levels[0].set_by))


def _sample(side: Side, metric: Metric, picks: Sequence[Pick], values: list[float]) -> Sample:
    points = [(each.run.curve(side.score), each.step) for each in picks if each.measured]
    errors = [float(curve.errors[curve.place_of(step)]) for curve, step in points]
    if name := side.predictor:
        errors = [
            each.run.levels(side.score).predictor_errors.get(name, math.nan) for each in picks
        ]
    return Sample(
        values,
        metric,
        sequences=min(curve.n for curve, _ in points),
        error=math.hypot(*errors) / math.sqrt(len(errors)),
        units=min(curve.units or curve.n for curve, _ in points),
    )


def what_counts_as_chance(task: TaskDescription, levels: Levels) -> str:
    best = "always giving the best constant answer"
    if name := levels.set_by:
        lacks = "is only a shortcut" if name in task.shortcuts else "has memorised nothing"
        best = f"{predictor_name(task, name)}, which {lacks},"
    return (
        f"Guessing scores {levels.chance:.3g}, but {best} scores {levels.constant:.3g}, so that "
        "counts as chance too."
    )


def why_at_chance(task: TaskDescription, sides: Sequence[Evidence]) -> str:
    """Of sides that are at chance, and would not seem so beside the score of a guess."""
    counts, noise = [], []
    for side in (side for side in sides if side.extreme == "chance"):
        levels, mean = side.levels, side.sample.mean
        nearest = levels.nearest_chance(mean)
        if abs(nearest - levels.chance) > NEAR_CHANCE * abs(levels.goal - levels.chance):
            counts.append(what_counts_as_chance(task, levels))
        if not side.close_to_chance:
            noise.append(f"A score of {mean:.3g} is within its probe's error of chance.")
    return " ".join(counts[:1] + noise[:1])


def how_to_score(task: TaskDescription, probe: str, at: str = "final") -> str:
    description = task.probes.get(probe)
    if description and description.needs:
        return f"It is scored only where {description.needs} is set."
    if probe not in task.optional_probes:
        return ""
    command = f"Score it with `icl-sweep evaluate OUT --probe {probe}`"
    if at == "final":
        return f"{command}."
    return f"{command} if that step's checkpoint was kept, or sweep with `probes: [{probe}]`."


def is_still_improving(task: TaskDescription, run: ScoredRun, score: Score, until: int) -> bool:
    """Whether its score at `until` is clearly better than any before its last quarter."""
    curve, first = run.own_curve(score).until(until), first_step(run.row)
    earlier = curve.until(until - _LAST_STRETCH * (until - first)).values.tolist()
    metric = task.metrics[score.metric]
    if (best := metric.best(earlier)) is None or curve.place_of(until) is None:
        return False
    last, error = float(curve.values[-1]), float(curve.errors[-1])
    levels = run.levels(score, until)
    if math.isnan(error) and metric.proportion:
        error = math.sqrt(last * (1 - last) / curve.n)
    noise = (2 * error, _LEAST_GAIN * abs(levels.goal - levels.constant))
    return metric.oriented(last - earlier[best]) > max(filter(math.isfinite, noise), default=0)


def still_improving(
    task: TaskDescription, picks: Sequence[Pick], score: Score, until: int, harmless: float
) -> Iterator[str]:
    """Not of a run at the ceiling, if what it has left to gain is less than `harmless`."""

    def has_room(run: ScoredRun) -> bool:
        last, levels = run.value(score, until), run.levels(score, until)
        at_ceiling = abs(levels.normalised_score(last) - 1) <= NEAR_CEILING
        return not (at_ceiling and abs(levels.goal - last) < harmless)

    rising = (run for run, _ in picks if is_still_improving(task, run, score, until))
    if count := sum(map(has_room, rising)):
        trend = "rising" if task.metrics[score.metric].better == "higher" else "falling"
        share = f" in {count} of {counted(len(picks), 'seed')}" if len(picks) > 1 else ""
        yield f"the score was still {trend} at the end{share}."


def peak_of_a_stage(picks: Sequence[Pick], score: Score, until: int) -> Iterator[str]:
    """Such a claim need not have asked for the peak: `--from` keeps the claims as they were."""
    if any(first_step(run.row) and step < until for run, step in picks):
        ends = finite(run.value(score, until) for run, _ in picks)
        note = "this is the best step, which may only show what the run had when it began."
        if ends:
            note += f" It ends at {statistics.fmean(ends):.3g}, where `at: final` would read it."
        yield note


def at_the_edge(sweep: Sweep, picks: Sequence[Pick], rivals: Sequence[ScoredRun]) -> Iterator[str]:
    """A better draw may then lie beyond the range, or beyond what was tried of it."""
    if sweep.search is None or len({run.row["draw"] for run in rivals}) < 2:
        return
    for key in sweep.searched_keys:
        axis = Axis.of(sweep.search.space[key])
        tried = axis.place([run.row[key] for run in rivals if run.row[key] is not None])
        if len(set(tried)) < 2:  # these runs do not read the setting
            continue
        picked = axis.place([each.run.row[key] for each in picks if each.measured])
        at_end = {
            "low": (picked <= max(_EDGE, tried.min())).any(),
            "high": (picked >= min(1 - _EDGE, tried.max())).any(),
        }
        for end in filter(at_end.__getitem__, at_end):
            name = setting_name(sweep.task, key)
            verb = "are" if name.endswith("s") else "is"
            yield f"the best {name} {verb} at the {end} edge of the range searched."


def shared_limits(runs: Sequence[ScoredRun]) -> Iterator[str]:
    """Of all the runs behind a comparison."""
    kinds = {kind for run in runs for kind in run.devices}
    if None in kinds:
        yield "It is not known whether the runs trained on the same kind of device."
    if len(devices := sorted(filter(None, kinds))) > 1:
        yield f"The runs trained on different kinds of device: {' and '.join(devices)}."
    seeds, parents = ({run.row.get(key) for run in runs} for key in ("seed", "start_run"))
    if len(seeds) > 1 and len(parents) == 1 and None not in parents:
        yield "All seeds began from one checkpoint, so this holds for that parent only."
