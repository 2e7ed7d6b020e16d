"""Where each condition ends up, for one sweep or several side by side."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from analysis.figures.drawing.arrangement import ARCH, budget_notes, caption, legend_title, series
from analysis.figures.drawing.axes import Scale, are_numbers, value_range
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import is_stored
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.references import Reference, references
from analysis.figures.drawing.theme import SYMBOLS, distinct_colours, nth, plain
from analysis.stats.picking import Pick, budgets, pick
from analysis.stats.scored_runs import Condition, all_runs, conditions, in_order, known
from analysis.stats.wording import condition_name, metric_name, score_name
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.task_description import RAREST, Score, TaskDescription, View


class Point(NamedTuple):
    place: float
    cell: Condition
    picks: list[Pick]


def by_condition(results: Results, *others: Results) -> Plot:
    """Final ICL and IWL in each condition; `others` are set beside `results`.

    Where the task splits either, as IWL into common and rare classes, each part gets a panel.
    """
    sweeps, task = [results, *others], shared_task([results, *others])
    shown_in = [(view, score) for view in task.views for score in shown_by(view, *sweeps).values()]
    icl = [score for view, score in shown_in if view.splits_icl]
    iwl = [score for view, score in shown_in if view.splits_iwl]
    scores = [*(icl or [task.icl]), *(iwl or [task.iwl])]
    scale, keys = setting_scale(sweeps)
    rows = [cell.runs[0].row for each in sweeps for cell in conditions(each)]
    architectures = [name for each in sweeps for name in each.manifest.sweep.values_of(ARCH)]
    looks = series(task, keys or [ARCH], rows, architectures)
    names = [f"{task.probes[probe].title}: {metric_name(task, metric)}" for probe, metric in scores]
    one_metric = len({score.metric for score in scores}) == 1
    canvas = Canvas([score_name(task, score) for score in scores] if one_metric else names)

    lines: dict[tuple[int, tuple[Any, ...]], list[Condition]] = {}
    for index, each in enumerate(sweeps):
        for cell in conditions(each):
            values = tuple(cell.runs[0].row.get(key) for key in keys or [ARCH])
            lines.setdefault((index, values), []).append(cell)
    given = [budgets(each.manifest.sweep, conditions(each)) for each in sweeps]
    room = 0.35 * float(np.diff(scale.edges).min())
    shown: list[float] = []
    levels: list[float] = []
    for number, ((index, values), cells) in enumerate(lines.items()):
        name, colour = looks[values]
        own = sweeps[index].manifest.sweep.task  # each picks its draws as its verdicts do
        if others:
            name = f"sweep {index + 1}" + (f", {name}" if keys else "")
            colour = colour if keys else distinct_colours(len(sweeps))[index]
        marker = {"color": colour, "size": 9, "symbol": nth(SYMBOLS, index)}
        turn, turns = (number, len(lines)) if keys else (index, len(sweeps))
        offset = room * ((turn + 0.5) / turns - 0.5)
        for panel, score in enumerate(scores):
            found = []
            for cell in cells:
                budget = given[index][cell]
                picks = pick(own, budget.runs(cell), score, "final", budget.steps)
                found.append(Point(scale.place(cell.runs[0].row.get(scale.key)), cell, picks))
            shown += draw_points(canvas, task, panel, scale, found, score, name, marker, offset)
            levels += _draw_references(canvas, task, panel, scale, found, score)

    metrics = [task.metrics[score.metric] for score in scores]
    widest = max(metrics, key=lambda metric: metric.span)
    what = metric_name(task, task.icl.metric) if one_metric else "score"
    y = {"title": f"final {what}", **value_range(widest, shown, levels)}
    captions = [*captions_of(sweeps), *dict.fromkeys(map(budget_notes, sweeps))]
    legend = legend_title(task, keys)
    return canvas.plot("Final scores by condition", captions, scale.axis(task), y, legend)


def shared_task(sweeps: Sequence[Results]) -> TaskDescription:
    names = list(dict.fromkeys(each.manifest.sweep.task_name for each in sweeps))
    if len(names) > 1:
        raise InputError(f"The scores of {' and '.join(names)} share no axis. Draw each by itself.")
    # Every store has the scores under the commonest labels, and only some those under the rarest.
    resolved = [each.manifest.sweep for each in sweeps]
    return min(resolved, key=lambda sweep: sweep.schedule.eval_labels == RAREST).task


def shown_by(view: View, *sweeps: Results) -> dict[str, Score]:
    """Its scores, less the optional ones that were not taken. Empty if it does not apply."""
    rows = (run.row for each in sweeps for run in all_runs(each))
    if view.needs and not any(row.get(view.needs) for row in rows):
        return {}
    probes = shared_task(sweeps).probes
    return {
        name: score
        for name, score in view.scores.items()
        if not probes[score.probe].optional or any(is_stored(each, score) for each in sweeps)
    }


def captions_of(sweeps: Sequence[Results]) -> list[str]:
    if len(sweeps) == 1:
        return [caption(sweeps[0])]
    return [f"Sweep {number}: {caption(each)}" for number, each in enumerate(sweeps, start=1)]


def setting_scale(sweeps: Sequence[Results]) -> tuple[Scale, list[str]]:
    """The varied setting with the most values, for the x axis, and the other varied settings."""
    rows = [cell.runs[0].row for each in sweeps for cell in conditions(each)]
    keys = list(dict.fromkeys(key for each in sweeps for key in each.manifest.sweep.varied_keys))
    values = {key: list(dict.fromkeys(row.get(key) for row in rows)) for key in [*keys, ARCH]}
    along = max(keys, key=lambda key: (key != ARCH, len(values[key])), default=ARCH)
    return Scale.of(along, in_order(values[along])), [key for key in keys if key != along]


def draw_points(
    canvas: Canvas,
    task: TaskDescription,
    panel: int,
    scale: Scale,
    points: Sequence[Point],
    score: Score,
    name: str,
    marker: Mapping[str, Any],
    offset: float = 0,
) -> list[float]:
    """Means over seeds with their spread, and a small dot for each seed. Returns those dots."""
    dots = {point.place: known(each.value(score) for each in point.picks) for point in points}
    points = sorted((point for point in points if dots[point.place]), key=lambda p: p.place)
    if not points:
        return []
    values = [dots[point.place] for point in points]
    means = list(map(statistics.fmean, values))
    sds = [statistics.stdev(each) if len(each) > 1 else 0.0 for each in values]
    x, colour = scale.coordinates([point.place + offset for point in points]), marker["color"]
    if any(len(each) > 1 for each in values):
        canvas.add(
            panel,
            x=[place for place, each in zip(x, values, strict=True) for _ in each],
            y=[value for each in values for value in each],
            mode="markers",
            marker={"color": colour, "size": 5, "opacity": 0.4},
            hoverinfo="y",
            legendgroup=name,
        )
    style: dict[str, Any] = {
        "mode": "lines+markers" if are_numbers(scale.values) else "markers",
        "marker": marker,
        "line": {"color": colour, "width": 1.5},
    }
    texts = [
        f"{plain(condition_name(task, point.cell.settings))}<br>{mean:.4g}"
        + (f" ± {sd:.2g}" if sd else "")
        for point, mean, sd in zip(points, means, sds, strict=True)
    ]
    spread = {"array": sds, "color": colour, "thickness": 1.5, "width": 0, "visible": any(sds)}
    canvas.add(
        panel, x=x, y=means, error_y=spread, text=texts, hoverinfo="text", legendgroup=name, **style
    )
    canvas.key(name, **style)
    for place, point in zip(x, points, strict=True):
        if fallen := known(each.value(score) for each in point.picks if not each.measured):
            text = f"{len(fallen)} of {len(point.picks)} diverged, and count as chance"
            canvas.diverged(panel, [place], fallen[:1], [text])
    return [value for each in values for value in each]


def _draw_references(
    canvas: Canvas,
    task: TaskDescription,
    panel: int,
    scale: Scale,
    points: Sequence[Point],
    score: Score,
) -> list[float]:
    """Curves along a numeric setting, and else a dash across each condition."""
    found: dict[Reference, dict[float, float]] = {}
    for point in sorted(points, key=lambda point: point.place):
        for line, level in references(task, score, point.cell.runs).items():
            found.setdefault(line, {})[point.place] = level
    for line, levels in found.items():
        x: list[Any] = list(levels)
        y: list[Any] = list(levels.values())
        if not are_numbers(scale.values) or len(levels) == 1:
            half = 0.4 * float(np.diff(scale.edges).min())
            x = [end for place in x for end in (place - half, place + half, np.nan)]
            y = [end for level in y for end in (level, level, None)]
        style = {"mode": "lines", "line": {"color": line.colour, "dash": line.dash, "width": 1.3}}
        about = {"legendgroup": line.name, "hoverinfo": "skip"}
        canvas.add(panel, x=scale.coordinates(x), y=y, **about, **style)
        canvas.key(line.name, rank=3, **style)
    return [level for levels in found.values() for level in levels.values()]
