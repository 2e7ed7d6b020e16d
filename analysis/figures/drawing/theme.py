"""The colours of all figures, and text that Plotly leaves as it is."""

import html
import textwrap
from collections.abc import Sequence

from plotly.colors import sample_colorscale, sequential

INK, MUTED, RULE, GRID = "#1c2430", "#5b6573", "#aab2bd", "#e8ebef"
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, RED, GREEN, YELLOW, PINK = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
_ARCHITECTURES = {"transformer": BLUE, "lstm": RED, "rnn": GREEN, "gru": YELLOW, "ssm": PINK}
# For users' own architectures: the rest of that palette, then Paul Tol's muted one.
_SPARE_COLOURS = ("#000000", "#56b4e9", "#882255", "#44aa99", "#aa4499", "#117733")
_ARCHITECTURES |= {"gla": "#999933", "deltanet": "#332288"}  # also Tol's
_DISTINCT = (BLUE, RED, GREEN, YELLOW, PINK, *_SPARE_COLOURS[:3], "#999933", "#332288", "#44aa99")

DASHES = ("solid", "dash", "dashdot", "longdash", "longdashdot", "dot")
SYMBOLS = ("circle", "diamond", "square", "triangle-up", "star", "triangle-down", "cross")


def architecture_colour(name: str, among: Sequence[str]) -> str:
    own = [other for other in dict.fromkeys([*among, name]) if other not in _ARCHITECTURES]
    return _ARCHITECTURES.get(name) or _SPARE_COLOURS[own.index(name) % len(_SPARE_COLOURS)]


def ordered_colours(count: int) -> list[str]:
    """Light to dark along a setting's values. Plotly is slow to find a scale by its name."""
    stops = [0.8 - 0.68 * index / max(count - 1, 1) for index in range(count)]
    return list(sample_colorscale(sequential.Magma, stops))


def distinct_colours(count: int) -> list[str]:
    """For things that have no order. Beyond the palette, each still gets its own."""
    palette = list(_DISTINCT)
    if count <= len(palette):
        return palette[:count]
    return list(sample_colorscale(sequential.Turbo, [(i + 0.5) / count for i in range(count)]))


def nth(choices: Sequence[str], index: int) -> str:
    return choices[index % len(choices)]


def escaped(text: str) -> str:
    """Text that Plotly shows as it is, and takes for neither markup, a template nor TeX."""
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def wrapped(text: str, letters: float) -> list[str]:
    lines = textwrap.wrap(text, max(6, int(letters)), break_on_hyphens=False)
    return [escaped(line) for line in lines]
