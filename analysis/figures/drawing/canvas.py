"""Where a figure is put together: traces in panels, reference lines and the legend."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from analysis.figures.drawing.plot import Plot, axis_name
from analysis.figures.drawing.theme import INK, MUTED, escaped
from analysis.stats.scored_runs import ScoredRun

CHANCE, CONSTANT, DIVERGED = "chance", "best constant answer", "diverged"
INTERVENTION = "intervention"
_CROSS = {"symbol": "x-thin", "size": 8, "line": {"width": 1.8, "color": INK}}


class Canvas:
    """Traces are Plotly's, as plain dicts: validating them would take most of a report's time.

    The report can hide a run. So a trace names the runs that it stands for in `meta`, and one with
    a point for each run names them in `ids`. Where a point stands for several, see `per_point`.
    """

    def __init__(self, panels: Sequence[str], columns: int | None = None) -> None:
        self.panels = list(panels) or [""]
        self.columns = min(len(self.panels), columns or (2 if len(panels) == 4 else 3))
        self._traces: list[dict[str, Any]] = []
        self._references: list[tuple[str, dict[str, Any]]] = []
        self._entries: dict[str, dict[str, Any]] = {}
        self._styles: dict[str, dict[str, Any]] = {}
        self._runs_named: dict[str, list[str]] = {}

    def add(self, panel: int, **trace: Any) -> None:
        self._traces.append(_in_panel(panel, trace))

    def legend_entry(self, name: str, rank: int = 1, **style: Any) -> None:
        """A legend entry, which shows and hides the traces whose `legendgroup` is `name`."""
        entry = {"name": escaped(name), "legendgroup": name, "legendrank": rank}
        self._entries.setdefault(
            name, {"type": "scatter", "x": [None], "y": [None], **entry, **style}
        )

    def entry_hides(self, name: str, runs: Iterable[ScoredRun]) -> None:
        """Clicking this legend entry hides these runs in the whole report, as their box does."""
        self._runs_named.setdefault(name, []).extend(run_ids(runs))

    def explain(self, text: str, line: Mapping[str, Any]) -> None:
        """A legend entry for a style that lines of any colour may have. It hides nothing."""
        entry = {"name": escaped(text), "legendrank": 2, "mode": "lines", "line": dict(line)}
        self._styles[text] = {"type": "scatter", "x": [None], "y": [None], **entry}

    def reference_line(
        self,
        panel: int,
        level: float,
        colour: str = MUTED,
        along: str = "x",
        name: str = CHANCE,
        dash: str = "dot",
        legend_colour: str = MUTED,
        width: float = 1.3,
        runs: Iterable[ScoredRun] = (),
    ) -> None:
        """A reference line across a panel. It is hidden with the `runs` that it applies to."""
        if not math.isfinite(level):
            return
        line = {"dash": dash, "width": width}
        trace = {"y" if along == "x" else "x": [level, level], "legendgroup": name}
        style: dict[str, Any] = {
            "mode": "lines",
            "line": line | {"color": colour},
            "hoverinfo": "skip",
        }
        style |= {"meta": ids} if (ids := run_ids(runs)) else {}
        self._references.append((along, _in_panel(panel, trace | style)))
        self.legend_entry(name, rank=3, mode="lines", line=line | {"color": legend_colour})

    def diverged(
        self, panel: int, x: Sequence[Any], y: Sequence[Any], text: Sequence[str], **more: Any
    ) -> None:
        style = {"mode": "markers", "marker": _CROSS}
        trace = {"x": list(x), "y": list(y), "text": list(text), "hoverinfo": "text"}
        self.add(panel, **trace, legendgroup=DIVERGED, cliponaxis=False, **style, **more)
        self.legend_entry(DIVERGED, rank=2, **style)

    def plot(
        self,
        title: str,
        captions: Iterable[str],
        x: Mapping[str, Any],
        y: Mapping[str, Any],
        legend: str = "",
        **layout: Any,
    ) -> Plot:
        """`x` and `y` are as `Plot` describes them, and `layout` is more of Plotly's."""
        spans = {"x": self.span("x", x), "y": self.span("y", y)} if self._references else {}
        references = [trace | {along: spans[along]} for along, trace in self._references]
        traces = [*references, *self._traces]
        used = {trace.get("legendgroup") for trace in traces}
        entries = [
            entry | ({"meta": self._runs_named[name]} if name in self._runs_named else {})
            for name, entry in self._entries.items()
            if name in used
        ]
        entries += self._styles.values()
        # Plotly draws only the axes that a trace refers to.
        filled = {trace["xaxis"] for trace in traces}
        for panel in range(len(self.panels)):
            if axis_name("x", panel) not in filled:
                traces.append(_in_panel(panel, {"x": [None], "y": [None]}))
        return Plot(
            title, list(captions), self.panels, self.columns, traces, entries, x, y, legend, layout
        )

    def span(self, letter: str, axis: Mapping[str, Any]) -> list[float]:
        if "range" in axis:
            return [10.0**end if axis.get("type") == "log" else end for end in axis["range"]]
        values = np.concatenate([[], *(np.array(each[letter], float) for each in self._traces)])
        values = values[np.isfinite(values)]
        return [float(values.min()), float(values.max())] if len(values) else [0, 1]


def run_ids(runs: Iterable[ScoredRun]) -> list[str]:
    return [run.row["run_id"] for run in runs]


def per_point(runs: Iterable[Iterable[ScoredRun]]) -> dict[str, Any]:
    """The `meta` of a trace whose points each stand for some runs, and are hidden with them."""
    return {"points": list(map(run_ids, runs))}


def _in_panel(panel: int, trace: Mapping[str, Any]) -> dict[str, Any]:
    axes = {"xaxis": axis_name("x", panel), "yaxis": axis_name("y", panel)}
    return {"type": "scatter", "showlegend": False, **axes, **trace}
