"""Figures as image files: which of them, at what size, and their drawing by Kaleido."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import plotly.graph_objects as go

from analysis.figures.drawing.fitting import Frame
from analysis.figures.drawing.plot import Plot, frame_of
from search_spaces.errors import InputError, SweepError, suggest

_SECONDS = 600  # for one figure; a large one on a busy machine outlasts Kaleido's own limit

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


def export_images(figures: Mapping[Path, go.Figure], png_scale: float = 2) -> None:
    """Write all the files with one start of the browser. Suffixes choose the formats."""
    try:
        from kaleido.errors import ChromeNotFoundError
    except ImportError:
        raise InputError(
            "Image files need the export extra. In the checkout, run: pip install '.[export]'"
        ) from None
    try:
        images = asyncio.run(_draw(figures, png_scale))
    except ChromeNotFoundError:
        raise InputError(
            "Image files need Chrome or Chromium. Install one, or name it in BROWSER_PATH."
        ) from None
    except SweepError:
        raise
    except Exception as error:  # Kaleido's errors share no base class
        raise SweepError(f"The browser that draws images failed: {error!r}") from error
    for path, image in images.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)


async def _draw(figures: Mapping[Path, go.Figure], png_scale: float) -> dict[Path, bytes]:
    from kaleido import Kaleido

    images = {}
    # No figure holds TeX, and MathJax would be fetched from the web.
    async with Kaleido(mathjax=False, timeout=_SECONDS) as browser:
        for path, figure in figures.items():
            options = {"width": figure.layout.width, "height": figure.layout.height}
            options |= {
                "format": path.suffix[1:],
                "scale": png_scale if path.suffix == ".png" else 1,
            }
            try:
                images[path] = await browser.calc_fig(figure.to_dict(), opts=options)
            except Exception as error:
                raise SweepError(f"{path}: could not be drawn: {error!r}") from error
    return images
