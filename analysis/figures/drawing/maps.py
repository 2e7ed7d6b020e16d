"""The cells of a map: their places and shades, numbers, hover text, and marks for faults."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # which imports each of its modules on first use
from numpy.typing import NDArray

from analysis.figures.drawing.arrangement import short
from analysis.figures.drawing.axes import Scale, log_range, searched_axis, value_range
from analysis.figures.drawing.canvas import Canvas, per_point
from analysis.figures.drawing.theme import INK, MUTED, escaped
from analysis.stats.phases import STEP, MapCell
from analysis.stats.picking import Pick
from analysis.stats.scored_runs import finite
from analysis.stats.wording import counted, metric_name
from analysis.store.results import Results
from search_spaces.settings.task_description import Score, TaskDescription

_MISSING, _PARTLY = "no score", "some seeds diverged"
_PARTLY_MARK = {"symbol": "x", "size": 7, "color": INK, "line": {"color": "white", "width": 0.8}}
KindOf = Callable[[Pick], str | None]
_SHADES = ["#f3f7fb", "#c6dbef", "#6baed6", "#2171b5", "#08306b"]  # from worst to best
_STRIPS = 160  # along a searched setting, each coloured as its nearest draw


class MapAxis(NamedTuple):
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


def map_axis(results: Results, key: str, values: Sequence[Any]) -> MapAxis:
    sweep = results.manifest.sweep
    axis: dict[str, Any]
    if sweep.search and key in sweep.searched_keys:
        axis = searched_axis(sweep.task, key, sweep.search.space[key]) | {"showgrid": False}
        (low, high), log = axis["range"], "type" in axis
        edges = np.linspace(low, high, _STRIPS + 1)
        places = (edges[1:] + edges[:-1]) / 2
        return MapAxis(
            Scale(key, (10**places if log else places).tolist(), places, log), axis, True
        )
    scale = Scale.of(key, values)
    axis = scale.axis(sweep.task) | ({"title": "training step"} if key == STEP else {})
    if key == STEP and not scale.ranked:
        axis = {name: axis[name] for name in ("title", "range", "showgrid")}
        axis |= log_range(axis["range"]) if scale.log else {}
    return MapAxis(scale, axis, False)


def nearest_cells(cells: Sequence[MapCell], across: MapAxis, up: MapAxis) -> NDArray[np.intp]:
    """For each row and column, the index of the cell that colours it, or `len(cells)` for none."""
    # Stretched, so that only along a searched setting is a neighbour ever near enough.
    weights = [
        1 / np.ptp(side.scale.edges) if side.searched else 10 / np.diff(side.scale.edges).min()
        for side in (across, up)
    ]
    places = np.array([(across.scale.place(cell.x), up.scale.place(cell.y)) for cell in cells])
    centres = np.stack(np.meshgrid(across.scale.places, up.scale.places), axis=-1)
    found = scipy.spatial.KDTree(places * weights).query(centres * weights, distance_upper_bound=2)
    return np.asarray(found[1], np.intp)


def runs_behind(cells: Iterable[MapCell], owners: NDArray[np.intp] | None = None) -> dict[str, Any]:
    """The `meta` of a trace with a point for each cell, or of a heat map of `nearest_cells`."""
    meta = per_point((each.run for each in cell.picks) for cell in cells)
    return meta if owners is None else meta | {"owners": owners.tolist()}


def shading_of(task: TaskDescription, score: Score, cells: Sequence[MapCell]) -> Shading:
    """Darker is better. Plotly has no logarithmic colours, so those shade the logarithm."""
    metric = task.metrics[score.metric]
    means = [mean for cell in cells if (mean := cell.mean(score)) is not None]
    span = value_range(metric, means, padding=0)
    (low, high), log = span["range"], "type" in span
    chances = finite(each.run.levels(score).chance for cell in cells for each in cell.picks)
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


def write_numbers(
    canvas: Canvas,
    panel: int,
    cells: Sequence[MapCell],
    across: MapAxis,
    up: MapAxis,
    score: Score,
    shading: Shading,
    raised: bool,
) -> None:
    """They are `raised` above each cell's middle if a threshold may be drawn there."""
    means = [(cell, mean) for cell in cells if (mean := cell.mean(score)) is not None]
    canvas.add(
        panel,
        x=across.coordinates([cell.x for cell, _ in means]),
        y=up.coordinates([cell.y for cell, _ in means]),
        text=[f"{mean:.2g}" if shading.log else f"{mean:.2f}" for _, mean in means],
        textfont={"size": 10, "color": ["white" if shading.is_dark(m) else INK for _, m in means]},
        textposition="top center" if raised else "middle center",
        cliponaxis=False,
        mode="text",
        meta=runs_behind(cell for cell, _ in means),
        hoverinfo="skip",
    )


