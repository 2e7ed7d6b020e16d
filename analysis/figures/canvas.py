"""What all figures share: colours, a grid of panels, the caption and the legend."""

import html
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import plotly.graph_objects as go
from plotly.colors import sample_colorscale

INK, MUTED, GRID = "#1c2430", "#5b6573", "#e8ebef"
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
_ARCHITECTURES = {
    "transformer": "#0072b2",
    "lstm": "#d55e00",
    "rnn": "#009e73",
    "gru": "#e69f00",
    "ssm": "#cc79a7",
}
# For users' own architectures: the rest of that palette, then Paul Tol's muted one.
_SPARE_COLOURS = ("#000000", "#56b4e9", "#882255", "#999933", "#332288", "#44aa99")

CHANCE, NEAREST = "chance", "nearest neighbour"
WIDE, NARROW = 1120, 550  # pixels
_COLUMNS = 3
_GAP = 62
_LINE_HEIGHT = 16
_LETTER_WIDTH = 7
SHARE_AXIS = {"range": [-0.04, 1.04], "dtick": 0.25}


def architecture_colour(name: str, among: Sequence[str]) -> str:
    own = [other for other in dict.fromkeys([*among, name]) if other not in _ARCHITECTURES]
    return _ARCHITECTURES.get(name) or _SPARE_COLOURS[own.index(name) % len(_SPARE_COLOURS)]


def ordered_colours(count: int) -> list[str]:
    """Light to dark along a setting's values."""
    stops = [0.8 - 0.68 * index / max(count - 1, 1) for index in range(count)]
    return list(sample_colorscale("Magma", stops))


def plain(text: str) -> str:
    """Text that Plotly shows as it is, and takes for neither markup, a template nor TeX."""
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def wrapped(text: str, pixels: float) -> list[str]:
    return [plain(line) for line in textwrap.wrap(text, max(8, int(pixels / _LETTER_WIDTH)))]


