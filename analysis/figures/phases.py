"""Maps of what models learn over two settings, or over one setting and the step."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from analysis.figures.drawing.arrangement import budget_notes, caption
from analysis.figures.drawing.axes import Scale
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import chosen_score, distances_of, never_scored
from analysis.figures.drawing.maps import (
    KindOf,
    map_axis,
    mark_cells,
    mark_gaps,
    nearest_cells,
    shading_of,
    write_numbers,
)
from analysis.figures.drawing.marks import mark_map
from analysis.figures.drawing.plot import Plot
from analysis.figures.drawing.theme import INK, wrapped
from analysis.stats.phases import (
    BOTH,
    ICL,
    IWL,
    NEITHER,
    NO_ICL,
    SPLIT,
    STEP,
    map_cells,
    nearest,
    panel_title,
    phase,
)
from analysis.stats.picking import equal_budget
from analysis.stats.scored_runs import cells_of
from analysis.stats.thresholds import threshold_line, threshold_rows
from analysis.stats.wording import score_name
from analysis.store.results import Results
from search_spaces.errors import InputError, suggest
from search_spaces.settings.task_description import Score

_VIEWS = ("score", "phases", "predictors")
_PHASES = {ICL: "#56b4e9", IWL: "#e69f00", BOTH: "#2bb58f", NEITHER: "#dfe3e8", SPLIT: "#dcb0cd"}
_PHASES_OF_ICL = {ICL: _PHASES[ICL], NO_ICL: _PHASES[NEITHER], SPLIT: _PHASES[SPLIT]}
_MOST_GAPS = 24  # cells along a side, beyond which no line parts them
_MOST_NUMBERS = 8  # and beyond which numbers show only on hover

_THRESHOLD = "threshold, 95% interval"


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
    `view="predictors"` the reference predictor that they are closest to.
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
        if y == STEP:
            mark_map(canvas, panel, cells, across, up)
    if score == task.icl and isinstance(at, str) and view != "predictors":
        _mark_thresholds(canvas, results, [across.scale, up.scale])
    for name, colour in colours.items():
        canvas.legend_entry(
            name, mode="markers", marker={"symbol": "square", "size": 13, "color": colour}
        )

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
    task, until = sweep.task, equal_budget(sweep, cells_of(results)).steps
    if view == "score":
        return score_name(task, score), partial(phase, task, until), {}
    if view == "phases" and score == task.icl:
        colours = _PHASES if task.iwl else _PHASES_OF_ICL
        return "Which way each cell went", partial(phase, task, until), colours
    if view == "phases":
        raise InputError("view: phases are read from the task's ICL and IWL. Leave out the score.")
    if view != "predictors":
        raise InputError(f"view: {view} is unknown. {suggest(view, _VIEWS)}")
    _, predictors = distances_of(task, score.probe)
    names = {each: reference.name for each, reference in predictors.items()}
    colours = {reference.name: reference.colour for reference in predictors.values()}
    colours[SPLIT] = _PHASES[NEITHER]
    return "The nearest predictor", partial(nearest, names), colours


def _mark_thresholds(canvas: Canvas, results: Results, scales: Sequence[Scale]) -> None:
    """Those along x, or else along y: a point in each row of cells, with its interval."""
    sweep, keys = results.manifest.sweep, [scale.key for scale in scales]
    for (along, other), letters in [(scales, "xy"), (scales[::-1], "yx")]:
        if not along.is_numeric or other.key not in (*sweep.varied_keys, STEP):
            continue
        panels: dict[str, list[dict[str, Any]]] = {}
        for row in threshold_rows(results):
            if row["key"] == along.key and row["estimate"] is not None:
                panels.setdefault(panel_title(sweep, row, keys), []).append(row)
        for title, rows in panels.items():
            _draw_thresholds(
                canvas, results, canvas.panels.index(title), rows, along, other, letters
            )
        if panels:
            return


def _draw_thresholds(
    canvas: Canvas,
    results: Results,
    panel: int,
    rows: Sequence[dict[str, Any]],
    along: Scale,
    other: Scale,
    letters: str,
) -> None:
    def coordinates(name: str) -> np.ndarray:
        """An interval that is open on one side runs to the map's edge."""
        ends = {-np.inf: along.edges[0], np.inf: along.edges[-1]}
        places = [ends[row[name]] if row[name] in ends else along.place(row[name]) for row in rows]
        return np.array(along.coordinates(np.clip(places, *ends.values())))

    estimate, low, high = map(coordinates, ("estimate", "low", "high"))
    beside = [other.place(row["steps" if other.key == STEP else other.key]) for row in rows]
    where = {letters[0]: estimate.tolist(), letters[1]: other.coordinates(beside)}
    error_bars = {"array": (high - estimate).tolist(), "arrayminus": (estimate - low).tolist()}
    texts = ["<br>".join(wrapped(threshold_line(results.manifest.sweep, row), 50)) for row in rows]
    marker = {
        "symbol": "diamond",
        "size": 9,
        "color": "white",
        "line": {"color": INK, "width": 1.5},
    }
    # White under black shows on pale cells and on dark ones.
    for colour, thickness in (("white", 4), (INK, 1.5)):
        error = error_bars | {"color": colour, "thickness": thickness, "width": 4}
        canvas.add(
            panel,
            **where,
            **{f"error_{letters[0]}": error},
            mode="markers",
            marker=marker,
            legendgroup=_THRESHOLD,
            text=texts,
            hoverinfo="text",
        )
    canvas.legend_entry(_THRESHOLD, rank=2, mode="markers", marker=marker)
