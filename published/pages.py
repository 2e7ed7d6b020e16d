"""`python -m published.pages` rebuilds what the docs show of published stores.

A table stands between `<!-- TABLE NAME... -->` and `<!-- end -->`. A figure is any image that a
page links as `images/published/NAME.FIGURE.png`, where FIGURE is as `report --figure` takes it.
"""

import re
from pathlib import Path

from analysis.report.contents import Split, report_plots
from analysis.report.images import Images, export_images
from published import FOLDER
from published.tables import TABLES, results_of

PAGES = [FOLDER.parent / name for name in ("README.md", "docs/results.md", "docs/scorecard.md")]
IMAGES = FOLDER.parent / "docs/images/published"

_BLOCK = re.compile(r"<!-- (\w+) ([\w /-]+) -->\n.*?<!-- end -->", re.DOTALL)
_IMAGE = re.compile(r"images/published/([\w-]+)\.(\w+)\.png")
_PIXELS_PER_POINT = 1.5


def with_fresh_tables(text: str) -> str:
    def rebuilt(block: re.Match[str]) -> str:
        table = TABLES[block[1]](*block[2].split())
        return f"<!-- {block[1]} {block[2]} -->\n{table}\n<!-- end -->"

    return _BLOCK.sub(rebuilt, text)


def linked_figures() -> dict[Path, tuple[str, str]]:
    """The store and the figure of each file."""
    links = (link for page in PAGES for link in _IMAGE.findall(page.read_text()))
    return {IMAGES / f"{name}.{figure}.png": (name, figure) for name, figure in links}


def rebuild() -> None:
    for page in PAGES:
        page.write_text(with_fresh_tables(page.read_text()))
    plots = {
        path.with_suffix(""): report_plots(results_of(name), Split())[figure]
        for path, (name, figure) in linked_figures().items()
    }
    export_images(Images(["png"]).files(plots), _PIXELS_PER_POINT)


if __name__ == "__main__":
    rebuild()
