"""What a reader hides, zooms and chooses, and what becomes of it on leaving the page."""

import re

import pytest

from analysis.report.pages import write_report
from tests.analysis.report.browser import ALL_DRAWN, DESK, figure, on_line, save, settle
from tests.analysis.simulated import write_store

SWEEP = "seeds: 2\nsteps: 1000\neval_every: 250\ngrid: {data.p_bursty: [0.25, 0.5, 0.75]}"
VALUES = ["0.25", "0.5", "0.75"]
RANGES = "({layout}) => [layout.xaxis.range, layout.yaxis.range]"
ON_THIRD_POINT = """(plot) => {
  const {x, y} = plot.data.findLast(({hovertemplate}) => hovertemplate);
  const box = plot.querySelector(".nsewdrag").getBoundingClientRect();
  const share = (value, {range: [low, high]}) => (value - low) / (high - low);
  const {xaxis, yaxis} = plot.layout;
  return [box.left + box.width * share(x[2], xaxis), box.bottom - box.height * share(y[2], yaxis)];
}"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hiding")
    (folder / "mine.yaml").write_text(SWEEP)
    write_report(write_store(folder, folder / "mine.yaml"))
    return folder / "report.html"


@pytest.fixture(scope="module")
def opened(report, visit):
    page = visit(report, **DESK)
    page.clock.install()
    return page


@pytest.fixture
def page(opened):
    yield opened
    if opened.is_visible("#hidden-runs"):
        opened.click("#hidden-runs button")
        settle(opened)


def box(page, value):
    return page.locator("label", has_text=f"p_bursty {value}").locator("input").first


def entry(page, name, text):
    return figure(page, name).locator(".legend .traces", has_text=text)


def check_shown(page, values):
    """In the boxes, the curves, their legend, the final scores, the maps and the notice."""
    assert [value for value in VALUES if box(page, value).is_checked()] == values
    lit = "(all) => all.filter((one) => one.style.opacity > 0.5).map((one) => one.textContent)"
    for name in ("icl", "loss"):
        keys = page.locator(f"[data-name={name}] .legend .traces").evaluate_all(lit)
        assert [key for key in keys if key in VALUES] == values
        assert page.locator(f"[data-name={name}] .scatterlayer .js-fill").count() == len(values)
    # In each of two panels, a mean and two seeds.
    dots = page.locator("[data-name=by_condition] .scatterlayer .point")
    assert dots.count() == 6 * len(values)
    filled = """({data}) => [0, 1, 2].map((column) =>
      data.some(({z}) => z?.some((row) => row[column] !== null)))"""
    for name in ("phase_map", "icl_map"):
        columns = page.locator(f".figure[data-name={name}]").evaluate(filled)
        assert columns == [value in values for value in VALUES]
    assert page.locator("[data-name=icl_map] .textpoint").count() == 4 * len(values)
    hidden = 2 * (len(VALUES) - len(values))
    assert page.is_visible("#hidden-runs") == bool(hidden)
    assert not hidden or f"{hidden} runs hidden" in page.text_content("#hidden-runs")


def test_a_box_a_line_and_a_legend_hide_runs_everywhere_until_show_all(page):
    box(page, 0.25).uncheck()
    settle(page)
    check_shown(page, ["0.5", "0.75"])
    page.mouse.click(*on_line(figure(page, "icl")))
    settle(page)
    check_shown(page, ["0.5"])
    entry(page, "loss", "0.25").locator(".legendtoggle").click()
    settle(page)
    check_shown(page, ["0.25", "0.5"])
    entry(page, "icl", "chance").locator(".legendtoggle").click()
    assert "2 runs and “chance” hidden" in page.text_content("#hidden-runs")
    page.click("#hidden-runs button")
    settle(page)
    check_shown(page, VALUES)
    assert entry(page, "icl", "chance").evaluate("(entry) => entry.style.opacity") == "1"


def test_a_saved_figure_leaves_out_what_is_hidden_and_says_so(page):
    box(page, 0.75).uncheck()
    settle(page)
    image = save(page, figure(page, "icl"), "SVG")[1].decode()
    keys = re.findall(r'class="legendtext"[^>]*>([^<]*)', image)
    assert [key for key in keys if key in VALUES] == VALUES[:2]
    assert ">2 runs hidden<" in image


def test_a_double_click_on_a_line_gives_the_first_view_and_hides_nothing(page):
    drawn = figure(page, "icl")
    first, (x, y) = drawn.evaluate(RANGES), on_line(drawn)
    page.mouse.move(x - 90, y - 15)
    page.mouse.down()
    page.mouse.move(x + 120, y + 60, steps=3)
    page.mouse.up()
    settle(page)
    assert drawn.evaluate(RANGES) != first
    for _ in range(2):  # the second finds no zoom to leave
        x, y = drawn.evaluate(ON_THIRD_POINT)
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 600)  # however slow the machine
        page.mouse.move(x, y)
        page.clock.run_for(200)
        page.mouse.dblclick(x, y)
        settle(page)
        page.clock.resume()
        assert drawn.evaluate(RANGES) == first
        check_shown(page, VALUES)


@pytest.mark.slow
def test_hidden_runs_and_the_theme_outlast_another_page_a_reload_and_a_saved_copy(report, visit):
    def check(page):
        page.wait_for_function(ALL_DRAWN, polling=200)
        check_shown(page, VALUES[1:])
        assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"

    page = visit(report, **DESK)
    page.click("#theme")
    box(page, 0.25).uncheck()
    (other := report.with_name("other.html")).write_text("Another page")
    page.goto(other.as_uri())
    page.go_back()
    check(page)
    page.reload()
    check(page)
    (copy := report.with_name("copy.html")).write_text(page.content())
    check(visit(copy, **DESK))
