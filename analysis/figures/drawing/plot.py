"""A figure before it has a size, and how it is laid out for a screen, a phone or a paper."""

from __future__ import annotations  # `go.Figure` is slow to import, and a report needs none

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ParamSpec

import plotly.graph_objects as go

from analysis.figures.drawing.fitting import Frame, fit_labels, fit_legend, fit_title, label_room
from analysis.figures.drawing.theme import GRID, INK, MUTED, RULE, wrapped
from search_spaces.errors import InputError

WIDE, NARROW = 1120, 550  # pixels, for several panels and for one
_LEAST_PANEL = 40  # pixels
_P = ParamSpec("_P")

_PIXELS_PER_UNIT = {"in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4, "pt": 96 / 72, "px": 1}
_LENGTH = rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(_PIXELS_PER_UNIT)})?"
_PAPER_FONT = 11  # pixels, which is 8.25 points
_LEAST_SIDE, _MOST_SIDE = 96, 9600


@dataclass(frozen=True, eq=False)
class Plot:
    """`x` and `y` hold Plotly's axis options, with `title` as plain text, and two more:

    `standalone_titles`, longest first, stand in where the figure has no title. `labels` are the
    plain texts at `tickvals`; crowded ones are thinned if `thin` is set, else wrapped or tilted.
    """

    title: str
    captions: Sequence[str]
    panels: Sequence[str]
    columns: int
    traces: Sequence[dict[str, Any]]
    legend_entries: Sequence[dict[str, Any]]
    x: Mapping[str, Any]
    y: Mapping[str, Any]
    legend: str
    more: Mapping[str, Any]
    reading: str = ""  # what is plotted and how to read it, which a page prints under the figure

    def explained(self, *parts: Any) -> Plot:
        """With the parts that are text as its reading: a test that fails leaves its part out."""
        return replace(self, reading=" ".join(p for p in parts if p and isinstance(p, str)))

    @property
    def data(self) -> list[dict[str, Any]]:
        return [*self.traces, *self.legend_entries]

    @property
    def width(self) -> int:
        return NARROW if len(self.panels) == 1 else WIDE

    def figure(self, frame: Frame | None = None) -> go.Figure:
        figure = go.Figure(self.data, self.layout(frame or Frame(self.width)))
        figure._plot = self  # so that `for_paper` can lay it out again
        return figure

    def columns_in(self, frame: Frame) -> int:
        fitting = max(1, frame.width // (170 if frame.height is None else 95))
        return self.columns if self.columns <= fitting else 1 if frame.width < 400 else fitting

    def layout(self, frame: Frame) -> dict[str, Any]:
        line, count = frame.line, len(self.panels)
        columns = self.columns_in(frame)
        rows = math.ceil(count / columns)
        left, between = 4 * frame.font + 2 * line, 4 * frame.font
        shaded = "coloraxis" in self.more
        legend = fit_legend(self.legend, self.legend_entries, frame, left, may_be_beside=not shaded)
        right = 14 + legend.beside + (6 * frame.font if shaded else 0)
        if frame.height is not None:  # space is dear, so only the first column has numbers
            left, between = left - frame.font, line
        across = (frame.width - left - right - (columns - 1) * between) / columns
        x, tick_lines = fit_labels(self.x, frame, across)
        x_title = fit_title(x, frame, across + between)
        names = [wrapped(name, frame.letters(1.1 * across + between / 2)) for name in self.panels]
        heading = line * max(map(len, names))
        title, caption = self._header(frame)
        header = 12 + 20 * len(title) + line * len(caption) + 8 if frame.titles else 0
        top = header + heading + 8
        below = 12 + line * (tick_lines + len(x_title))
        bottom = below + legend.below + 4
        gap = heading + line * tick_lines + (24 if frame.height is None else 10)
        upward: float = min(290 if rows == 1 else 215, max(160, round(0.75 * across)))
        if frame.height is not None:
            upward = (frame.height - top - bottom - (rows - 1) * gap) / rows
            if min(upward, across) < _LEAST_PANEL:
                raise InputError(
                    f"size: too small for the {count} panel{'s' * (count > 1)} of “{self.title}”. "
                    "Make it larger, leave out the titles, or tell more settings apart by colour."
                )
        area = rows * upward + (rows - 1) * gap
        y, _ = fit_labels(self.y, frame, upward, vertical=True)
        # Low panels have no room for a title each, and share one.
        y_title = fit_title(y, frame, 1.15 * upward + line)
        shared = len(y_title) > 2
        if shared:
            y_title = fit_title(y, frame, area + line)
        left += line * (len(y_title) - 2) + label_room(y, frame)
        inner = frame.width - left - right

        layout: dict[str, Any] = {"annotations": []}
        for panel, name in enumerate(names):
            row, column = divmod(panel, columns)
            start = column * (inner + between) / columns / inner
            end = min(1.0, start + ((inner + between) / columns - between) / inner)
            ceiling = 1 - row * (upward + gap) / area
            floor = max(0.0, ceiling - upward / area)
            lowest, first = panel + columns >= count, column == 0
            layout[axis_name("xaxis", panel)] = _panel_axis(
                x, "x", panel, [start, end], x_title if lowest else [], frame
            )
            layout[axis_name("yaxis", panel)] = _panel_axis(
                y, "y", panel, [floor, ceiling], y_title if first and not shared else [], frame
            ) | {"showticklabels": first or frame.height is None}
            if name:
                layout["annotations"].append(_note(name, x=start, y=ceiling, yanchor="bottom"))
        if shared:
            turned = {"textangle": -90, "align": "center", "yanchor": "middle"}
            layout["annotations"].append(_note(y_title, x=0, y=0.5, xshift=-left, **turned))
        if frame.titles:
            place = {"x": 0, "y": 1, "xshift": 8 - left, "yshift": top - 12 - 20 * len(title)}
            layout["annotations"].append(_note(caption, font={"size": 11, "color": MUTED}, **place))
            layout["title"] = {"text": f"<b>{'<br>'.join(title)}</b>", "font": {"size": 15}}
            layout["title"] |= {"x": 10 / frame.width, "y": 1 - 18 / (top + area + bottom)}
        under = {"x": (2 - left) / inner if legend.at_edge else 0, "y": -below / area}
        corner = {"x": 1 + 8 / inner, "y": 1} if legend.beside else under
        return {
            **layout,
            "template": {"layout": {"paper_bgcolor": "white"}},
            "font": {"family": "Helvetica, Arial, sans-serif", "size": frame.font, "color": INK},
            "hovermode": "closest",
            "hoverlabel": {"bgcolor": "white", "font": {"color": INK}, "align": "left"},
            "width": frame.width,
            "height": round(top + area + bottom),
            "margin": {"l": left, "r": right, "t": top, "b": bottom, "autoexpand": False},
            "showlegend": bool(self.legend_entries),
            "legend": legend.options | corner,
            **self.more,
            **({"coloraxis": _colour_axis(self.more["coloraxis"], frame, area)} if shaded else {}),
        }

    def _header(self, frame: Frame) -> tuple[list[str], list[str]]:
        letters = frame.letters(frame.width - 16)
        caption = [line for text in self.captions for line in wrapped(text, 1.15 * letters)]
        return wrapped(self.title, 0.78 * letters), caption


def as_figure(draw: Callable[_P, Plot]) -> Callable[_P, go.Figure]:
    @functools.wraps(draw, assigned=("__name__", "__qualname__", "__doc__"))
    def figure(*arguments: _P.args, **named: _P.kwargs) -> go.Figure:
        return draw(*arguments, **named).figure()

    return figure


def axis_name(name: str, panel: int) -> str:
    return f"{name}{panel + 1 if panel else ''}"


def _colour_axis(axis: Mapping[str, Any], frame: Frame, pixels: float) -> dict[str, Any]:
    """Its bar's title is plain text, as those of the other axes are."""
    lines = fit_title(axis["colorbar"], frame, 1.15 * pixels)
    title = {"text": "<br>".join(lines), "side": "right", "font": {"size": frame.font}}
    return {**axis, "colorbar": axis["colorbar"] | {"title": title}}


def _note(lines: Sequence[str], **place: Any) -> dict[str, Any]:
    anchors = {"xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "top"}
    return {"text": "<br>".join(lines), "align": "left", "showarrow": False} | anchors | place


def _panel_axis(
    options: Mapping[str, Any],
    letter: str,
    panel: int,
    domain: list[float],
    title: Sequence[str],
    frame: Frame,
) -> dict[str, Any]:
    return {
        "gridcolor": GRID,
        "zeroline": False,
        "showline": True,
        "linecolor": RULE,
        "ticks": "outside",
        "ticklen": 3,
        "tickcolor": RULE,
        **{name: value for name, value in options.items() if name != "standalone_titles"},
        "title": {"text": "<br>".join(title), "standoff": 6, "font": {"size": frame.font}},
        "domain": domain,
        "anchor": axis_name("y" if letter == "x" else "x", panel),
        **({"matches": letter} if panel else {}),
    }


def for_paper(figure: go.Figure, size: str, titles: bool = False) -> go.Figure:
    """`figure` laid out anew at a size such as `5.5x2in`, without its title and caption.

    Changes to its traces are kept. Change the layout afterwards.
    """
    plot = getattr(figure, "_plot", None)
    if not isinstance(plot, Plot):
        raise InputError("figure: give one that a function of analysis.figures returned.")
    resized = plot.figure(frame_of(size, titles))
    resized.data = ()
    return resized.add_traces(figure.data)


def frame_of(size: str, titles: bool) -> Frame:
    found = re.fullmatch(rf"{_LENGTH}\s*[x×]\s*{_LENGTH}", size.strip().lower())
    if found is None or found[4] is None:
        raise InputError(
            f"size: write {size} as width, height and unit, such as 5.5x2in. "
            f"Units: {', '.join(_PIXELS_PER_UNIT)}."
        )
    width = round(float(found[1]) * _PIXELS_PER_UNIT[found[2] or found[4]])
    height = round(float(found[3]) * _PIXELS_PER_UNIT[found[4]])
    if min(width, height) < _LEAST_SIDE or max(width, height) > _MOST_SIDE:
        raise InputError(f"size: each side of {size} should be from 1 to 100 inches.")
    return Frame(width, height, titles, _PAPER_FONT)