def mark_cells(
    canvas: Canvas,
    panel: int,
    cells: Sequence[MapCell],
    across: MapAxis,
    up: MapAxis,
    score: Score,
    kind_of: KindOf,
) -> None:
    """What hovering tells of each cell, and what went wrong in it."""

    def marks(chosen: Sequence[MapCell], shift: float = 0) -> dict[str, Any]:
        return {
            "x": across.coordinates([cell.x for cell in chosen], shift),
            "y": up.coordinates([cell.y for cell in chosen], shift),
            "text": [_hover_text(cell, across, up, score, kind_of) for cell in chosen],
            "meta": runs_behind(chosen),
        }

    scored = [cell for cell in cells if cell.values(score)]
    dots = across.searched or up.searched
    marker = {"size": 4, "color": INK, "line": {"color": "white", "width": 1}, "opacity": int(dots)}
    canvas.add(panel, mode="markers", marker=marker, hoverinfo="text", **marks(scored))
    if partly := [cell for cell in scored if cell.diverged]:
        style = {"mode": "markers", "marker": _PARTLY_MARK, "legendgroup": _PARTLY}
        canvas.add(panel, hoverinfo="text", **style, **marks(partly, 0.3))
        canvas.legend_entry(_PARTLY, rank=2, **style)
    blank = [cell for cell in cells if not cell.values(score)]
    if diverged := [cell for cell in blank if cell.diverged]:
        canvas.diverged(panel, **marks(diverged))
    if missing := [cell for cell in blank if not cell.diverged]:
        _mark_missing(canvas, panel, hoverinfo="text", **marks(missing))


def mark_gaps(
    canvas: Canvas, panel: int, empty: NDArray[np.bool_], across: MapAxis, up: MapAxis
) -> None:
    """The cells of a ragged grid that have no run."""
    if empty.any() and not (across.searched or up.searched):
        rows, columns = np.nonzero(empty)
        x, y = across.scale.places[columns], up.scale.places[rows]
        where = {"x": across.scale.coordinates(x), "y": up.scale.coordinates(y)}
        _mark_missing(canvas, panel, hoverinfo="text", text="No run has these settings", **where)


def _mark_missing(canvas: Canvas, panel: int, **trace: Any) -> None:
    style = {"mode": "markers", "marker": {"symbol": "circle-open", "size": 7, "color": MUTED}}
    canvas.add(panel, legendgroup=_MISSING, **style, **trace)
    canvas.legend_entry(_MISSING, rank=2, **style)


def _hover_text(cell: MapCell, across: MapAxis, up: MapAxis, score: Score, kind_of: KindOf) -> str:
    sides = ((across, cell.x), (up, cell.y))
    lines = [", ".join(f"{side.axis['title']} {short(value)}" for side, value in sides)]
    if values := cell.values(score):
        lines.append(f"{cell.mean(score):.4g}, the mean of {counted(len(values), 'seed')}")
        lines.append(", ".join(f"{name}: {n}" for name, n in cell.kinds(kind_of).most_common()))
    if cell.diverged:
        lines.append(f"{cell.diverged} of {counted(len(cell.picks), 'seed')} diverged")
    return "<br>".join(map(escaped, lines))
