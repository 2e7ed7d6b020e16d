"""Where each attention head looks in one sequence."""

from __future__ import annotations  # `go.Figure` is slow to import

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.plot import axis_name
from analysis.figures.drawing.theme import escaped

Token = tuple[str, np.ndarray | None]  # its name, and its picture with white at 1

_ATTENTION_COLOURS = [[0, "#f3f6fa"], [0.35, "#6baed6"], [1, "#08306b"]]
_MOST_NAMED = 20  # tokens; more are numbered, and named on hover
_PICTURE = 1.2  # its side, in cells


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
