"""The report in a real browser: on a desk, on a phone and on paper."""

import io
import re
import shutil
import subprocess

import pytest
from PIL import Image

import analysis
from analysis.report.pages import write_report
from tests.analysis.report.browser import DESK, PHONE, figure, save
from tests.analysis.report.commands import MARKUP, run
from tests.analysis.simulated import write_store
from tests.analysis.simulated_losses import write_loss_store


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    sets = ["search.draws=15", "model.depth=2", f"name='{MARKUP}'"]
    write_report(write_store(folder / "a", "arch_compare", sets))
    return folder


@pytest.fixture(scope="module")
def page(folder, visit):
    return visit(folder / "a/report.html", **DESK)


@pytest.fixture(scope="module")
def phone(folder, visit):
    return visit(folder / "a/report.html", **PHONE)


def wait_for_lines(page, name, count):
    lines = f"document.querySelectorAll('[data-name={name}] .scatterlayer .js-line').length"
    page.wait_for_function(f"{lines} === {count}", polling=100)


def check_figures(page, count):
    drawn = page.locator(".figure:has(.scatterlayer path)").all_text_contents()
    assert len(drawn) == count
    assert all(f"{MARKUP} · laptop scale" in text for text in drawn)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_every_figure_draws_offline_with_its_caption_as_text(page):
    check_figures(page, 10)


@pytest.mark.slow
def test_so_does_a_comparison(folder, visit):
    write_store(folder / "b", "zipf", [f"name='{MARKUP}'"])
    assert run(folder / "a", folder / "b", "--to", folder).exit_code == 0
    check_figures(visit(folder / "comparison.html", **DESK), 4)


@pytest.mark.slow
def test_a_task_scored_by_a_loss_draws_its_maps_predictors_and_positions(folder, visit):
    write_report(write_loss_store(folder / "losses"))
    page = visit(folder / "losses/report.html", **DESK)
    assert page.locator("[data-name=phase_map] .heatmaplayer image").count() == 3
    for name in ("icl", "by_condition", "distances", "final_distances", "icl_by_position"):
        keys = page.locator(f"[data-name={name}] .legendtext").all_text_contents()
        assert {"ridge", "dMMSE"} <= set(keys), name


@pytest.mark.parametrize(
    ("name", "letter", "span", "low", "high"),
    [("icl", "y", [0.8, 0.98], 0.8, 0.98), ("search_map", "x", [-2.7, -2.2], 0.0019, 0.0064)],
)
def test_a_zoomed_axis_has_numbers_in_the_saved_image_too(page, name, letter, span, low, high):
    drawn = figure(page, name)
    drawn.evaluate(f"(plot) => Plotly.relayout(plot, {{'{letter}axis.range': {span}}})")
    ticks = drawn.locator(f".{letter}tick text").all_text_contents()
    assert len(ticks) >= 2
    assert all(low <= float(tick) <= high for tick in ticks)
    _, image = save(page, drawn, "SVG")
    assert all(f">{tick}</text>" in image.decode() for tick in ticks)
    drawn.locator("[data-title='Reset axes']").click()


def test_a_figure_is_saved_under_its_sweeps_name_and_stays_light_in_the_dark(page):
    def brightness(image):
        return Image.open(io.BytesIO(image)).convert("L").getpixel((3, 3))

    drawn = figure(page, "iwl")
    page.click("#theme")
    assert brightness(drawn.screenshot()) < 40
    name, image = save(page, drawn, "PNG")
    page.click("#theme")
    assert name == "script-b-x-y-b-laptop-gaussian-iwl.png"
    assert brightness(image) == brightness(drawn.screenshot()) == 255


def test_chance_an_architecture_or_a_run_can_be_hidden(page):
    drawn = figure(page, "icl")
    wait_for_lines(page, "icl", 45 + 3)
    for key, left in [("chance", 45), ("LSTM", 30)]:
        drawn.locator(".legend .traces", has_text=key).locator(".legendtoggle").click()
        wait_for_lines(page, "icl", left)

    link = page.locator(".verdicts a").first
    link.click()
    row = page.locator(link.get_attribute("href"))
    assert row.is_visible()
    row.locator("input").uncheck()
    figure(page, "icl")
    wait_for_lines(page, "icl", 29)  # what the legend hid stays hidden
    page.click("#hidden-runs button")
    figure(page, "icl")
    wait_for_lines(page, "icl", 45 + 3)
    page.click("#runs summary")


def test_all_of_it_fits_a_phone(phone):
    assert phone.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [390, 390]
    parts = ".figure .nsewdrag, .figure text, .verdicts .number:not(th), .item"
    edges = "(all) => all.map((one) => one.getBoundingClientRect()).map((b) => [b.left, b.right])"
    boxes = phone.locator(parts).evaluate_all(edges)
    assert len(boxes) > 300
    assert [box for box in boxes if box[0] < 0 or box[1] > 390] == []
    assert phone.locator("[data-name=icl] .nsewdrag").count() == 3


def test_a_phone_shows_every_column_under_its_heading(phone):
    phone.click("#runs summary")
    seen = """(all) => all.map((cell) => [
      getComputedStyle(cell, '::before').content, cell.getBoundingClientRect().right])"""
    for table in (".summary", "#runs"):
        names, edges = zip(*phone.locator(f"{table} td + td").evaluate_all(seen), strict=True)
        assert '"Final IWL"' in names
        assert 0 < min(edges) < max(edges) <= 390
    phone.click("#runs summary")


def test_a_swipe_over_a_figure_scrolls_the_page(phone):
    drawn = figure(phone, "icl")
    box = drawn.locator(".nsewdrag").nth(1).bounding_box()
    x, y = box["x"] + 60, box["y"] + box["height"] - 10
    state = "(plot) => [scrollY, [...plot.layout.yaxis.range]]"
    before = drawn.evaluate(state)
    session = phone.context.new_cdp_session(phone)
    moves = [("touchMove", [{"x": x + step, "y": y - 12 * step}]) for step in range(1, 11)]
    for kind, points in [("touchStart", [{"x": x, "y": y}]), *moves, ("touchEnd", [])]:
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    phone.wait_for_function(f"scrollY > {before[0] + 50}", polling=100, timeout=60e3)
    assert drawn.evaluate(state)[1] == before[1]


@pytest.mark.skipif(shutil.which("pdftotext") is None, reason="needs poppler-utils")
def test_all_of_it_is_printed_with_each_heading_above_its_figure(page, folder):
    page.pdf(path=folder / "report.pdf", format="A4")
    command = ["pdftotext", "-layout", folder / "report.pdf", "-"]
    sheets = subprocess.check_output(command, text=True).split("\f")
    text = "\n".join(sheets)
    for row in analysis.run_summary(analysis.load(folder / "a")).to_pylist():
        assert re.search(rf"^\s*{row['run_id']}.* {row['final_iwl']:.3f}$", text, re.M)
    # Above eight figures' panels and on one's axis. Like the queries, they reach the right margin.
    assert len(re.findall(r"Transformer +LSTM +Vanilla RNN\n", text)) == 9
    assert text.count("answer 0") == 2
    for heading, title in [
        ("In-weights learning\n", "IWL"),
        ("Where training ends", "Final scores"),
        ("The search", "What became of each run"),
        ("Training\n", "Training batches: loss"),
        ("Among all outputs", "accuracy among all outputs"),
    ]:
        [sheet] = [sheet for sheet in sheets if heading in sheet]
        assert title in sheet.partition(heading)[2]
    page.wait_for_function("document.querySelector('.figure').layout.width === 1120", polling=100)
    assert page.locator("details[open]").count() == 0
