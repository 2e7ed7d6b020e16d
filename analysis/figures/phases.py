"""Maps of what models learn over two settings, or over one setting and the step."""

from functools import partial
from typing import Any

import numpy as np

from analysis.figures import captions
from analysis.figures.boundary import THRESHOLD, mark_thresholds
from analysis.figures.drawing.arrangement import budget_notes, caption
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import chosen_score, distances_of, never_scored
from analysis.figures.drawing.maps import (
    KindOf,
    map_axis,
    mark_cells,
    mark_gaps,
    nearest_cells,
    runs_behind,
    shading_of,
    write_numbers,
)
from analysis.figures.drawing.marks import mark_map
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import MUTED
from analysis.stats.following import followed, no_predictor
from analysis.stats.phases import (
    BOTH,
    ICL,
    IWL,
    NEITHER,
    NO_ICL,
    SPLIT,
    STEP,
    map_cells,
    phase,
)
from analysis.stats.picking import equal_budget
from analysis.stats.scored_runs import cells_of
from analysis.stats.wording import listed, metric_name, score_name
from analysis.store.results import Results
from search_spaces.errors import InputError, suggest
from search_spaces.settings.task_description import Score

_VIEWS = ("score", "phases", "predictors")
_PHASES = {ICL: "#56b4e9", IWL: "#e69f00", BOTH: "#2bb58f", NEITHER: "#dfe3e8", SPLIT: "#dcb0cd"}
_PHASES_OF_ICL = {ICL: _PHASES[ICL], NO_ICL: _PHASES[NEITHER], SPLIT: _PHASES[SPLIT]}
_MOST_GAPS = 24  # cells along a side, beyond which no line parts them
_MOST_NUMBERS = 8  # and beyond which numbers show only on hover


def phase_map(
    results: Results,
    x: str,
    y: str,
    probe: str | None = None,
    metric: str | None = None,
    at: str | int = "final",
    view: str = "score",
) -> Plot:
    """A score over two settings, with a panel for each other cell. `y` may be `step`.

    `at` is `final`, `peak` or a step. `view="phases"` shows whether most seeds of a cell got
    halfway from chance to the goal on ICL, on IWL, on both or on neither, and
    `view="predictors"` the reference predictor that they follow, if any.
    """
    task, score = results.manifest.sweep.task, chosen_score(results, probe, metric)
    title, kind_of, colours = _view(results, score, view)
    if advice := never_scored(results, score):
        return advice
    panels = map_cells(results, x, y, score, at)
    everywhere = [cell for cells in panels.values() for cell in cells]
    across = map_axis(results, x, [cell.x for cell in everywhere])
    up = map_axis(results, y, [cell.y for cell in everywhere])
    canvas = Canvas(list(panels))
    shading = shading_of(task, score, everywhere)

    for panel, cells in enumerate(panels.values()):
        if not cells:
            continue
        owners = nearest_cells(cells, across, up)
        edges = {"x": across.scale.coordinates(across.scale.edges)}
        edges["y"] = up.scale.coordinates(up.scale.edges)
        grid: dict[str, Any] = {"type": "heatmap", "hoverinfo": "skip", **edges}
        grid["meta"] = runs_behind(cells, owners)
        for name, side in (("xgap", across), ("ygap", up)):
            grid[name] = int(len(side.scale.values) <= _MOST_GAPS)
        if colours:
            kinds = np.array([*(cell.kind(kind_of) for cell in cells), None])[owners]
            for name, colour in colours.items():
                if (kinds == name).any():
                    flat = {"colorscale": [[0, colour], [1, colour]], "showscale": False}
                    z = [[1 if each == name else None for each in row] for row in kinds]
                    canvas.add(panel, z=z, legendgroup=name, **flat, **grid)
        else:
            means = np.array([*(cell.mean(score) for cell in cells), None], float)[owners]
            canvas.add(panel, z=shading.of(means).tolist(), coloraxis="coloraxis", **grid)
            if max(owners.shape) <= _MOST_NUMBERS:
                raised = score == task.icl and y != STEP
                write_numbers(canvas, panel, cells, across, up, score, shading, raised)
        mark_cells(canvas, panel, cells, across, up, score, kind_of)
        mark_gaps(canvas, panel, owners == len(cells), across, up)
        if y == STEP:
            mark_map(canvas, panel, cells, across, up)
    if score == task.icl and isinstance(at, str) and view != "predictors":
        up = mark_thresholds(canvas, results, across, up)
    for name, colour in colours.items():
        canvas.legend_entry(
            name, mode="markers", marker={"symbol": "square", "size": 13, "color": colour}
        )

    when = {"final": "at the last step", "peak": "at ICL's peak"}.get(str(at), f"at step {at}")
    when = "during training" if y == STEP else when
    title += f", {when}"
    more: dict[str, Any] = {"coloraxis": shading.axis} if view == "score" else {}
    notes = [
        caption(results),
        budget_notes(results) if y != STEP and isinstance(at, str) else "",
    ]
    plot = canvas.plot(title, notes, across.axis, up.axis, hoverdistance=60, **more)
    colours_mean = _colours_in_words(results, score, view, when)
    return plot.explained(colours_mean, *_marks_in_words(results, plot, view, x, y))


