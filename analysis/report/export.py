"""What `--export` writes, for one sweep or several."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import plotly.graph_objects as go

from analysis.figures.drawing.fitting import Frame
from analysis.figures.drawing.plot import Plot
from analysis.figures.paper import frame_of
from analysis.report.contents import Split, sections
from analysis.store.results import Results
from search_spaces.errors import InputError, suggest

_PRINT_SCALE = 300 / 96  # dots per inch, over those of a screen


class Images(NamedTuple):
    """Which of the figures to write, and how."""

    formats: Sequence[str]
    names: Sequence[str] = ()  # by default, all
    size: str | None = None
    titles: bool = True

    @property
    def png_scale(self) -> float:
        return _PRINT_SCALE if self.size else 2

    def files(self, plots: Mapping[Path, Plot]) -> dict[Path, go.Figure]:
        """`plots` are by their paths without a suffix."""
        offered = {path.name for path in plots}
        for name in self.names:
            if name not in offered:
                raise InputError(f"--figure: {name} is not in the report. {suggest(name, offered)}")
        files: dict[Path, go.Figure] = {}
        for path, plot in plots.items():
            if path.name in (self.names or offered):
                frame = Frame(plot.width, titles=self.titles)
                figure = plot.figure(frame_of(self.size, self.titles) if self.size else frame)
                files |= {path.with_name(f"{path.name}.{kind}"): figure for kind in self.formats}
        return files


def report_plots(results: Results, split: Split) -> dict[str, Plot]:
    return {name: plot for each in sections(results, split) for name, plot in each.figures.items()}
