"""What a boundary search adds to figures: a colour for each value, and the threshold's bar."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from analysis.figures.drawing.axes import Scale
from analysis.figures.drawing.canvas import Canvas, run_ids
from analysis.figures.drawing.maps import MapAxis
from analysis.figures.drawing.theme import INK, ordered_colours, wrapped
from analysis.stats.phases import STEP, panel_title
from analysis.stats.scored_runs import ScoredRun, all_runs, cells_of
from analysis.stats.thresholds import rounded, threshold_line, threshold_rows
from analysis.stats.wording import setting_name
from analysis.store.results import Results

THRESHOLD = "threshold, 95% interval"
_BESIDE = 0.3  # of a row: how far a bar lies from the row's draws
_LANE = 0.1  # of a map over steps, whose rows may be too thin for that
_ARROW = 0.02  # of the axis: the room for an arrow at its end
_ARROWS = {"x": ("triangle-left", "triangle-right"), "y": ("triangle-down", "triangle-up")}


class Shades(NamedTuple):
    """Light to dark over the values that a boundary search tried.

    They go by rank, since most lie close to the boundary and would else share one colour.
    """

    setting: str
    name: str
    values: list[float]  # rising
    colours: list[str]

    def of(self, run: ScoredRun) -> str:
        return self.colours[self.values.index(run.row[self.setting])]

    @property
    def explanation(self) -> str:
        spacing = "the colours are spread evenly over the values tried"
        return f"Each line is one run, coloured by its value of {self.name} ({spacing})."

    def key(self, canvas: Canvas) -> dict[str, Any]:
        """The layout of the colour bar, which Plotly draws only if a trace refers to it."""
        marker = {"color": [0], "coloraxis": "coloraxis"}
        for panel in range(len(canvas.panels)):  # a page may draw them apart
            canvas.add(panel, x=[None], y=[None], mode="markers", marker=marker, hoverinfo="skip")
        last = len(self.values) - 1
        ticks = np.unique(np.linspace(0, last, 6).round()).astype(int).tolist()
        bar = {"title": self.name, "thickness": 10, "outlinewidth": 0, "xpad": 8, "ypad": 0, "x": 1}
        bar |= {"tickvals": ticks, "ticktext": [rounded(self.values[tick]) for tick in ticks]}
        scale = [[index / last, colour] for index, colour in enumerate(self.colours)]
        return {"coloraxis": {"colorscale": scale, "cmin": 0, "cmax": last, "colorbar": bar}}


def searched_shades(results: Results) -> Shades | None:
    sweep = results.manifest.sweep
    if not (key := sweep.threshold_key):
        return None
    tried = {run.row[key] for run in all_runs(results)}
    if len(tried) < 2 or None in tried:  # None where an architecture never reads the setting
        return None
    return Shades(key, setting_name(sweep.task, key), sorted(tried), ordered_colours(len(tried)))


def mark_thresholds(canvas: Canvas, results: Results, across: MapAxis, up: MapAxis) -> MapAxis:
    """Those along x, or else along y: a point in each row of cells, with its interval.

    Returns `up`, with room for them.
    """
    sweep, keys = results.manifest.sweep, [across.scale.key, up.scale.key]
    for along, other, letters in [(across, up, "xy"), (up, across, "yx")]:
        if not along.scale.is_numeric or other.scale.key not in (*sweep.varied_keys, STEP):
            continue
        rows = [row for row in threshold_rows(results) if row["key"] == along.scale.key]
        if not (rows := [row for row in rows if row["estimate"] is not None]):
            continue
        by_step, edges = other.scale.key == STEP, other.scale.edges
        places = np.array(
            [other.scale.place(row["steps" if by_step else other.scale.key]) for row in rows]
        )
        # Its bar would cover the numbers, or the draws nearest to it.
        if by_step:
            lane = _LANE * np.ptp(edges)
            places[:] = edges[-1] + lane / 2
            # Only steps that were scored get a tick, so that the lane has none.
            ticks = up.scale.axis(sweep.task) | {"title": up.axis["title"]}
            up = up._replace(axis=ticks | {"range": [edges[0], edges[-1] + lane]})
        elif along.searched:
            places -= _BESIDE * np.diff(edges).min()
        for row, place in zip(rows, other.scale.coordinates(places), strict=True):
            panel = canvas.panels.index(panel_title(sweep, row, keys))
            _draw_threshold(canvas, results, panel, row, along.scale, place, letters)
        break
    return up


def _draw_threshold(
    canvas: Canvas,
    results: Results,
    panel: int,
    row: dict[str, Any],
    along: Scale,
    beside: float,
    letters: str,
) -> None:
    """An interval that is open on one side runs to the map's edge, and ends in an arrow."""
    inset = _ARROW * np.ptp(along.edges)
    ends = {-math.inf: along.edges[0] + inset, math.inf: along.edges[-1] - inset}
    values = [row[name] for name in ("estimate", "low", "high")]
    places = [ends[value] if value in ends else along.place(value) for value in values]
    estimate, low, high = along.coordinates(np.clip(places, *ends.values()))
    text = "<br>".join(wrapped(threshold_line(results.manifest.sweep, row), 50))
    about: dict[str, Any] = {"legendgroup": THRESHOLD, "text": text, "hoverinfo": "text"}
    cells = [
        cell
        for cell in cells_of(results)
        if all(row.get(key, value) == value for key, value in cell.settings.items())
    ]
    about |= {"mode": "markers", "meta": run_ids(run for cell in cells for run in cell.runs)}

    def at(place: float) -> dict[str, Sequence[float]]:
        return {letters[0]: [place], letters[1]: [beside]}

    marker = {"symbol": "diamond", "size": 9, "color": "white"}
    marker["line"] = {"color": INK, "width": 1.5}
    # White under black shows on pale cells and on dark ones.
    for colour, thickness in (("white", 4), (INK, 1.5)):
        error = {"array": [high - estimate], "arrayminus": [estimate - low], "width": 0}
        bar = {f"error_{letters[0]}": error | {"color": colour, "thickness": thickness}}
        canvas.add(panel, **at(estimate), **bar, marker=marker, **about)
    for value, place, symbol in zip(values[1:], (low, high), _ARROWS[letters[0]], strict=True):
        if math.isinf(value):
            arrow = {"symbol": symbol, "size": 11, "color": INK}
            canvas.add(panel, **at(place), marker=arrow, **about)
    canvas.legend_entry(THRESHOLD, rank=2, mode="markers", marker=marker)
