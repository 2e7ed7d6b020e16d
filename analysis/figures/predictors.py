"""Which of a task's reference predictors a model follows: over training, and along the context."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analysis.figures import captions
from analysis.figures.drawing.arrangement import Keys, arrange, arrange_lines, budget_notes, caption
from analysis.figures.drawing.axes import score_titles, setting_scale, step_axis, value_range
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import (
    Point,
    Reference,
    best_runs,
    chosen_score,
    distances_of,
    draw_mean,
    draw_points,
    hover,
    mean_and_sd,
    over_seeds,
    predictor_reference,
)
from analysis.figures.drawing.marks import Line, mark_interventions
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import MUTED, escaped
from analysis.stats.following import followed_by_most
from analysis.stats.phases import SPLIT
from analysis.stats.picking import picks_by_cell
from analysis.stats.scored_runs import ScoredRun, all_runs
from analysis.stats.wording import cell_name, listed, metric_name
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.run import is_problem_setting
from search_spaces.settings.task_description import Score, TaskDescription

_BY_POSITION = "by_position"
_MOST_NAMED = 6  # cells that a caption lists for one predictor
_DISTANCE = "How far the model's predictions are from each reference predictor's"


def distances(results: Results, probe: str | None = None) -> Plot:
    """The distance to each predictor against steps: the mean ± sd over seeds' best draws."""
    task = results.manifest.sweep.task
    score, predictors = distances_of(task, probe)
    canvas, placed, _ = arrange(results, [])
    best = best_runs(results, score)
    lines = [
        (
            each._replace(name=reference.name, colour=reference.colour),
            mean_and_sd(best[each.cell], one),
        )
        for each in placed
        for one, reference in predictors.items()
    ]
    y = _distance_axis(task, predictors, np.concatenate([[], *(rows[1] for _, rows in lines)]))
    for line, rows in lines:
        draw_mean(canvas, line, best[line.cell], rows, y)
        canvas.legend_entry(line.name, mode="lines", line={"color": line.colour, "width": 2.5})
    title = f"{task.probes[score.probe].title}: distance to each predictor"
    x = step_axis(results)
    y = mark_interventions(canvas, map(Line.of, placed), x, y)
    return canvas.plot(title, [caption(results)], x, y).explained(
        f"{_DISTANCE} during training; 0 means the same answers.",
        captions.stands_for("line", captions.BAND, results),
        "The lowest line alone does not show that the model follows that predictor.",
    )


def final_distances(results: Results, probe: str | None = None) -> Plot:
    """The last step's distance to each predictor, against the setting with the most values."""
    task = results.manifest.sweep.task
    score, predictors = distances_of(task, probe)
    scale, keys = setting_scale([results])
    panels: dict[str, list[Point]] = {}
    for cell, picks in picks_by_cell(results, score, "final").items():
        title = cell_name(task, {key: cell.settings[key] for key in keys}) if keys else ""
        panels.setdefault(title, []).extend(Point.on(scale, results, cell, picks))
    canvas, shown = Canvas(list(panels)), []
    for panel, points in enumerate(panels.values()):
        for one, reference in predictors.items():
            marker = {"color": reference.colour, "size": 8}
            shown += draw_points(canvas, task, panel, scale, points, one, reference.name, marker)
    title = f"{task.probes[score.probe].title}: final distance to each predictor"
    y = _distance_axis(task, predictors, shown)
    plot = canvas.plot(title, [caption(results), budget_notes(results)], scale.axis(task), y)
    return plot.explained(
        f"{_DISTANCE} at the last step; 0 means the same answers.",
        captions.stands_for("large point", captions.BAR, results),
    )


def what_is_followed(results: Results) -> str:
    """Which predictor most seeds of each cell follow in the end, as on the map."""
    task, names = results.manifest.sweep.task, dict[str, list[str]]()
    for cell, picks in picks_by_cell(results, task.icl, "final").items():
        if kind := followed_by_most(task, picks):
            names.setdefault(kind, []).append(cell_name(task, cell.settings))
    parts = []
    for kind, cells in names.items():
        if rest := cells[_MOST_NAMED:]:
            cells = [*cells[:_MOST_NAMED], f"{len(rest)} more"]
        where = f" ({'; '.join(cells)})" * bool(results.manifest.sweep.varied_keys)
        parts.append(("differs between seeds" if kind == SPLIT else f"follows {kind}") + where)
    return f"At the last step scored, the model {listed(parts)}." if parts else ""


def has_positions(results: Results, score: Score) -> bool:
    return bool(_rows_by_position(results.metrics, score).num_rows)


