"""Marks at the steps where an intervention changes something."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from analysis.figures.drawing.arrangement import Placed
from analysis.figures.drawing.axes import padded
from analysis.figures.drawing.canvas import INTERVENTION, Canvas, run_ids
from analysis.figures.drawing.lines import hover
from analysis.figures.drawing.maps import MapAxis
from analysis.figures.drawing.theme import INK, MUTED, escaped
from analysis.stats.phases import MapCell
from analysis.stats.scored_runs import ScoredRun
from analysis.stats.wording import counted, intervention_name
from analysis.store.layout import first_step
from search_spaces.settings.interventions import INTERVENTIONS, read_interventions

_MOST_LINES = 4  # of one entry; more would hide the curves, and are only ticks
_MOST_TICKS = 40  # that fit along a narrow panel; closer ones merge into a bar
# Shares of a panel's height. With more, an accuracy's axis would have a tick at 1.2.
_LANE, _ALL_LANES = 0.05, 0.14


class Marks(NamedTuple):
    """Of one entry."""

    says: str
    steps: Sequence[int]

    @property
    def repeat(self) -> bool:
        return len(self.steps) > _MOST_LINES

    @property
    def interval(self) -> int:
        return self.steps[1] - self.steps[0]

    @property
    def name(self) -> str:
        """In the legend. Only a reset repeats."""
        return f"reset every {counted(self.interval, 'step')}" if self.repeat else INTERVENTION


class Line(NamedTuple):
    """What is drawn in one colour of one panel."""

    panel: int
    colour: str
    runs: Sequence[ScoredRun]

    @classmethod
    def of(cls, placed: Placed) -> "Line":
        return cls(placed.panel, placed.colour, placed.cell.runs)


class Lane(NamedTuple):
    colour: str
    marks: tuple[Marks, ...]
    runs: list[ScoredRun]


def marks_of(runs: Sequence[ScoredRun]) -> tuple[Marks, ...]:
    """The runs are of one cell, so they share their interventions."""
    if not runs:
        return ()
    first, last = min(first_step(run.row) for run in runs), max(run.row["steps"] for run in runs)
    found = []
    for entry in read_interventions(runs[0].row[INTERVENTIONS]):
        steps = entry.changes(last)
        if steps := steps[bisect.bisect_left(steps, first) :]:
            found.append(
                Marks(intervention_name(entry), steps if isinstance(steps, range) else tuple(steps))
            )
    return tuple(found)


def mark_interventions(
    canvas: Canvas, lines: Iterable[Line], x: Mapping[str, Any], y: Mapping[str, Any]
) -> dict[str, Any]:
    """Ticks in a lane above the curves for each line that has any, and a rule down from a rare one.

    Call it once the curves are drawn. Returns `y` with room for the lanes.
    """
    panels = _lanes(lines)
    if not panels:
        return dict(y)
    low, high = y["range"] if "range" in y else padded(*canvas.span("y", y))
    most = max(map(len, panels.values()))
    height = (high - low) * min(_LANE, _ALL_LANES / most)
    for panel, lanes in panels.items():
        colours: dict[int, set[str]] = defaultdict(set)
        marked: dict[int, list[ScoredRun]] = defaultdict(list)
        for index, (colour, marks, runs) in enumerate(lanes):
            level = high + (most - index - 0.5) * height
            level = 10**level if y.get("type") == "log" else level
            for each in marks:
                _draw_lane(canvas, panel, each, colour, level, x["range"][1], runs)
                for step in () if each.repeat else each.steps:
                    colours[step].add(colour)
                    marked[step] += runs
        for step, own in colours.items():
            colour = own.pop() if len(own) == 1 else MUTED
            canvas.reference_line(
                panel, step, colour, "y", INTERVENTION, "solid", width=0.7, runs=marked[step]
            )
    return {**y, "range": [low, high + most * height]}


def mark_map(
    canvas: Canvas, panel: int, cells: Sequence[MapCell], across: MapAxis, up: MapAxis
) -> None:
    """Of a map whose rows are steps: a rule across the column, or a bar beside it for repeats."""
    columns: dict[Any, dict[ScoredRun, None]] = defaultdict(dict)
    for cell in cells:
        columns[None if across.searched else cell.x] |= dict.fromkeys(p.run for p in cell.picks)
    edges = across.scale.edges
    for value, runs in columns.items():
        index = 0 if across.searched else across.scale.values.index(value)
        left, right = edges[[0, -1] if across.searched else [index, index + 1]]
        for each in marks_of(list(runs)):
            if each.repeat:
                x, heights = [left + 0.06 * (right - left)] * 2, [each.steps[0], each.steps[-1]]
            else:
                x = [left, right, math.nan] * len(each.steps)
                heights = [step for step in each.steps for _ in range(3)]
            where = {"x": across.scale.coordinates(x), "y": up.coordinates(heights)}
            name = "repeated resets" if each.repeat else INTERVENTION
            about = hover(escaped(each.says)) | {"mode": "lines", "legendgroup": name}
            line = {"color": INK, "width": 4 if each.repeat else 1.2}
            # White under black shows on pale cells and on dark ones.
            for drawn in ({"color": "white", "width": 6 if each.repeat else 3}, line):
                canvas.add(panel, **where, **about, line=drawn, meta=run_ids(runs))
            canvas.legend_entry(name, rank=3, mode="lines", line=line)


def _lanes(lines: Iterable[Line]) -> dict[int, list[Lane]]:
    """By panel. Marks that all its lines share have one lane, in no line's colour."""
    panels: dict[int, dict[tuple[str, tuple[Marks, ...]], list[ScoredRun]]] = defaultdict(dict)
    for panel, colour, runs in (line for line in lines if line.runs):
        panels[panel].setdefault((colour, marks_of(runs)), []).extend(runs)
    found = {}
    for panel, lanes in panels.items():
        distinct = {marks for _, marks in lanes}
        if len(distinct) == 1:
            lanes = {(MUTED, distinct.pop()): [run for runs in lanes.values() for run in runs]}
        found[panel] = [Lane(*key, runs) for key, runs in lanes.items() if key[1]]
    return {panel: lanes for panel, lanes in found.items() if lanes}


def _draw_lane(
    canvas: Canvas,
    panel: int,
    marks: Marks,
    colour: str,
    level: float,
    length: float,
    runs: Sequence[ScoredRun],
) -> None:
    is_bar = marks.repeat and marks.interval * _MOST_TICKS < length

    def style(colour: str) -> dict[str, Any]:
        if is_bar:
            return {"mode": "lines", "line": {"color": colour, "width": 4}}
        tick = {"symbol": "line-ns", "size": 6, "line": {"color": colour, "width": 1.6}}
        return {"mode": "markers", "marker": tick}

    steps = [marks.steps[0], marks.steps[-1]] if is_bar else list(marks.steps)
    about = hover(f"step %{{x:,}}: {escaped(marks.says)}") | {"legendgroup": marks.name}
    canvas.add(panel, x=steps, y=[level] * len(steps), **about, **style(colour), meta=run_ids(runs))
    if marks.repeat:
        canvas.legend_entry(marks.name, rank=3, **style(MUTED))
