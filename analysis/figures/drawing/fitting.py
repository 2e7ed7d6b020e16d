"""Fitting labels, titles and the legend into a figure's frame, from estimates of their size."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from analysis.figures.drawing.theme import plain, wrapped

_LETTER = 0.56  # of the font's size
_KEY = 45  # pixels of a legend entry besides its name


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


def fit_legend(
    title: str, keys: Sequence[Mapping[str, Any]], frame: Frame, left: int, may_stand: bool
) -> Legend:
    """Under the panels, in as many rows as Plotly will need; beside them where height is dear."""
    if not keys:
        return Legend({})
    letter, row = 0.52 * frame.font, max(frame.line, 16) + 3
    widths = [_KEY + letter * len(html.unescape(key["name"])) for key in keys]
    room = frame.width - left - 14
    one_row = sum(widths) + letter * len(title) <= room
    options: dict[str, Any] = {"traceorder": "normal", "tracegroupgap": 0, "yanchor": "top"}
    heading = {"text": plain(title), "side": "left" if one_row else "top"}
    options["title"] = heading | {"font": {"size": frame.font}}
    lines = wrapped(title, max(widths) / letter)
    upright = row * len(keys) + frame.line * len(lines) + 10
    standing = may_stand and not one_row and not frame.titles and max(widths) < frame.width / 3
    if standing and frame.height is not None and upright < frame.height:
        options["title"]["text"] = "<br>".join(lines)
        return Legend(options | {"maxheight": frame.height}, beside=round(max(widths)))
    rows = 1 if sum(widths) <= room else math.ceil(len(widths) / max(1, room // max(widths)))
    height = row * (rows + bool(title and not one_row)) + 10
    return Legend(options | {"orientation": "h", "maxheight": height + 20}, below=height)


def fit_title(axis: Mapping[str, Any], frame: Frame, pixels: float) -> list[str]:
    """The fullest of an axis's titles that takes two lines at most, or else the shortest."""
    titles = [axis["title"]] if frame.titles else axis.get("lone_titles", [axis["title"]])
    versions = [wrapped(title, frame.letters(pixels)) for title in titles]
    return next((lines for lines in versions if len(lines) <= 2), versions[-1])


def fit_labels(
    axis: Mapping[str, Any], frame: Frame, pixels: float, upright: bool = False
) -> tuple[dict[str, Any], int]:
    """The axis with `labels` turned into Plotly's options, and how many lines they take."""
    options = dict(axis)
    labels, thin = options.pop("labels", None), options.pop("thin", False)
    if not labels:
        fitting = max(3, round(pixels / (30 if upright else 50)))
        return options | {"nticks": min(fitting, options.get("nticks", 9)), "tickangle": 0}, 1
    places = options["tickvals"]
    if thin:
        low, high = options["range"]
        spots = [math.log10(each) if options.get("type") == "log" else each for each in places]
        need = frame.line if upright else (1 + max(map(len, labels))) / frame.letters(1)
        need *= (high - low) / pixels
        shown = [0]
        for index, spot in enumerate(spots):
            if spot - spots[shown[-1]] >= need:
                shown.append(index)
        places, labels = [places[i] for i in shown], [labels[i] for i in shown]
    room = frame.letters(pixels / len(labels))
    options |= {"tickvals": places, "ticktext": list(map(plain, labels)), "tickangle": 0}
    if thin or upright:
        return options, 1
    if max(len(word) for label in labels for word in label.split() or [""]) > room:
        return options | {"tickangle": -45}, 1 + math.ceil(0.3 * max(map(len, labels)))
    lines = [wrapped(label, room) for label in labels]
    return options | {"ticktext": ["<br>".join(each) for each in lines]}, max(1, *map(len, lines))


def label_room(axis: Mapping[str, Any], frame: Frame) -> int:
    """What the longest label of an upright axis needs beyond the usual margin."""
    labels = axis.get("ticktext", [""])
    if axis.get("type") == "log" and "range" in axis and "ticktext" not in axis:
        labels = ["0" * min(7, max(2 - math.floor(axis["range"][0]), int(axis["range"][1]) + 1))]
    longest = max(map(len, labels))
    return round(max(0, longest - 4) / frame.letters(1))
