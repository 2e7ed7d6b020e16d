"""A figure at the size that it will have in print."""

from __future__ import annotations  # `go.Figure` is slow to import, and a report needs none

import re

import plotly.graph_objects as go

from analysis.figures.drawing.plot import Frame, Plot
from search_spaces.errors import InputError

_PIXELS = {"in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4, "pt": 96 / 72, "px": 1}
_LENGTH = rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(_PIXELS)})?"
_FONT = 11  # pixels, which is 8.25 points
_LEAST, _MOST = 96, 9600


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
            f"Units: {', '.join(_PIXELS)}."
        )
    width = round(float(found[1]) * _PIXELS[found[2] or found[4]])
    height = round(float(found[3]) * _PIXELS[found[4]])
    if min(width, height) < _LEAST or max(width, height) > _MOST:
        raise InputError(f"size: each side of {size} should be from 1 to 100 inches.")
    return Frame(width, height, titles, _FONT)
