"""What a phase map writes on its cells: numbers, hover text, and marks for what went wrong."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.figures.drawing.arrangement import short
from analysis.figures.drawing.axes import Scale
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.theme import INK, MUTED, plain
from analysis.figures.phases.cells import (
    Cell,
)
from analysis.stats.picking import Pick
from analysis.stats.wording import counted
from search_spaces.settings.task_description import Score

_MISSING, _PARTLY = "no score", "some seeds diverged"
_PARTLY_MARK = {"symbol": "x", "size": 7, "color": INK, "line": {"color": "white", "width": 0.8}}
KindOf = Callable[[Pick], str | None]


class Side(NamedTuple):
    scale: Scale
    axis: dict[str, Any]
    searched: bool

    def coordinates(self, values: Sequence[Any], shift: float = 0) -> list[float]:
        """`shift` is a share of the narrowest cell."""
        shift *= np.diff(self.scale.edges).min()
        return self.scale.coordinates([self.scale.place(value) + shift for value in values])


class Shading(NamedTuple):
    axis: dict[str, Any]
    log: bool

    def of(self, scores: Any) -> Any:
        return np.log10(np.maximum(scores, 1e-300)) if self.log else scores

    def is_dark(self, score: float) -> bool:
        share = (self.of(score) - self.axis["cmin"]) / (self.axis["cmax"] - self.axis["cmin"])
        return bool((1 - share if self.axis["reversescale"] else share) > 0.6)


def write_numbers(
    canvas: Canvas,
    panel: int,
    cells: Sequence[Cell],
    across: Side,
    up: Side,
    score: Score,
    shading: Shading,
) -> None:
    """Above each cell's middle, where a threshold may be drawn."""
    means = [(cell, mean) for cell in cells if (mean := cell.mean(score)) is not None]
    canvas.add(
        panel,
        x=across.coordinates([cell.x for cell, _ in means]),
        y=up.coordinates([cell.y for cell, _ in means]),
        text=[f"{mean:.2g}" if shading.log else f"{mean:.2f}" for _, mean in means],
        textfont={"size": 10, "color": ["white" if shading.is_dark(m) else INK for _, m in means]},
        textposition="top center",
        cliponaxis=False,
        mode="text",
        hoverinfo="skip",
    )


def mark_cells(
    canvas: Canvas,
    panel: int,
    cells: Sequence[Cell],
    across: Side,
    up: Side,
    score: Score,
    kind_of: KindOf,
) -> None:
    """What hovering tells of each cell, and what went wrong in it."""

    def marks(chosen: Sequence[Cell], shift: float = 0) -> dict[str, Any]:
        return {
            "x": across.coordinates([cell.x for cell in chosen], shift),
            "y": up.coordinates([cell.y for cell in chosen], shift),
            "text": [_about(cell, across, up, score, kind_of) for cell in chosen],
        }

    scored = [cell for cell in cells if cell.values(score)]
    dots = across.searched or up.searched
    marker = {"size": 4, "color": INK, "line": {"color": "white", "width": 1}, "opacity": int(dots)}
    canvas.add(panel, mode="markers", marker=marker, hoverinfo="text", **marks(scored))
    if partly := [cell for cell in scored if cell.fallen]:
        style = {"mode": "markers", "marker": _PARTLY_MARK, "legendgroup": _PARTLY}
        canvas.add(panel, hoverinfo="text", **style, **marks(partly, 0.3))
        canvas.key(_PARTLY, rank=2, **style)
    blank = [cell for cell in cells if not cell.values(score)]
    if fallen := [cell for cell in blank if cell.fallen]:
        canvas.diverged(panel, **marks(fallen))
    if missing := [cell for cell in blank if not cell.fallen]:
        _mark_missing(canvas, panel, hoverinfo="text", **marks(missing))


def mark_gaps(canvas: Canvas, panel: int, empty: NDArray[np.bool_], across: Side, up: Side) -> None:
    """The cells of a ragged grid that have no run."""
    if empty.any() and not (across.searched or up.searched):
        rows, columns = np.nonzero(empty)
        x, y = across.scale.places[columns], up.scale.places[rows]
        where = {"x": across.scale.coordinates(x), "y": up.scale.coordinates(y)}
        _mark_missing(canvas, panel, hoverinfo="text", text="No run has these settings", **where)


def _mark_missing(canvas: Canvas, panel: int, **trace: Any) -> None:
    style = {"mode": "markers", "marker": {"symbol": "circle-open", "size": 7, "color": MUTED}}
    canvas.add(panel, legendgroup=_MISSING, **style, **trace)
    canvas.key(_MISSING, rank=2, **style)


def _about(cell: Cell, across: Side, up: Side, score: Score, kind_of: KindOf) -> str:
    sides = ((across, cell.x), (up, cell.y))
    lines = [", ".join(f"{side.axis['title']} {short(value)}" for side, value in sides)]
    if values := cell.values(score):
        lines.append(f"{cell.mean(score):.4g}, the mean of {counted(len(values), 'seed')}")
        lines.append(", ".join(f"{name}: {n}" for name, n in cell.kinds(kind_of).most_common()))
    if cell.fallen:
        lines.append(f"{cell.fallen} of {counted(len(cell.picks), 'seed')} diverged")
    return "<br>".join(map(plain, lines))