def by_position(
    results: Results,
    probe: str | None = None,
    metric: str | None = None,
    *,
    colour: Keys = None,
    panel: Keys = None,
) -> Plot:
    """The last step's score at each position of the context, beside the predictors'."""
    sweep, score = results.manifest.sweep, chosen_score(results, probe, metric)
    task, table = sweep.task, _rows_by_position(results.metrics, score)
    if not table.num_rows:
        raise InputError(f"No {score} is stored by position: the task has to score every one.")
    canvas, placed, legend = arrange_lines(results, score, colour, panel)
    picked, predicted = picks_by_cell(results, score, "final"), _predicted(results, score)
    means, lines = [], {}
    for each in placed:
        picks = [one for one in picked[each.cell] if one.measured]
        runs, steps = [one.run for one in picks], pa.array([one.step for one in picks], pa.int64())
        ids = pa.array([run.row["run_id"] for run in runs], pa.string())
        own = table.filter(pc.field("run_id").isin(ids) & pc.field("step").isin(steps))
        if seeds := own[_BY_POSITION].to_pylist():
            length = min(map(len, seeds))  # they differ where a search draws it
            values = np.array([seed[:length] for seed in seeds], float)
            means.append((each, runs, over_seeds(np.arange(length), values)))
        for name, line in predicted.get(_problem((runs or each.cell.runs)[0]), {}).items():
            lines[each.panel, predictor_reference(task, name), line] = each.colour

    shown = np.concatenate([[], *(rows[1] for _, _, rows in means), *(key[2] for key in lines)])
    y = score_titles(task, score) | value_range(task.metrics[score.metric], shown)
    for each, runs, rows in means:
        draw_mean(canvas, each, runs, rows, y, task.position_title)
    _draw_predictors(canvas, lines)
    title = f"{task.probes[score.probe].title}, along the context"
    x = {"title": task.position_title}
    plot = canvas.plot(title, [caption(results), budget_notes(results)], x, y, legend)
    return plot.explained(
        captions.plotted(task, score, "at the last step, for each position in the sequence"),
        captions.stands_for("solid line", captions.BAND, results),
        captions.marks(results, plot),
    )


def _draw_predictors(
    canvas: Canvas, lines: Mapping[tuple[int, Reference, tuple[float, ...]], str]
) -> None:
    """A predictor that differs between a panel's cells takes each one's colour."""
    for (panel, reference, values), own in lines.items():
        shared = sum(key[:2] == (panel, reference) for key in lines) == 1
        line = {"dash": reference.dash, "width": 1.4}
        canvas.add(
            panel,
            x=np.arange(len(values)),
            y=np.array(values),
            mode="lines",
            line=line | {"color": reference.colour if shared else own},
            legendgroup=reference.name,
            **hover(f"{escaped(reference.name)}: %{{y:.4~g}} at %{{x}}"),
        )
        in_legend = reference.colour if shared else MUTED
        canvas.legend_entry(reference.name, rank=3, mode="lines", line=line | {"color": in_legend})


def _distance_axis(
    task: TaskDescription, predictors: Mapping[Score, Reference], values: Any
) -> dict[str, Any]:
    first = next(iter(predictors))
    # Their titles should differ in the predictor's name alone.
    kinds = {
        metric_name(task, one.metric).replace(reference.name, "predictor")
        for one, reference in predictors.items()
    }
    title = kinds.pop() if len(kinds) == 1 else "distance to predictor"
    return {"title": title, **value_range(task.metrics[first.metric], values)}


def _rows_by_position(table: pa.Table, score: Score) -> pa.Table:
    of_score = (pc.field("probe") == score.probe) & (pc.field("metric") == score.metric)
    if _BY_POSITION not in table.column_names:
        return table.slice(0, 0)
    return table.filter(of_score & pc.field(_BY_POSITION).is_valid())


def _problem(run: ScoredRun) -> tuple[Any, ...]:
    return tuple(value for key, value in run.row.items() if is_problem_setting(key))


def _predicted(results: Results, score: Score) -> dict[Any, dict[str, tuple[float, ...]]]:
    """By problem, since one run's baselines stand for all that share it."""
    problems = {run.row["run_id"]: _problem(run) for run in all_runs(results)}
    found: dict[Any, dict[str, tuple[float, ...]]] = {}
    for row in _rows_by_position(results.baselines, score).to_pylist():
        of_problem = found.setdefault(problems.get(row["run_id"]), {})
        of_problem[row["baseline"]] = tuple(row[_BY_POSITION])
    return found
