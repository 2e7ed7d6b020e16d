"""Where each cell ends up, for one sweep or several side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from analysis.figures import captions
from analysis.figures.drawing.arrangement import (
    budget_notes,
    captions_of,
    legend_title,
    series,
    shared_task,
    sweep_colours,
)
from analysis.figures.drawing.axes import Scale, setting_scale, value_range
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import Point, Reference, draw_points, is_stored, references
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import SYMBOLS, nth
from analysis.stats.picking import picks_by_cell
from analysis.stats.scored_runs import Cell, all_runs, cells_of
from analysis.stats.wording import metric_name, score_name, sweep_names
from analysis.store.results import Results
from search_spaces.settings.run import ARCH
from search_spaces.settings.task_description import Score, TaskDescription, View


def by_condition(results: Results, *others: Results) -> Plot:
    """Final ICL and IWL in each cell; `others` are set beside `results`.

    Where the task splits either, as IWL into common and rare classes, each part gets a panel.
    """
    sweeps, task = [results, *others], shared_task([results, *others])
    shown_in = [(view, score) for view in task.views for score in shown_by(view, *sweeps).values()]
    icl = [score for view, score in shown_in if view.splits_icl]
    iwl = [score for view, score in shown_in if view.splits_iwl]
    scores = [*(icl or [task.icl]), *(iwl or filter(None, [task.iwl]))]
    scale, keys = setting_scale(sweeps)
    rows = {cell: cell.runs[0].row | cell.settings for each in sweeps for cell in cells_of(each)}
    architectures = [name for each in sweeps for name in each.manifest.sweep.values_of(ARCH)]
    styles = series(task, keys or [ARCH], rows.values(), architectures)
    names = [f"{task.probes[probe].title}: {metric_name(task, metric)}" for probe, metric in scores]
    one_metric = len({score.metric for score in scores}) == 1
    canvas = Canvas([score_name(task, score) for score in scores] if one_metric else names)

    lines: dict[tuple[int, tuple[Any, ...]], list[Cell]] = {}
    for index, each in enumerate(sweeps):
        for cell in cells_of(each):
            values = tuple(rows[cell].get(key) for key in keys or [ARCH])
            lines.setdefault((index, values), []).append(cell)
    # Each sweep picks its draws as its own verdicts do.
    picked = [[picks_by_cell(each, score, "final") for score in scores] for each in sweeps]
    room = 0.35 * float(np.diff(scale.edges).min())
    shown: list[float] = []
    levels: list[float] = []
    for number, ((index, values), cells) in enumerate(lines.items()):
        name, colour = styles[values]
        shape = 0
        if others:  # a colour is a sweep, as in their curves
            name = sweep_names(sweeps)[index] + (f", {name}" if keys else "")
            colour = sweep_colours(sweeps)[index]
            shape = list(styles).index(values) if keys else index
        marker = {"color": colour, "size": 9, "symbol": nth(SYMBOLS, shape)}
        turn, turns = (number, len(lines)) if keys else (index, len(sweeps))
        offset = room * ((turn + 0.5) / turns - 0.5)
        canvas.entry_hides(name, (run for cell in cells for run in cell.all_runs))
        for panel, score in enumerate(scores):
            picks = picked[index][panel]
            found = [p for cell in cells for p in Point.on(scale, sweeps[index], cell, picks[cell])]
            shown += draw_points(canvas, task, panel, scale, found, score, name, marker, offset)
            levels += _draw_references(canvas, task, panel, scale, found, score)

    metrics = [task.metrics[score.metric] for score in scores]
    widest = max(metrics, key=lambda metric: metric.span)
    what = metric_name(task, task.icl.metric) if one_metric else "score"
    y = {"title": f"final {what}", **value_range(widest, shown, levels)}
    notes = [*captions_of(sweeps), *dict.fromkeys(map(budget_notes, sweeps))]
    legend = legend_title(task, keys)
    plot = canvas.plot("Final scores", notes, scale.axis(task), y, legend)
    directions = {metric.better for metric in metrics}
    better = f"; {directions.pop()} is better" if len(directions) == 1 else ""
    return plot.explained(
        f"Each setting's scores at the last training step{better}.",
        captions.stands_for("large point", captions.BAR, *sweeps),
        captions.has_seeds(*sweeps) and "The small dots are single seeds.",
        any(each.manifest.sweep.picks_draws for each in sweeps)
        and len(scores) > 1
        and "The best draw may differ from panel to panel.",
        captions.marks(results, plot),
    )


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


def _draw_references(
    canvas: Canvas,
    task: TaskDescription,
    panel: int,
    scale: Scale,
    points: Sequence[Point],
    score: Score,
) -> list[float]:
    """Curves along a numeric setting, and else a dash across each cell."""
    found: dict[Reference, dict[float, float]] = {}
    for point in sorted(points, key=lambda point: point.place):
        for line, level in references(task, score, point.cell.runs).items():
            found.setdefault(line, {})[point.place] = level
    for line, levels in found.items():
        x: list[Any] = list(levels)
        y: list[Any] = list(levels.values())
        if not scale.is_numeric or len(levels) == 1:
            half = 0.4 * float(np.diff(scale.edges).min())
            x = [end for place in x for end in (place - half, place + half, np.nan)]
            y = [end for level in y for end in (level, level, None)]
        style = {"mode": "lines", "line": {"color": line.colour, "dash": line.dash, "width": 1.3}}
        about = {"legendgroup": line.name, "hoverinfo": "skip"}
        canvas.add(panel, x=scale.coordinates(x), y=y, **about, **style)
        canvas.legend_entry(line.name, rank=3, **style)
    return [level for levels in found.values() for level in levels.values()]
