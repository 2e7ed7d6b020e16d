"""What a boundary search adds to figures: a colour for each value, and the threshold's bar."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from analysis.figures.drawing.axes import Scale
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.maps import MapAxis
from analysis.figures.drawing.theme import INK, ordered_colours, wrapped
from analysis.stats.phases import STEP, panel_title
from analysis.stats.scored_runs import ScoredRun
from analysis.stats.thresholds import rounded, threshold_line, threshold_rows
from analysis.stats.wording import setting_name
from analysis.store.results import Results
from search_spaces.search.draws import Axis

THRESHOLD = "threshold, 95% interval"
_STOPS = 65  # of the colour scale
_BESIDE = 0.3  # of a row: how far a bar lies from the row's draws
_LANE = 0.1  # of a map over steps, whose rows may be too thin for that
_ARROWS = {"x": ("triangle-left", "triangle-right"), "y": ("triangle-down", "triangle-up")}


class Shades(NamedTuple):
    """Light to dark along the setting that a boundary search follows."""

    setting: str
    name: str
    axis: Axis
    colours: list[str]

    def of(self, run: ScoredRun) -> str:
        [place] = np.clip(self.axis.place([run.row[self.setting]]), 0, 1)
        return self.colours[round(float(place) * (_STOPS - 1))]

    @property
    def explanation(self) -> str:
        return f"Each line is one run, coloured by its value of {self.name} as in the colour bar."

    def key(self, canvas: Canvas) -> dict[str, Any]:
        """The layout of the colour bar, which Plotly draws only if a trace refers to it."""
        marker = {"color": [0], "coloraxis": "coloraxis"}
        canvas.add(0, x=[None], y=[None], mode="markers", marker=marker, hoverinfo="skip")
        ticks = np.linspace(0, 1, 5).tolist()
        bar = {"title": self.name, "thickness": 10, "outlinewidth": 0, "xpad": 8, "ypad": 0, "x": 1}
        bar |= {"lenmode": "fraction", "len": 1, "tickvals": ticks}
        bar["ticktext"] = [rounded(self.axis.value(tick)) for tick in ticks]
        scale = [[index / (_STOPS - 1), colour] for index, colour in enumerate(self.colours)]
        return {"coloraxis": {"colorscale": scale, "cmin": 0, "cmax": 1, "colorbar": bar}}


def searched_shades(results: Results) -> Shades | None:
    sweep = results.manifest.sweep
    if sweep.search is None or not (key := sweep.threshold_key):
        return None
    axis = Axis.of(sweep.search.space[key])
    return Shades(key, setting_name(sweep.task, key), axis, ordered_colours(_STOPS))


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
        # The draws nearest to a threshold are those that its bar would cover.
        if along.searched and by_step:
            lane = _LANE * np.ptp(edges)
            places[:] = edges[-1] + lane / 2
            up = up._replace(axis=up.axis | {"range": [edges[0], edges[-1] + lane]})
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
    ends = {-math.inf: along.edges[0], math.inf: along.edges[-1]}
    values = [row[name] for name in ("estimate", "low", "high")]
    places = [ends[value] if value in ends else along.place(value) for value in values]
    estimate, low, high = along.coordinates(np.clip(places, *ends.values()))
    text = "<br>".join(wrapped(threshold_line(results.manifest.sweep, row), 50))
    about = {"mode": "markers", "legendgroup": THRESHOLD, "text": text, "hoverinfo": "text"}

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
            canvas.add(panel, **at(place), marker=arrow, cliponaxis=False, **about)
    canvas.legend_entry(THRESHOLD, rank=2, mode="markers", marker=marker)
