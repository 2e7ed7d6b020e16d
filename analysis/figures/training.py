"""Figures that follow runs through training, in one sweep or several."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from analysis.figures import captions
from analysis.figures.boundary import Shades, searched_shades
from analysis.figures.drawing.arrangement import (
    Keys,
    Placed,
    arrange_lines,
    caption,
    captions_of,
    hover_text,
    shared_task,
    sweep_colours,
)
from analysis.figures.drawing.axes import score_axis, step_axis
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import (
    Reference,
    after_diverging,
    best_runs,
    chosen_score,
    downsample,
    draw_mean,
    hover,
    mark_diverged,
    mark_references,
    mean_and_sd,
    never_scored,
    points,
    predictor_reference,
    references,
)
from analysis.figures.drawing.marks import Line, mark_interventions
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import DASHES, escaped, nth
from analysis.stats.scored_runs import ScoredRun, all_runs
from analysis.stats.wording import cell_name, score_name, sweep_names
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.task_description import NO_IWL, Score, TaskDescription


def curves(
    results: Results,
    probe: str | None = None,
    metric: str | None = None,
    *,
    colour: Keys = None,
    panel: Keys = None,
) -> Plot:
    """A score against steps: a line per run in a search, else the mean ± sd over seeds.

    By default it is the task's ICL score, and a probe's usual metric. `colour` and `panel` name
    settings that the grid varies.
    """
    sweep, score = results.manifest.sweep, chosen_score(results, probe, metric)
    if advice := never_scored(results, score):
        return advice
    canvas, placed, legend = arrange_lines(results, score, colour, panel)
    y, best = score_axis(sweep.task, score, all_runs(results)), best_runs(results, score)
    shades = None if colour or panel else searched_shades(results)
    for each in placed:
        runs = each.cell.runs
        if sweep.searched_keys:
            _draw_runs(results, canvas, each, score, best[each.cell], shades)
        else:
            draw_mean(canvas, each, runs, mean_and_sd(runs, score), y)
        diverged = [run for run in runs if run.diverged]
        heights = [after_diverging(results, run, score, y) for run in diverged]
        mark_diverged(
            results, canvas, each, diverged, [r.row["last_step"] for r in diverged], heights
        )
    mark_references(canvas, sweep.task, placed, score)
    if thick := sweep.searched_keys and any(len(best[cell]) < len(cell.runs) for cell in best):
        legend = f"{legend} (thick: best draw)" if legend else "Thick: best draw"
    title = score_name(sweep.task, score)
    x = step_axis(results)
    y = mark_interventions(canvas, map(Line.of, placed), x, y)
    plot = canvas.plot(title, [caption(results)], x, y, legend, **_key(canvas, shades))
    lines = captions.stands_for("line", captions.BAND, results)
    of_each = " of each seed" * captions.has_seeds(results)
    if sweep.searched_keys:
        lines = shades.explanation if shades else "Each line is one run."
    return plot.explained(
        captions.plotted(sweep.task, score),
        lines,
        thick and f"The best draw of hyperparameters{of_each} is thick.",
        captions.marks(results, plot),
    )


def overlay(
    results: Results,
    *others: Results,
    probe: str | None = None,
    metric: str | None = None,
    among: Sequence[Results] = (),
) -> Plot:
    """A score against steps, with a colour for each sweep: the mean ± sd over seeds' best draws.

    Settings that every sweep varies make the panels. Those of only some make the dashes. Each
    sweep has the colour and the name that it has `among` these, if they are given.
    """
    sweeps = [results, *others]
    task = shared_task(sweeps)
    score = chosen_score(results, probe or task.icl.probe, metric)
    if all(advice := [never_scored(each, score) for each in sweeps]) and advice[0]:
        return advice[0]
    varied = [each.manifest.sweep.varied_keys for each in sweeps]
    common = [key for key in varied[0] if all(key in keys for keys in varied)]
    panels: dict[str, int] = {}
    lines = []
    everyone = list(among or sweeps)
    styles = list(zip(sweep_names(everyone), sweep_colours(everyone), strict=True))
    for index, each in enumerate(sweeps):
        label, colour = styles[everyone.index(each) if among else index]
        names: dict[str, int] = {}
        for cell, runs in best_runs(each, score).items():
            title = cell_name(task, {key: cell.settings[key] for key in common})
            own = {key: value for key, value in cell.settings.items() if key not in common}
            name = label + (f", {cell_name(task, own)}" if own else "")
            panel = panels.setdefault(title if common else "", len(panels))
            dash = nth(DASHES, names.setdefault(name, len(names)))
            lines.append((Placed(cell, panel, colour, name, sweeps[index]), runs, dash))

    canvas = Canvas(list(panels))
    y = score_axis(task, score, (run for each in sweeps for run in all_runs(each)))
    for placed, runs, dash in lines:
        draw_mean(canvas, placed, runs, mean_and_sd(runs, score), y, dash=dash)
        canvas.legend_entry(placed.name, mode="lines", line={"color": placed.colour, "dash": dash})
    mark_references(canvas, task, [placed for placed, _, _ in lines], score)
    x = step_axis(*sweeps)
    y = mark_interventions(canvas, (Line.of(placed) for placed, _, _ in lines), x, y)
    plot = canvas.plot(score_name(task, score), captions_of(sweeps), x, y)
    return plot.explained(
        captions.plotted(task, score),
        captions.stands_for("line", captions.BAND, *sweeps),
        captions.marks(results, plot),
    )


def icl_iwl_plane(results: Results, *, colour: Keys = None, panel: Keys = None) -> Plot:
    """The path of each run through IWL and ICL, with a dot where it ends."""
    task = results.manifest.sweep.task
    if task.iwl is None:
        raise InputError(f"icl_iwl_plane: {NO_IWL} Draw ICL alone, with curves.")
    canvas, placed, legend = arrange_lines(results, task.icl, colour, panel)
    x_axis, y_axis = (score_axis(task, score, all_runs(results)) for score in (task.iwl, task.icl))
    shades = None if colour or panel else searched_shades(results)
    for each in placed:
        ends: dict[ScoredRun, tuple[float, float]] = {}
        for run in each.cell.runs:
            icl, iwl = run.curve(task.icl), run.curve(task.iwl)
            _, in_icl, in_iwl = np.intersect1d(icl.steps, iwl.steps, True, return_indices=True)
            if len(in_icl):
                x, y = iwl.values[in_iwl], icl.values[in_icl]
                kept = downsample(y, results)
                line = {
                    "mode": "lines",
                    "line": {"color": _colour(each, run, shades), "width": 1.2},
                }
                about = hover(hover_text(results, run)) | _owner(each, run, shades)
                canvas.add(each.panel, **points(x[kept], y[kept]), opacity=0.55, **line, **about)
                ends[run] = x[-1], y[-1]
            elif run.diverged:
                ends[run] = (
                    after_diverging(results, run, task.iwl, x_axis),
                    after_diverging(results, run, task.icl, y_axis),
                )
        if undiverged := [run for run in ends if not run.diverged]:
            colours = [shades.of(run) for run in undiverged] if shades else each.colour
            canvas.add(
                each.panel,
                x=[ends[run][0] for run in undiverged],
                y=[ends[run][1] for run in undiverged],
                ids=[run.row["run_id"] for run in undiverged],
                text=[hover_text(results, run) for run in undiverged],
                hoverinfo="text",
                mode="markers",
                marker={"color": colours, "size": 7, "line": {"color": "white", "width": 1}},
                legendgroup=None if shades else each.name,
            )
        diverged = [run for run in ends if run.diverged]
        mark_diverged(
            results, canvas, each, diverged, *([ends[run][i] for run in diverged] for i in (0, 1))
        )
    stars = _mark_predictors(canvas, task, placed, task.iwl, task.icl)
    mark_references(canvas, task, placed, task.icl, "x", excluding=stars)
    mark_references(canvas, task, placed, task.iwl, "y", excluding=stars)
    x_axis, y_axis = (axis | {"title": axis["standalone_titles"][-1]} for axis in (x_axis, y_axis))
    title, key = "ICL against IWL during training", _key(canvas, shades)
    plot = canvas.plot(title, [caption(results)], x_axis, y_axis, legend, **key)
    up, right = (task.metrics[score.metric].better == "higher" for score in (task.icl, task.iwl))
    return plot.explained(
        shades.explanation if shades else "Each line is one run.",
        f"It moves {'up' if up else 'down'} as the model learns in context, and",
        f"{'right' if right else 'left'} as it learns in its weights. The dot is its last step.",
        captions.marks(results, plot),
    )


def _mark_predictors(
    canvas: Canvas, task: TaskDescription, placed: list[Placed], *across_and_up: Score
) -> set[Reference]:
    """One with both scores is a point in the plane. Returns those."""
    drawn = set()
    for each in placed:
        x, y = (references(task, score, each.cell.runs) for score in across_and_up)
        for reference in (predictor_reference(task, name) for name in task.predictors):
            if reference in x and reference in y:
                marker = {"symbol": "star", "size": 11, "color": reference.colour}
                about = hover(escaped(reference.name)) | {"legendgroup": reference.name}
                canvas.add(
                    each.panel,
                    x=[x[reference]],
                    y=[y[reference]],
                    mode="markers",
                    marker=marker,
                    **about,
                )
                canvas.legend_entry(reference.name, rank=3, mode="markers", marker=marker)
                drawn.add(reference)
    return drawn


def _draw_runs(
    results: Results,
    canvas: Canvas,
    placed: Placed,
    score: Score,
    best: Collection[ScoredRun],
    shades: Shades | None,
) -> None:
    for run in sorted(placed.cell.runs, key=lambda run: run in best):
        curve = run.curve(score)
        if not len(curve.steps):
            continue
        width, opacity = (2.6, 1.0) if run in best else (1.1, 0.45)
        if not results.manifest.sweep.picks_draws:
            width, opacity = 1.4, 0.9 if shades else 0.7
        kept = downsample(curve.values, results)
        canvas.add(
            placed.panel,
            **points(curve.steps[kept], curve.values[kept]),
            **hover("<b>%{y:.4~g}</b> at step %{x:,}<br>" + hover_text(results, run)),
            **_owner(placed, run, shades),
            mode="lines" if len(kept) > 1 else "markers",
            line={"color": _colour(placed, run, shades), "width": width},
            opacity=opacity,
        )


def _owner(placed: Placed, run: ScoredRun, shades: Shades | None) -> dict[str, Any]:
    """A shaded run has no entry in the legend, whose colour would not be its own."""
    return {"legendgroup": None if shades else placed.name, "meta": [run.row["run_id"]]}


def _colour(placed: Placed, run: ScoredRun, shades: Shades | None) -> str:
    return shades.of(run) if shades else placed.colour


def _key(canvas: Canvas, shades: Shades | None) -> dict[str, Any]:
    return shades.key(canvas) if shades else {}
