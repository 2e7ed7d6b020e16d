"""Attention heads: their scores in training, ICL and IWL without each, and where they look."""

from __future__ import annotations  # `go.Figure` is slow to import, and a report needs none

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
import pyarrow.compute as pc

from analysis.figures.drawing.arrangement import caption
from analysis.figures.drawing.axes import step_axis, value_range
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.lines import hover, points
from analysis.figures.drawing.marks import Line, mark_interventions
from analysis.figures.drawing.plot import Plot, axis_name
from analysis.figures.drawing.theme import INK, distinct_colours, escaped
from analysis.stats.evidence import how_to_score
from analysis.stats.picking import budgets, pick
from analysis.stats.scored_runs import ScoredRun, cells_of
from analysis.stats.wording import cell_name
from analysis.store.results import Results
from search_spaces.errors import InputError
from search_spaces.settings.task_description import (
    ABLATIONS,
    HEAD_COLUMNS,
    HEADS,
    Metric,
    Score,
    TaskDescription,
)

SCORES = {"previous_token": "Previous-token score", "induction": "Induction score"}
_LAYERS_PER_SCORE = 2  # that a deep model shows unless others are asked for

_WHOLE = "with all heads"

Token = tuple[str, np.ndarray | None]  # its name, and its picture with white at 1

_ATTENTION_COLOURS = [[0, "#f3f6fa"], [0.35, "#6baed6"], [1, "#08306b"]]
_MOST_NAMED = 20  # tokens; more are numbered, and named on hover
_PICTURE = 1.2  # its side, in cells


class Layer(NamedTuple):
    run: ScoredRun
    title: str
    heads: dict[int, list[dict[str, Any]]]  # rows of the heads table, by rising step


def attention_heads(results: Results, layers: Iterable[int] | None = None) -> Plot:
    """Each head's previous-token and induction score, in one run of each cell.

    Heads do not line up between runs, so it is the first seed's best draw. A deep model shows the
    layers with the strongest heads, unless `layers` names others.
    """
    shown, captions = shown_layers(results, layers)
    y = {"title": "share of attention"}
    canvas = head_panels(shown, SCORES)
    return canvas.plot("Attention heads", captions, *_marked_axes(canvas, results, shown, y))


def without_heads(results: Results, layers: Iterable[int] | None = None) -> Plot:
    """The scores with each head's output set to zero, beside its induction score.

    The runs and `layers` are as in `attention_heads`; a deep model shows the layers whose heads
    matter most at the last step.
    """
    task = results.manifest.sweep.task
    shown, captions = shown_layers(results, layers, ABLATIONS)
    columns = {"induction": SCORES["induction"]} if task.scores_heads else {}
    scores = _ablated(task)
    columns |= {column: f"{column[:3].upper()} without the head" for column in scores}
    canvas, values, levels = head_panels(shown, columns), [], []
    style = {"mode": "lines", "line": {"color": INK, "width": 1.3, "dash": "dash"}}
    canvas.legend_entry(_WHOLE, rank=2, **style)
    for index, layer in enumerate(shown):
        rows = [row for rows in layer.heads.values() for row in rows]
        values += [row[column] for row in rows for column in columns if row[column] is not None]
        for panel, score in enumerate(scores.values(), (index + 1) * len(columns) - len(scores)):
            curve, chance = layer.run.curve(score), layer.run.levels(score).chance
            about = hover(f"{_WHOLE}: %{{y:.3f}} at step %{{x:,}}") | {"legendgroup": _WHOLE}
            canvas.add(panel, **points(curve.steps, curve.values), **about, **style)
            canvas.reference_line(panel, chance)
            values += curve.values.tolist()
            levels.append(chance)
    metric = task.metrics[task.icl.metric]
    if task.scores_heads or len({task.metrics[name].span for _, name in scores.values()}) > 1:
        metric = Metric(better="higher", low=None)  # an induction score may be below zero
    y = {"title": "score", **value_range(metric, values, levels)}
    return canvas.plot("Without each head", captions, *_marked_axes(canvas, results, shown, y))


def _ablated(task: TaskDescription) -> dict[str, Score]:
    """By their column of the heads table."""
    return {f"{role}_without": score for role, score in task.learning.items()}