def _view(results: Results, score: Score, view: str) -> tuple[str, KindOf, dict[str, str]]:
    """Its title, what kind a seed's outcome is, and the kinds' colours if it shows those."""
    sweep = results.manifest.sweep
    task, until = sweep.task, equal_budget(sweep, cells_of(results)).steps
    if view == "score":
        return score_name(task, score), partial(phase, task, until), {}
    if view == "phases" and score == task.icl:
        colours = _PHASES if task.iwl else _PHASES_OF_ICL
        return "What the model has learned", partial(phase, task, until), colours
    if view == "phases":
        raise InputError("view: phases are read from the task's ICL and IWL. Leave out the score.")
    if view != "predictors":
        raise InputError(f"view: {view} is unknown. {suggest(view, _VIEWS)}")
    _, predictors = distances_of(task, score.probe)
    colours = {reference.name: reference.colour for reference in predictors.values()}
    # The predictors have the colours that a split of seeds has in the other view.
    colours |= {no_predictor(task, score.probe): _PHASES[NEITHER], SPLIT: MUTED}
    return "The predictor that the model follows", partial(followed, task, score.probe), colours


def _colours_in_words(results: Results, score: Score, view: str, when: str) -> str:
    task = results.manifest.sweep.task
    if view == "score":
        name, better = metric_name(task, score.metric), task.metrics[score.metric].better
        return f"The colour is the {name} {when}, as in the colour bar; {better} is better."
    if view == "predictors":
        rule = captions.following(task, score.probe)
        return f"The colour is the predictor that the model follows {when}. {rule}"
    text = f"The colour is what the model has learned {when}. ICL counts where its score is"
    text += f" at least {captions.HALFWAY}, for two evaluations in a row or at the last."
    if not task.iwl:
        return text
    names = captions.counting_as_chance(results)["iwl"]
    start = f", measured from {listed(names)} in place of chance" * bool(names)
    return f"{text} IWL counts where its own score is halfway{start}."


def _marks_in_words(results: Results, plot: Plot, view: str, x: str, y: str) -> list[str]:
    sweep, keys = results.manifest.sweep, captions.keys_of(plot)
    drawn = bool({x, y} & set(sweep.searched_keys))
    seeds = captions.has_seeds(results) and not sweep.threshold_key
    above = "above the map" if y == STEP else "on the map"
    sentences = {
        "Each cell is a mean over seeds.": seeds and view == "score",
        "Each cell shows what most seeds did.": seeds and view != "score",
        "Each seed is shown by its best draw of hyperparameters.": sweep.picks_draws and not drawn,
        "Dots mark the values that were tried, and the rest takes the nearest dot's colour.": drawn,
        f"The diamond {above} is the value at which ICL emerges in half of the runs, and its bar "
        "a 95% interval, with an arrow if that goes beyond the values tried.": THRESHOLD in keys,
    }
    return [sentence for sentence, applies in sentences.items() if applies]
