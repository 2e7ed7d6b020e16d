"""What only a browser can tell of a figure: colours, what covers what, and size in print."""

import re
import shutil
import subprocess

import pytest

from analysis.report.pages import findings, render_report
from analysis.stats.scored_runs import all_runs
from tests.analysis.figures.with_heads import with_heads
from tests.analysis.report.browser import DESK, figure
from tests.analysis.report.commands import text_of
from tests.analysis.stats.made_up import made_up

X = "data.classes"
SPACE = f"{{{X}: {{log_uniform: [32, 2048]}}}}"
BOUNDARY = f"search: {{sampler: boundary, draws: 8, startup_draws: 8, space: {SPACE}}}\n"
BOXES = """(all) => all.map((one) => one.getBoundingClientRect())
    .map((box) => [box.left, box.top, box.right, box.bottom])"""


def boundary(grid=""):
    """Only the run with the fewest classes fails, so the interval is open below."""
    return made_up(BOUNDARY + grid, lambda row, _: 0.9 if row[X] > 40 else 0.5)


def test_an_open_interval_is_said_in_words():
    results = boundary()
    [line] = [each for each in findings(results) if "95% interval" in each]
    page = text_of(render_report(results))
    [words] = re.findall(r"95% interval (\d+ or less)", line)
    for text in (line, page):
        assert words in text
        assert "a threshold below the values tried" in text
        assert not re.search(r"∞|\binf\b", text)


@pytest.mark.slow
@pytest.mark.parametrize("grid", ["", "grid: {data.p_bursty: [0.5, 1]}"])
def test_a_boundary_search_colours_runs_by_value_and_its_bar_covers_no_draw(tmp_path, visit, grid):
    results = boundary(grid)
    (tmp_path / "report.html").write_bytes(render_report(results))
    page = visit(tmp_path / "report.html", **DESK)
    values = {run.row["run_id"]: run.row[X] for run in all_runs(results)}
    strokes = (
        """(all) => all.map((line) => [line.__data__[0].trace.meta?.[0], line.style.stroke])"""
    )
    curves = figure(page, "icl")
    brightness = {
        values[run]: sum(map(float, re.findall(r"[\d.]+", stroke)))
        for run, stroke in curves.locator(".js-line").evaluate_all(strokes)
        if run in values
    }
    shades = [brightness[value] for value in sorted(brightness)]
    assert shades == sorted(set(shades), reverse=True)
    assert len(shades) == 8
    assert re.search(r"32.*2,048.*classes", curves.locator(".colorbar").text_content())

    drawn = figure(page, "phase_map")
    bars = drawn.locator(".errorbar path").evaluate_all(BOXES)
    bars += drawn.locator(".trace:has(.errorbar) .point").evaluate_all(BOXES)
    dots = [box for box in drawn.locator(".point").evaluate_all(BOXES) if box[2] - box[0] < 5]
    assert bars
    symbols = "(all) => all.map((point) => point.parentNode.__data__[0].trace.marker.symbol)"
    assert "triangle-left" in drawn.locator(".point").evaluate_all(symbols)  # the open end
    assert len(dots) >= 16
    assert [
        dot for dot in dots for bar in bars if bar[1] - 2 < dot[3] and dot[1] < bar[3] + 2
    ] == []


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("pdftotext") is None, reason="needs poppler-utils")
def test_the_heads_of_deep_models_are_readable_in_print(tmp_path, visit):
    results = with_heads(0.95, {(7, 1): 0.4, (2, 3): 0.25}, "grid: {data.zipf: [0, 1, 2, 3]}")
    (tmp_path / "report.html").write_bytes(render_report(results))
    visit(tmp_path / "report.html", **DESK).pdf(path=tmp_path / "report.pdf", format="A4")
    words = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "report.pdf", "-"], text=True)
    titles = re.findall(r'yMin="([\d.]+)" xMax="[\d.]+" yMax="([\d.]+)">(?:head,|score,)<', words)
    assert len(titles) >= 4 * 2 * (3 + 2)  # cells, layers, and the panels of a layer
    assert min(float(bottom) - float(top) for top, bottom in titles) > 6  # points
