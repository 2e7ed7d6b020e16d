"""Where ICL emerges in half of the runs, drawn on a map."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from analysis.figures.drawing.axes import Scale, are_numbers
from analysis.figures.drawing.canvas import Canvas
from analysis.figures.drawing.theme import INK, wrapped
from analysis.figures.phases.cells import STEP, panel_title
from analysis.stats.thresholds import threshold_keys, threshold_line, thresholds
from analysis.store.results import Results

THRESHOLD = "threshold, 95% interval"
_ROWS: WeakKeyDictionary[Results, list[dict[str, Any]]] = WeakKeyDictionary()


def threshold_rows(results: Results) -> list[dict[str, Any]]:
    """Along each setting that deserves one. A report needs them often, and fits them once."""
    if results not in _ROWS:
        tables = (thresholds(results, key) for key in threshold_keys(results))
        _ROWS[results] = [row for table in tables for row in table.to_pylist()]
    return _ROWS[results]


def mark_thresholds(canvas: Canvas, results: Results, scales: Sequence[Scale]) -> None:
    """Those along x, or else along y: a point in each row of cells, with its interval."""
    sweep, keys = results.manifest.sweep, [scale.key for scale in scales]
    for (along, other), letters in [(scales, "xy"), (scales[::-1], "yx")]:
        if not are_numbers(along.values) or other.key not in (*sweep.varied_keys, STEP):
            continue
        panels: dict[str, list[dict[str, Any]]] = {}
        for row in threshold_rows(results):
            if row["key"] == along.key and row["estimate"] is not None:
                panels.setdefault(panel_title(sweep, row, keys), []).append(row)
        for title, rows in panels.items():
            _draw(canvas, results, canvas.panels.index(title), rows, along, other, letters)
        if panels:
            return


def _draw(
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
    bars = {"array": (high - estimate).tolist(), "arrayminus": (estimate - low).tolist()}
    texts = ["<br>".join(wrapped(threshold_line(results.manifest.sweep, row), 50)) for row in rows]
    marker = {
        "symbol": "diamond",
        "size": 9,
        "color": "white",
        "line": {"color": INK, "width": 1.5},
    }
    # White under black shows on pale cells and on dark ones.
    for colour, thickness in (("white", 4), (INK, 1.5)):
        error = bars | {"color": colour, "thickness": thickness, "width": 4}
        canvas.add(
            panel,
            **where,
            **{f"error_{letters[0]}": error},
            mode="markers",
            marker=marker,
            legendgroup=THRESHOLD,
            text=texts,
            hoverinfo="text",
        )
    canvas.key(THRESHOLD, rank=2, mode="markers", marker=marker)
