"""How a legend, a title and the labels of ticks are fitted into the room that they have."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from analysis.figures.drawing.theme import escaped, wrapped

_LETTER = 0.56  # of the font's size
_KEY_LETTER = 0.52  # the same, in a legend
_KEY = 45  # pixels of a legend entry besides its name
_FEW_DECADES = 2.1  # over more, with three ticks or one a decade, Plotly labels only powers of ten


class Frame(NamedTuple):
    width: int
    height: int | None = None  # by default, as much as the panels need
    titles: bool = True
    font: int = 12

    @property
    def line(self) -> int:
        return round(1.3 * self.font)

    def letters(self, pixels: float) -> float:
        return pixels / (_LETTER * self.font)


class Legend(NamedTuple):
    options: dict[str, Any]  # Plotly's, but for its place
    below: int = 0  # the pixels that it takes under the panels
    beside: int = 0  # or to their right
    at_edge: bool = False  # whether it begins at the figure's left edge, not at the panels'


def fit_legend(
    title: str,
    legend_entries: Sequence[Mapping[str, Any]],
    frame: Frame,
    left: int,
    may_be_beside: bool,
) -> Legend:
    """Under the panels, in as many rows as Plotly will need; beside them where height is dear."""
    if not legend_entries:
        return Legend({})
    letter, row = _KEY_LETTER * frame.font, max(frame.line, 16) + 3
    names = [[*map(html.unescape, entry["name"].split("<br>"))] for entry in legend_entries]
    widths = [_KEY + letter * max(map(len, name)) for name in names]
    room = frame.width - left - 14
    one_row = sum(widths) + letter * len(title) <= room
    options: dict[str, Any] = {"traceorder": "normal", "tracegroupgap": 0, "yanchor": "top"}
    heading = {"text": escaped(title), "side": "left" if one_row else "top"}
    options["title"] = heading | {"font": {"size": frame.font}}
    lines = wrapped(title, max(widths) / letter)
    tall = row * len(legend_entries) + frame.line * len(lines) + 10
    beside = may_be_beside and not one_row and not frame.titles and max(widths) < frame.width / 3
    if beside and frame.height is not None and tall < frame.height:
        options["title"]["text"] = "<br>".join(lines)
        return Legend(options | {"maxheight": frame.height}, beside=round(max(widths)))

    def rows_in(room: float) -> int:
        return 1 if sum(widths) <= room else math.ceil(len(widths) / max(1, room // max(widths)))

    # It takes the room under the y axis too for a long name, or to save a row where height is dear.
    at_edge = frame.height is not None and rows_in(room + left) < rows_in(room)
    at_edge |= max(widths) > room
    rows = rows_in(room + left * at_edge)
    height = row * (rows + bool(title and not one_row)) + 10
    height += frame.line * sum(len(name) - 1 for name in names)
    options |= {"orientation": "h", "maxheight": height + 20}
    return Legend(options, below=height, at_edge=at_edge)


def fit_entry(entry: Mapping[str, Any], frame: Frame) -> dict[str, Any]:
    """With its name on several lines, if it is wider than the figure."""
    name, letters = (
        html.unescape(entry["name"]),
        (frame.width - _KEY - 14) / _KEY_LETTER / frame.font,
    )
    return {**entry, "name": "<br>".join(wrapped(name, letters))}


def fit_title(axis: Mapping[str, Any], frame: Frame, pixels: float) -> list[str]:
    """The fullest of an axis's titles that takes two lines at most, or else the shortest."""
    titles = [axis["title"]] if frame.titles else axis.get("standalone_titles", [axis["title"]])
    versions = [wrapped(title, frame.letters(pixels)) for title in titles]
    return next((lines for lines in versions if len(lines) <= 2), versions[-1])


def fit_labels(
    axis: Mapping[str, Any], frame: Frame, pixels: float, vertical: bool = False
) -> tuple[dict[str, Any], int]:
    """The axis with `labels` turned into Plotly's options, and how many lines they take."""
    options = dict(axis)
    labels, thin = options.pop("labels", None), options.pop("thin", False)
    if not labels:
        fitting = max(3, round(pixels / (30 if vertical else 50)))
        options |= {"nticks": min(fitting, options.get("nticks", 9)), "tickangle": 0}
        if options.get("type") == "log" and "range" in options and not vertical:
            options = _log_labels(options, frame, pixels)
        return options, 1
    places = options["tickvals"]
    if thin:
        low, high = options["range"]
        spots = [math.log10(each) if options.get("type") == "log" else each for each in places]
        need = frame.line if vertical else (1 + max(map(len, labels))) / frame.letters(1)
        need *= (high - low) / pixels
        shown = [0]
        for index, spot in enumerate(spots):
            if spot - spots[shown[-1]] >= need:
                shown.append(index)
        places, labels = [places[i] for i in shown], [labels[i] for i in shown]
    room = frame.letters(pixels / len(labels))
    options |= {"tickvals": places, "ticktext": list(map(escaped, labels)), "tickangle": 0}
    if thin or vertical:
        return options, 1
    if max(len(word) for label in labels for word in label.split() or [""]) > room:
        return options | {"tickangle": -45}, 1 + math.ceil(0.3 * max(map(len, labels)))
    lines = [wrapped(label, room) for label in labels]
    return options | {"ticktext": ["<br>".join(each) for each in lines]}, max(1, *map(len, lines))


def _log_labels(axis: Mapping[str, Any], frame: Frame, pixels: float) -> dict[str, Any]:
    """Of a horizontal axis. Over few decades Plotly labels each 1, 2 and 5, whatever their room."""
    low, high = axis["range"]
    letters = max(2 - max(math.ceil(low), -6), min(math.floor(high), 6) + 1)
    need = (letters + 1) / frame.letters(1)
    options = {**axis, "nticks": max(min(axis["nticks"], int(pixels / need)), 3)}
    to_double = pixels * math.log10(2) / (high - low)
    if 1 <= high - low <= _FEW_DECADES and to_double < need:
        # Without a format, only powers of ten are written out. Fixed ticks would not follow a zoom.
        options.pop("tickformat", None)
        digits = "none" if math.floor(high) > math.ceil(low) else "small digits"
        options |= {"exponentformat": "none", "minorloglabels": digits}
    return options


def label_room(axis: Mapping[str, Any], frame: Frame) -> int:
    """What the longest label of a vertical axis needs beyond the usual margin."""
    labels = axis.get("ticktext", [""])
    if axis.get("type") == "log" and "range" in axis and "ticktext" not in axis:
        labels = ["0" * min(7, max(2 - math.floor(axis["range"][0]), int(axis["range"][1]) + 1))]
    longest = max(map(len, labels))
    return round(max(0, longest - 4) / frame.letters(1))