def _marked_axes(
    canvas: Canvas, results: Results, layers: Sequence[Layer], y: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    x, columns = step_axis(results), canvas.columns
    lines = (
        Line(panel, INK, [layers[panel // columns].run]) for panel in range(len(canvas.panels))
    )
    return x, mark_interventions(canvas, lines, x, y)


def shown_layers(
    results: Results, layers: Iterable[int] | None, probe: str = HEADS
) -> tuple[list[Layer], list[str]]:
    """The layers to draw, and the figure's captions."""
    sweep, scored = results.manifest.sweep, runs_with_heads(results, probe)
    task, asked = sweep.task, None if layers is None else set(layers)
    shown, depth, omits = [], 0, False
    for cell, budget in budgets(sweep, cells_of(results)).items():
        runs = [run for run in budget.runs(cell) if run.row["run_id"] in scored]
        picked = [each.run for each in pick(task, runs, task.icl, "peak", budget.steps)]
        for run in (picked or runs)[:1]:
            found: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
            own = results.heads.filter(pc.field("run_id") == run.row["run_id"])
            for row in own.sort_by("step").to_pylist():
                found[row["layer"]][row["head"]].append(row)
            strongest = _main_layers(task, probe, found)
            kept = strongest if asked is None else asked & set(found)
            depth, omits = max(depth, len(found)), omits or len(kept) < len(found)
            name = cell_name(task, cell.settings | {"seed": run.row["seed"]})
            shown += [Layer(run, f"layer {layer}: {name}", found[layer]) for layer in sorted(kept)]
    if not depth:
        advice = how_to_score(task, probe, "peak") or "This task does not score them."
        raise InputError(f"No head scores are stored. {advice}")
    if not shown:
        raise InputError(f"layers: give numbers from 0 to {depth - 1}.")
    notes = ["Of deeper models, the layers with the strongest heads."] * (omits and asked is None)
    return shown, [caption(results), *notes]


def runs_with_heads(results: Results, probe: str) -> set[str]:
    """The ids of those that have the scores of `heads`, or of `ablations`."""
    filled = results.heads.filter(pc.field(HEAD_COLUMNS[probe]).is_valid())
    return set(filled["run_id"].unique().to_pylist())


def head_panels(layers: Sequence[Layer], columns: Mapping[str, str]) -> Canvas:
    """A row for each layer, a panel for each titled column of the heads table, a colour a head."""
    titles = [f"{title}, {layer.title}" for layer in layers for title in columns.values()]
    canvas = Canvas(titles, len(columns))
    colours = distinct_colours(1 + max(head for layer in layers for head in layer.heads))
    for index, layer in enumerate(layers):
        for head, rows in sorted(layer.heads.items()):
            name, line = f"head {head}", {"color": colours[head], "width": 1.8}
            canvas.legend_entry(name, mode="lines", line=line)
            for offset, column in enumerate(columns):
                stored = [row for row in rows if row[column] is not None]
                canvas.add(
                    index * len(columns) + offset,
                    x=[row["step"] for row in stored],
                    y=[row[column] for row in stored],
                    mode="lines" if len(stored) > 1 else "markers",
                    line=line,
                    legendgroup=name,
                    hovertemplate=f"{name}: %{{y:.3f}} at step %{{x:,}}<extra></extra>",
                )
    return canvas


def _main_layers(
    task: TaskDescription, probe: str, layers: Mapping[int, Mapping[int, list[Any]]]
) -> set[int]:
    """Those with the strongest heads, or whose removal leaves the worst ICL and IWL in the end."""
    if len(layers) <= _LAYERS_PER_SCORE * len(SCORES):
        return set(layers)

    def peak(column: str, layer: int) -> Any:
        return max(row[column] for rows in layers[layer].values() for row in rows)

    def worst_end(column: str, score: Score, layer: int) -> float:
        heads = ([row[column] for row in rows] for rows in layers[layer].values())
        return min(task.oriented(score, [v for v in each if v is not None][-1]) for each in heads)

    if probe == HEADS:
        ranked = [sorted(layers, key=partial(peak, column))[::-1] for column in SCORES]
    else:
        ranked = [sorted(layers, key=partial(worst_end, *each)) for each in _ablated(task).items()]
    return {layer for order in ranked for layer in order[:_LAYERS_PER_SCORE]}


def attention(
    heads: Mapping[tuple[int, int], np.ndarray], tokens: Sequence[Token], captions: Sequence[str]
) -> go.Figure:
    """A heat map for each (layer, head), whose weights are (from, to). `tokens` may be empty."""
    count = len(next(iter(heads.values())))
    tokens = tokens or [("", None)] * count
    names = [f"{position} {name}".strip() for position, (name, _) in enumerate(tokens)]
    pictures = {place: _png(shown) for place, (_, shown) in enumerate(tokens) if shown is not None}
    titles = [f"Layer {layer}, head {head}" for layer, head in heads]
    canvas, images = Canvas(titles, columns=2), []
    hover = [[f"{escaped(source)} → {escaped(target)}" for target in names] for source in names]
    for panel, weights in enumerate(heads.values()):
        canvas.add(
            panel,
            type="heatmap",
            z=np.where(np.tri(count, dtype=bool) | (weights != 0), weights, np.nan),
            coloraxis="coloraxis",
            text=hover,
            hovertemplate="%{text}: %{z:.3f}<extra></extra>",
            hoverongaps=False,
        )
        images += _on_axes(panel, pictures)

    first, last = -0.5 - _PICTURE * bool(pictures), count - 0.5
    axis: dict[str, Any] = {"showgrid": False}
    if count <= _MOST_NAMED:
        axis |= {"tickvals": list(range(count)), "labels": names}
    x = axis | {"title": "token attended to", "range": [first, last]}
    y = axis | {"title": "token that attends", "range": [last + _PICTURE * bool(pictures), -0.5]}
    scale = {"colorscale": _ATTENTION_COLOURS, "cmin": 0, "cmax": 1}
    bar = {"title": "attention", "thickness": 12, "lenmode": "pixels", "len": 200}
    scale["colorbar"] = bar | {"y": 1, "yanchor": "top", "outlinewidth": 0}
    plot = canvas.plot("Attention on one sequence", captions, x, y, coloraxis=scale, images=images)
    figure = plot.figure()
    for panel in range(1, len(heads), 2):  # their names would run into the panels on the left
        figure.layout[axis_name("yaxis", panel)].showticklabels = False
    return figure


def _on_axes(panel: int, pictures: Mapping[int, str]) -> list[dict[str, Any]]:
    """Each in the margin of the panel, beside its row and below its column."""
    shared = {"xref": axis_name("x", panel), "yref": axis_name("y", panel)}
    shared |= {"xanchor": "center", "yanchor": "middle"}
    before, after = -0.5 - _PICTURE / 2, max(pictures, default=0) + 0.5 + _PICTURE / 2
    return [
        shared | {"source": source, "x": x, "y": y, "sizex": _PICTURE, "sizey": _PICTURE}
        for place, source in pictures.items()
        for x, y in ((before, place), (place, after))
    ]


def _png(picture: np.ndarray) -> str:
    from PIL import Image  # a report needs none of it

    file = io.BytesIO()
    Image.fromarray(np.uint8(255 * np.clip(picture, 0, 1).squeeze())).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
