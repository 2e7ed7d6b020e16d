"""Large figures and tables where there is little room."""

import itertools
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import analysis
from analysis.figures import phases, search, training
from analysis.report.pages import TEMPLATES, _render, render_comparison, render_report
from tests.analysis.report.browser import DESK, PHONE, on_line
from tests.analysis.simulated import write_store
from tests.analysis.stats.made_up import made_up

SCHEDULE = "seeds: 1\nsteps: 1000\neval_every: 250\n"
MANY_PANELS = f"grid: {{data.classes: {list(range(100, 1600, 100))}}}"
RATES = "search: {draws: 3, space: {optimizer.max_lr: {log_uniform: [0.0001, 0.008]}}}\n"
LONG_NAME = "a condition whose name would need more room than a phone has"
COLUMNS = [f"heading{number}" for number in range(24)]
PAGE = """{% extends "page.html" %}{% import "parts.html" as parts %}{% block body %}
<div style="height: 800px"></div>
<h2>The tall one</h2><p>It has a heading near the foot of a sheet.</p>{{ parts.figures(tall) }}
<h2>The others</h2>{{ parts.figures(others) }}
<div class="scroll tall"><table>
<tr>{% for name in columns %}<th>{{ name }}</th>{% endfor %}</tr>
<tr>{% for name in columns %}<td>{{ "long " * 40 if loop.index == 2 else "value" }}</td>{% endfor %}
</tr></table></div>{% endblock %}"""


def results_of(folder, text):
    (file := folder.with_suffix(".yaml")).write_text(SCHEDULE + text)
    return analysis.load(write_store(folder, file, noisy=False).location)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    many = results_of(folder / "many", MANY_PANELS)
    rates = results_of(folder / "rates", RATES + "grid: {data.p_bursty: [0.5, 1]}")
    others = {
        "search": search.search_map(rates),
        "map": phases.phase_map(rates, "optimizer.max_lr", "data.p_bursty"),
    }
    named = results_of(folder / "named", f"conditions: {{{LONG_NAME}: {{}}, b: {{data.zipf: 1}}}}")
    others["named"] = training.curves(named)
    tall = {"tall": training.curves(many, panel="data.classes")}
    page = _render(TEMPLATES.from_string(PAGE), tall=tall, others=others, columns=COLUMNS)
    (folder / "page.html").write_bytes(page)
    return folder / "page.html"


@pytest.fixture(scope="module")
def phone(file, visit):
    return visit(file, **PHONE)


def boxes(found):
    return found.evaluate_all("(all) => all.map((one) => one.getBoundingClientRect().toJSON())")


def test_every_panel_is_within_a_screen_of_its_key(phone):
    panels = boxes(phone.locator("[data-name=tall] .nsewdrag"))
    keys = boxes(phone.locator("[data-name=tall] .legend"))
    assert len(panels) == phone.locator("[data-name=tall] .js-line[style*='2.2px']").count() == 15
    for panel in panels:
        assert any(0 < key["bottom"] - panel["top"] < 844 for key in keys)


@pytest.mark.parametrize("name", ["search", "map"])
def test_logarithmic_ticks_stand_apart(phone, name):
    labels = phone.locator(f"[data-name={name}] .xtick text")
    assert {"0.0001", "0.001"} <= set(labels.all_text_contents())
    written = boxes(labels.filter(has_text=re.compile(r"\d")))
    for left, right in itertools.pairwise(sorted(written, key=lambda box: box["left"])):
        assert right["left"] - left["right"] > 4


def test_a_tap_between_a_lines_points_shows_its_runs_settings(phone):
    drawn = phone.locator(".figure[data-name=tall]").last
    phone.clock.set_fixed_time(1e9)  # so that the tap is a quick one, however slow the machine
    phone.touchscreen.tap(*on_line(drawn, share=0.5))
    drawn.locator(".hovertext").wait_for(timeout=60e3)
    [label] = drawn.locator(".hovertext").all_text_contents()
    assert re.search(r"classes 1,?500.*learning rate.*seed 0.*run \w{16}", label)
    [box] = boxes(drawn.locator(".hovertext"))
    assert 0 <= box["left"] < box["right"] <= 390
    assert not phone.is_visible("#hidden-runs")


