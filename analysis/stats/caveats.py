"""What limits a comparison without changing its outcome."""

import math
import statistics
from collections.abc import Iterator, Sequence

from analysis.stats.picking import Pick
from analysis.stats.scored_runs import ScoredRun, finite
from analysis.stats.wording import counted, setting_name
from analysis.store.layout import first_step
from search_spaces.search.draws import Axis
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import Score, TaskDescription

_EDGE = 0.1  # of a searched range, at either end
_LAST_STRETCH = 0.25  # of a run's steps
_LEAST_GAIN = 0.02  # of the way from chance to the goal


def is_still_improving(task: TaskDescription, run: ScoredRun, score: Score, until: int) -> bool:
    """Whether its score at `until` is clearly better than any before its last quarter."""
    curve, first = run.own_curve(score).until(until), first_step(run.row)
    earlier = curve.until(until - _LAST_STRETCH * (until - first)).values.tolist()
    metric = task.metrics[score.metric]
    if (best := metric.best(earlier)) is None or curve.place_of(until) is None:
        return False
    last, error, levels = float(curve.values[-1]), float(curve.errors[-1]), run.levels(score)
    if math.isnan(error) and metric.proportion:
        error = math.sqrt(last * (1 - last) / curve.n)
    noise = (2 * error, _LEAST_GAIN * abs(levels.goal - levels.constant))
    return metric.oriented(last - earlier[best]) > max(filter(math.isfinite, noise), default=0)


def still_improving(
    task: TaskDescription, picks: Sequence[Pick], score: Score, until: int
) -> Iterator[str]:
    if count := sum(is_still_improving(task, each.run, score, until) for each in picks):
        trend = "rising" if task.metrics[score.metric].better == "higher" else "falling"
        share = f" in {count} of {counted(len(picks), 'seed')}" if len(picks) > 1 else ""
        yield f"the score was still {trend} at the end{share}."


def peak_of_a_stage(picks: Sequence[Pick], score: Score, until: int) -> Iterator[str]:
    """Such a claim need not have asked for the peak: `--from` keeps the claims as they were."""
    if any(first_step(run.row) and step < until for run, step in picks):
        ends = finite(run.value(score, until) for run, _ in picks)
        note = "read at the stage's peak, which may still be owed to its parent."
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
            yield f"the picked draw lies at the {end} edge of the range of {name}."


def earlier_stages(sweep: Sweep) -> Iterator[str]:
    """A store knows where its parent is, but not where the parent's parent is."""
    start = sweep.start
    if start and not start.run and any(len(each.past or ()) > 1 for each in start.parents.values()):
        yield "The parent is a stage too. If it lacks seeds, add them to the earlier stages first."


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
