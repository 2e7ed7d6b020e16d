"""`python -m published.pages` rebuilds what the docs show of published stores.

A table stands between `<!-- TABLE NAME... -->` and `<!-- end -->`. A figure is any image that a
page links as `images/published/NAME.FIGURE.png`, where FIGURE is as `report --figure` takes it.
Of a newcomer's scorecard, FIGURE is `scorecard`: the top of its page.
"""

import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from analysis.report.contents import Split, report_plots
from analysis.report.images import Images, export_images
from analysis.report.scorecard_page import render_scorecard
from analysis.stats.scorecard import load_scorecard
from published import FOLDER
from published.tables import TABLES, results_of

PAGES = [
    FOLDER.parent / name for name in ("README.md", "docs/results.md", "docs/reference/scorecard.md")
]
IMAGES = FOLDER.parent / "docs/images/published"

_BLOCK = re.compile(r"<!-- (\w+) ([\w /-]+) -->\n.*?<!-- end -->", re.DOTALL)
_IMAGE = re.compile(r"images/published/([\w-]+)\.(\w+)\.png")
_PIXELS_PER_POINT = 1.5
_SCORECARD = "scorecard"


def with_fresh_tables(text: str, tables: Mapping[str, Callable[..., str]] = TABLES) -> str:
    def rebuilt(block: re.Match[str]) -> str:
        table = tables[block[1]](*block[2].split())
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
        if figure != _SCORECARD
    }
    export_images(Images(["png"]).files(plots), _PIXELS_PER_POINT)
    for path, (name, figure) in linked_figures().items():
        if figure == _SCORECARD:
            photograph_answers(FOLDER / name, path)


def photograph_answers(scorecard: Path, picture: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            offline=True,
            viewport={"width": 1100, "height": 100},
            device_scale_factor=_PIXELS_PER_POINT,
        )
        page.set_content(render_scorecard(load_scorecard(scorecard)).decode())
        page.add_style_tag(content="#theme, #answers ~ * { display: none } main { padding: 20px }")
        page.screenshot(path=picture, full_page=True)


if __name__ == "__main__":
    rebuild()