class Canvas:
    """Panels in rows, filled with plain dicts and validated once at the end."""

    def __init__(self, panels: Sequence[str], columns: int = _COLUMNS) -> None:
        self.panels = list(panels) or [""]
        self.columns = min(len(self.panels), columns)
        self.width = NARROW if len(self.panels) == 1 else WIDE
        self._traces: list[dict[str, Any]] = []
        self._shapes: list[dict[str, Any]] = []
        self._keys: dict[str, dict[str, Any]] = {}

    def add(self, panel: int, **trace: Any) -> None:
        axes = {"xaxis": _axis("x", panel), "yaxis": _axis("y", panel)}
        self._traces.append({"type": "scatter", "showlegend": False, **axes, **trace})

    def key(self, name: str, rank: int = 1, **style: Any) -> None:
        """A legend entry, which shows and hides the traces whose `legendgroup` is `name`."""
        entry = {"name": name, "legendgroup": name, "legendrank": rank, "x": [None], "y": [None]}
        self._keys.setdefault(name, {"type": "scatter", **entry, **style})

    def level(
        self, panel: int, level: float, colour: str = MUTED, along: str = "x", name: str = CHANCE
    ) -> None:
        """A reference line across a panel."""
        if math.isnan(level):
            return
        across = "y" if along == "x" else "x"
        line = {"dash": "dot", "width": 1.3} if name == CHANCE else {"dash": "dash", "width": 1}
        shape = {
            f"{along}ref": f"{_axis(along, panel)} domain",
            f"{along}0": 0,
            f"{along}1": 1,
            f"{across}ref": _axis(across, panel),
            f"{across}0": level,
            f"{across}1": level,
        }
        self._shapes.append({"type": "line", "line": line | {"color": colour}, **shape})
        self.key(name, rank=3, mode="lines", line=line | {"color": MUTED})

    def diverged(self, panel: int, x: Sequence[Any], y: Sequence[Any], text: Sequence[str]) -> None:
        style = {"mode": "markers", "marker": {"symbol": "x-thin", "size": 8, "line": _CROSS}}
        self.add(panel, x=x, y=y, text=text, hoverinfo="text", legendgroup="diverged", **style)
        self.key("diverged", rank=2, **style)

    def figure(
        self,
        title: str,
        captions: Iterable[str],
        x: dict[str, Any],
        y: dict[str, Any],
        legend: str = "",
        tick_lines: int = 1,
    ) -> go.Figure:
        """`x` and `y` are Plotly's axis options, with the title as text."""
        caption = [line for text in captions for line in wrapped(text, 1.1 * self.width)]
        titles = [wrapped(name, self.width / self.columns - 50) for name in self.panels]
        heading = _LINE_HEIGHT * max(map(len, titles))
        rows = math.ceil(len(self.panels) / self.columns)
        panel_height = 290 if rows == 1 else 215
        ticks = _LINE_HEIGHT * (tick_lines - 1)
        gap = _GAP + heading + ticks - _LINE_HEIGHT
        area = rows * panel_height + (rows - 1) * gap
        top = 48 + _LINE_HEIGHT * len(caption) + heading
        entry = 50 + _LETTER_WIDTH * max(map(len, self._keys), default=0)
        per_row = max(1, (self.width - 90 - _LETTER_WIDTH * len(legend)) // entry)
        below = 54 + ticks
        bottom = below + 12 + 22 * math.ceil(len(self._keys) / per_row)

        layout: dict[str, Any] = {"annotations": [], "shapes": self._shapes}
        for panel, lines in enumerate(titles):
            row, column = divmod(panel, self.columns)
            left, right = column / self.columns, (column + 1) / self.columns
            ceiling = 1 - row * (panel_height + gap) / area
            lowest = panel + self.columns >= len(self.panels)
            across = [left, right - (0.04 if self.columns > 1 else 0)]
            upward = [max(0.0, ceiling - panel_height / area), ceiling]
            layout[_axis("xaxis", panel)] = _panel_axis(x, "x", panel, across, lowest)
            layout[_axis("yaxis", panel)] = _panel_axis(y, "y", panel, upward, column == 0)
            place = {"xref": "paper", "yref": "paper", "x": left, "y": ceiling}
            anchors = {"xanchor": "left", "yanchor": "bottom", "align": "left", "showarrow": False}
            if lines:
                layout["annotations"].append({"text": "<br>".join(lines), **place, **anchors})
        layout["annotations"].append(
            {"text": "<br>".join(caption), "font": {"size": 11, "color": MUTED}, "align": "left"}
            | {"xref": "paper", "x": 0, "xanchor": "left", "xshift": -_LEFT + 8}
            | {"yref": "paper", "y": 1, "yanchor": "top", "yshift": top - 32, "showarrow": False}
        )
        layout |= _LOOK | {
            "width": self.width,
            "height": top + area + bottom,
            "margin": {"l": _LEFT, "r": 20, "t": top, "b": bottom},
            "title": {"text": f"<b>{plain(title)}</b>", "font": {"size": 15}}
            | {"x": 10 / self.width, "y": 1, "yanchor": "top", "pad": {"t": 14}},
            "legend": {"orientation": "h", "title": {"text": plain(legend)}, "tracegroupgap": 0}
            | {"x": 0, "y": -below / area, "yanchor": "top", "traceorder": "normal"},
        }
        return go.Figure([*self._traces, *self._keys.values()], layout)


_LEFT = 66
_CROSS = {"width": 1.8, "color": INK}
_LOOK = {
    "template": "none",
    "font": {"family": "Helvetica, Arial, sans-serif", "size": 12, "color": INK},
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": "white", "font": {"color": INK}, "align": "left"},
    "showlegend": True,
}


def _axis(name: str, panel: int) -> str:
    return f"{name}{panel + 1 if panel else ''}"


def _panel_axis(
    options: dict[str, Any], letter: str, panel: int, domain: list[float], titled: bool
) -> dict[str, Any]:
    return {
        "gridcolor": GRID,
        "zeroline": False,
        "showline": True,
        "linecolor": "#aab2bd",
        "ticks": "outside",
        "ticklen": 3,
        "tickcolor": "#aab2bd",
        **options,
        "title": {"text": plain(options["title"]) if titled else "", "standoff": 8},
        "domain": domain,
        "anchor": _axis("y" if letter == "x" else "x", panel),
        "matches": letter if panel else None,
    }