def test_a_long_name_in_a_legend_is_all_in_sight(phone):
    [frame] = boxes(phone.locator(".figure[data-name=named]"))
    names = phone.locator("[data-name=named] .legendtext")
    assert boxes(phone.locator("[data-name=named] .legend"))[0]["left"] >= frame["left"]
    assert names.first.text_content().replace(" ", "") == LONG_NAME.replace(" ", "")
    assert all(
        b["right"] <= frame["right"] and b["bottom"] <= frame["bottom"] for b in boxes(names)
    )


def test_no_cell_fills_a_phone(phone):
    assert max(box["width"] for box in boxes(phone.locator("td"))) < 390 / 2


@pytest.mark.slow
def test_a_long_value_leaves_both_compared_sweeps_in_sight(tmp_path, visit):
    sweeps = [results_of(tmp_path / name, f"data.zipf: {n}") for n, name in enumerate("ab")]
    (tmp_path / "page.html").write_bytes(render_comparison(sweeps))
    page = visit(tmp_path / "page.html", **PHONE)
    page.locator(".differences td:nth-child(2) code").first.evaluate(
        "(value) => (value.textContent = '0123456789abcdef'.repeat(4))"
    )
    assert max(box["right"] for box in boxes(page.locator(".differences td"))) <= 390


@pytest.mark.skipif(shutil.which("pdftotext") is None, reason="needs poppler-utils")
def test_on_paper_no_claim_is_cut_and_many_runs_are_left_out_unless_opened(tmp_path, browser):
    results = made_up("seeds: 51\nclaims: [{says: It learns, above: chance}]", lambda *_: 0.9)
    html = render_report(results).decode()
    page = browser.new_page(offline=True, **DESK)
    # Without Plotly and the figures, which take most of a visit's time.
    page.set_content(html[: html.index("</main>")])
    page.evaluate("window.all = (which) => [...document.querySelectorAll(which)]")
    page.evaluate("Object.assign(window, {figures: [], stale: new Set(), sheetOf: []})")
    page.evaluate("window.drawFigures = () => {}")
    page.add_script_tag(content=TEMPLATES.get_template("paper.js").render())
    # Like a figure, it leaves no good place for a break, and room for only the claim's heading.
    block = "height: 780px; break-before: page; break-after: avoid; contain: size; overflow: hidden"
    page.add_style_tag(content=f"#answer {{ {block} }}")

    def sheets():
        page.pdf(path=tmp_path / "page.pdf", format="A4")
        command = ["pdftotext", "-layout", tmp_path / "page.pdf", "-"]
        return subprocess.check_output(command, text=True).split("\f")

    run_id, closed = results.runs["run_id"][0].as_py(), sheets()
    [sheet] = (each for each in closed if "1. It learns" in each)
    assert all(each[:8] in sheet for each in results.runs["run_id"].to_pylist())
    assert "These 51 rows are printed only if" in "".join(closed)
    assert run_id not in "".join(closed)
    page.click("#runs > summary")
    assert run_id in "".join(sheets())


@pytest.mark.skipif(shutil.which("pdftohtml") is None, reason="needs poppler-utils")
def test_on_paper_figures_are_whole_and_all_text_can_be_read(file, visit):
    page = visit(file, **DESK)
    parts = "all('h2, p, table, .figure').map((one) => one.parentNode.tagName)"
    before = page.evaluate(parts)
    page.pdf(path=(printed := file.with_suffix(".pdf")), format="A4")
    command = ["pdftohtml", "-xml", "-zoom", "3", "-i", "-stdout", printed]
    document = ElementTree.fromstring(subprocess.check_output(command))
    assert min(int(font.get("size")) for font in document.iter("fontspec")) / 3 >= 6.3
    sheets = [" ".join(sheet.itertext()) for sheet in document.iter("page")]
    assert set(COLUMNS) <= set(" ".join(sheets).split())
    with_panels = [sheet for sheet in sheets if re.search(r"classes [\d,]+00", sheet)]
    assert sum(len(re.findall(r"classes [\d,]+00", sheet)) for sheet in sheets) == 15
    assert "The tall one" in with_panels[0]
    for sheet in with_panels:
        assert all(part in sheet for part in ("ICL on held-out classes", "training step", "chance"))
    assert page.evaluate(parts) == before
