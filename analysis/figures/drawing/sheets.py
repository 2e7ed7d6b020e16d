"""A figure as a page holds it: the traces once, and layouts for a desk, paper and a phone."""

import math
from dataclasses import replace
from typing import Any

from analysis.figures.drawing.fitting import Frame, fit_entry
from analysis.figures.drawing.plot import Plot, axis_name

_NARROWER = (690, 320)  # pixels, for paper and for a phone
_TALLEST = 900  # pixels: about a phone's screen, and a sheet of paper under a heading


def for_page(plot: Plot) -> dict[str, Any]:
    """Each width has a list of sheets, which are drawn one under the other."""
    narrower = [_sheets(plot, Frame(width)) for width in _NARROWER if width < plot.width]
    return {"data": plot.data, "widths": [[_sheet(plot, Frame(plot.width))], *narrower]}


def _sheets(plot: Plot, frame: Frame) -> list[dict[str, Any]]:
    """A tall figure is parted between rows of panels, and each part has its own title and key."""
    columns = plot.columns_in(frame)
    rows = math.ceil(len(plot.panels) / columns)
    sheets = [_sheet(plot, frame)]
    for count in range(math.ceil(sheets[0]["layout"]["height"] / _TALLEST), rows + 1):
        if max(sheet["layout"]["height"] for sheet in sheets) <= _TALLEST:
            break
        starts = [columns * math.ceil(rows * index / count) for index in range(count + 1)]
        sheets = [
            _sheet(
                replace(plot, title=f"{plot.title} ({n}/{count})"), frame, *starts[n - 1 : n + 1]
            )
            for n in range(1, count + 1)
        ]
    return sheets


def _sheet(plot: Plot, frame: Frame, start: int = 0, stop: int | None = None) -> dict[str, Any]:
    """`traces` and its legend's `names` go by index into the data. It begins at panel `start`."""
    axes = {axis_name("x", panel) for panel in range(len(plot.panels))[start:stop]}
    traces = [index for index, trace in enumerate(plot.traces) if trace["xaxis"] in axes]
    groups = {None, *(plot.traces[index].get("legendgroup") for index in traces)}
    entries = {
        index: fit_entry(entry, frame)
        for index, entry in enumerate(plot.legend_entries, start=len(plot.traces))
        if entry.get("legendgroup") in groups
    }
    part = replace(plot, panels=plot.panels[start:stop], legend_entries=list(entries.values()))
    names = {index: entry["name"] for index, entry in entries.items()}
    return {"start": start, "traces": traces, "names": names, "layout": part.layout(frame)}
