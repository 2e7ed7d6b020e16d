"""Maps of what models learn over two settings, or over one setting and the step."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from analysis.figures.drawing.arrangement import budget_notes, caption
from analysis.figures.drawing.axes import Scale, log_range, searched_axis, value_range
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import chosen_score, never_scored
from analysis.figures.drawing.plot import Plot
from analysis.figures.phases.cells import (
    BOTH,
    ICL,
    IWL,
    NEITHER,
    SPLIT,
    STEP,
    Cell,
    map_cells,
    nearest,
    phase,
)
from analysis.figures.phases.marks import (
    KindOf,
    Shading,
    Side,
    mark_cells,
    mark_gaps,
    write_numbers,
)
from analysis.figures.phases.thresholds import mark_thresholds
from analysis.figures.predictors import distances_of
from analysis.stats.picking import equal_budget
from analysis.stats.scored_runs import conditions, known, searched_keys
from analysis.stats.wording import metric_name, score_name
from analysis.store.results import Results
from search_spaces.errors import InputError, suggest
from search_spaces.settings.task_description import Score, TaskDescription

_VIEWS = ("score", "phases", "predictors")
_PHASES = {ICL: "#56b4e9", IWL: "#e69f00", BOTH: "#2bb58f", NEITHER: "#dfe3e8", SPLIT: "#dcb0cd"}
_SHADES = ["#f3f7fb", "#c6dbef", "#6baed6", "#2171b5", "#08306b"]  # from worst to best
_STRIPS = 160  # along a searched setting, each coloured as its nearest draw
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
    """A score over two settings, with a panel for each other condition. `y` may be `step`.

    `at` is `final`, `peak` or a step. `view="phases"` shows whether most seeds of a cell got
    halfway from chance to the goal on ICL, on IWL, on both or on neither, and
    `view="predictors"` the reference predictor that they are closest to.
    """
    task, score = results.manifest.sweep.task, chosen_score(results, probe, metric)
    title, kind_of, colours = _view(results, score, view)
    if advice := never_scored(results, score):
        return advice
    panels = map_cells(results, x, y, score, at)
    everywhere = [cell for cells in panels.values() for cell in cells]
    across = _side(results, x, [cell.x for cell in everywhere])
    up = _side(results, y, [cell.y for cell in everywhere])
    canvas = Canvas(list(panels), 2 if len(panels) == 4 else 3)
    shading = _shading(task, score, everywhere)

    for panel, cells in enumerate(panels.values()):
        if not cells:
            continue
        owners = _owners(cells, across, up)
        edges = {"x": across.scale.coordinates(across.scale.edges)}
        edges["y"] = up.scale.coordinates(up.scale.edges)
        grid: dict[str, Any] = {"type": "heatmap", "hoverinfo": "skip", **edges}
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
                write_numbers(canvas, panel, cells, across, up, score, shading)
        mark_cells(canvas, panel, cells, across, up, score, kind_of)
        mark_gaps(canvas, panel, owners == len(cells), across, up)
    if score == task.icl and isinstance(at, str) and view != "predictors":
        mark_thresholds(canvas, results, [across.scale, up.scale])
    for name, colour in colours.items():
        canvas.key(name, mode="markers", marker={"symbol": "square", "size": 13, "color": colour})

    when = {"final": "at the last step", "peak": "at ICL's peak"}.get(str(at), f"at step {at}")
    title += " over training" if y == STEP else f", {when}"
    more: dict[str, Any] = {"coloraxis": shading.axis} if view == "score" else {}
    captions = [
        caption(results),
        budget_notes(results) if y != STEP and isinstance(at, str) else "",
    ]
    return canvas.plot(title, captions, across.axis, up.axis, hoverdistance=60, **more)


def _view(results: Results, score: Score, view: str) -> tuple[str, KindOf, dict[str, str]]:
    """Its title, what kind a seed's outcome is, and the kinds' colours if it shows those."""
    sweep = results.manifest.sweep
    task, until = sweep.task, equal_budget(sweep, conditions(results)).steps
    if view == "score":
        return score_name(task, score), partial(phase, task, until), {}
    if view == "phases" and score == task.icl:
        return "Which way each cell went", partial(phase, task, until), _PHASES
    if view == "phases":
        raise InputError("view: phases are read from the task's ICL and IWL. Leave out the score.")
    if view != "predictors":
        raise InputError(f"view: {view} is unknown. {suggest(view, _VIEWS)}")
    _, looks = distances_of(task, score.probe)
    names = {each: look.name for each, look in looks.items()}
    colours = {look.name: look.colour for look in looks.values()} | {SPLIT: _PHASES[NEITHER]}
    return "The nearest predictor", partial(nearest, names), colours


def _side(results: Results, key: str, values: Sequence[Any]) -> Side:
    sweep = results.manifest.sweep
    axis: dict[str, Any]
    if sweep.search and key in searched_keys(sweep):
        axis = searched_axis(sweep.task, key, sweep.search.space[key]) | {"showgrid": False}
        (low, high), log = axis["range"], "type" in axis
        edges = np.linspace(low, high, _STRIPS + 1)
        places = (edges[1:] + edges[:-1]) / 2
        return Side(Scale(key, (10**places if log else places).tolist(), places, log), axis, True)
    scale = Scale.of(key, values)
    axis = scale.axis(sweep.task) | ({"title": "training step"} if key == STEP else {})
    if key == STEP and not scale.ranked:
        axis = {name: axis[name] for name in ("title", "range", "showgrid")}
        axis |= log_range(axis["range"]) if scale.log else {}
    return Side(scale, axis, False)


def _owners(cells: Sequence[Cell], across: Side, up: Side) -> NDArray[np.intp]:
    """For each row and column, the index of the cell that colours it, or `len(cells)` for none."""
    # Stretched, so that only along a searched setting is a neighbour ever near enough.
    weights = [
        1 / np.ptp(side.scale.edges) if side.searched else 10 / np.diff(side.scale.edges).min()
        for side in (across, up)
    ]
    places = np.array([(across.scale.place(cell.x), up.scale.place(cell.y)) for cell in cells])
    centres = np.stack(np.meshgrid(across.scale.places, up.scale.places), axis=-1)
    found = KDTree(places * weights).query(centres * weights, distance_upper_bound=2)
    return np.asarray(found[1], np.intp)


def _shading(task: TaskDescription, score: Score, cells: Sequence[Cell]) -> Shading:
    """Darker is better. Plotly has no logarithmic colours, so those shade the logarithm."""
    metric = task.metrics[score.metric]
    means = [mean for cell in cells if (mean := cell.mean(score)) is not None]
    span = value_range(metric, means, padding=0)
    (low, high), log = span["range"], "type" in span
    chances = known(each.run.levels(score).chance for cell in cells for each in cell.picks)
    if metric.proportion and chances and min(chances) < high:
        low = min(*chances, *means, high)  # so that the palest shade is that of no learning
    bar: dict[str, Any] = {"thickness": 10, "outlinewidth": 0, "xpad": 8, "ypad": 0, "x": 1}
    bar["title"] = metric_name(task, score.metric)
    if log:
        ticks = np.linspace(low, high, 5)
        bar |= {"tickvals": ticks.tolist(), "ticktext": [f"{10**tick:.2g}" for tick in ticks]}
    scale = [[index / (len(_SHADES) - 1), colour] for index, colour in enumerate(_SHADES)]
    axis = {"colorscale": scale, "cmin": low, "cmax": high, "colorbar": bar}
    return Shading(axis | {"reversescale": metric.better == "lower"}, log)
