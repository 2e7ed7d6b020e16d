"""The opening, the tables and the comparison, in a real browser."""

import re
from datetime import UTC, datetime, timedelta

import pytest

import analysis
from analysis.report.pages import write_report
from analysis.store import layout, lock
from analysis.store.live import Live
from tests.analysis.report.browser import DESK
from tests.analysis.report.commands import MARKUP, run
from tests.analysis.simulated import write_store
from tests.analysis.simulated_losses import write_loss_store

SWEEP = """
steps: 1000
grid: {data.p_bursty: [0.5, 1, 1e-05, 0]}
claims:
  - {says: Bursts help, of: {data.p_bursty: 1}, above: {data.p_bursty: 0}}
  - {says: None fail, of: {data.p_bursty: 0}, near: chance, margin: 0.1}
"""
CLIPBOARD = ["clipboard-read", "clipboard-write"]
SOME = "grid.data.p_bursty=[0.5, 1, 1e-05]"  # the last would sort last as text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's here")
    (folder / "mine.yaml").write_text(SWEEP)
    return folder


@pytest.fixture(scope="module")
def read(browser):
    """The page without Plotly, whose figures take most of a visit's time."""

    def read(store, now=None):
        page = browser.new_page(offline=True, **DESK)
        if now:
            page.clock.set_fixed_time(now)
        html = store.read(layout.REPORT).decode()
        page.set_content(html[: html.index("</main>")])
        return page

    return read


@pytest.fixture(scope="module")
def page(folder, visit):
    write_report(write_store(folder / "it's", folder / "mine.yaml", [SOME]))
    return visit(folder / "it's/report.html", permissions=CLIPBOARD, **DESK)


def test_the_answer_and_one_figure_come_before_any_table(page):
    assert page.locator("#answer dt").all_inner_texts() == ["Question", "Answer", "How sure"]
    assert page.locator("#answer .figure").evaluate_all("all => all.map(e => e.dataset.name)") == [
        "icl"
    ]
    assert page.locator("h2").first.inner_text() == "What to do next"
    assert page.locator("[data-name=icl]").count() == page.locator("[data-name=iwl]").count() == 1


def test_a_claim_about_a_value_that_was_left_out_has_the_reason_in_its_row(page):
    for number in (1, 2):
        row = page.locator(f"#claim-{number}")
        assert f"No run has p_bursty 0, because --set {SOME} left it out." in row.inner_text()
        assert row.locator("sup").inner_text() == ""
        assert all(map(str.strip, row.locator("td").all_inner_texts()))


@pytest.mark.parametrize("has_clipboard", [True, False])
def test_every_command_is_copied_exactly(page, has_clipboard):
    page.evaluate("window.clipboard ??= navigator.clipboard")
    if not has_clipboard:  # as over plain HTTP
        page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    commands = page.locator(".command").all()
    assert len(commands) == page.locator("pre").count() == 2
    for command in commands:
        command.locator("button").click()
        copied = (
            f"clipboard.readText().then(text => text === {command.locator('pre').text_content()!r})"
        )
        assert page.evaluate(copied)
    assert commands[-1].locator("pre").text_content().endswith("""it'"'"'s' --out NEW""")


def test_the_summary_sorts_by_each_heading_and_shares_its_names_with_the_runs(page):
    summary = page.locator("table.summary")

    def after_clicking(heading):
        summary.get_by_role("button", name=heading, exact=True).click()
        return [name.split()[1] for name in summary.locator("label").all_inner_texts()]

    assert after_clicking("Final IWL") == ["1e-05", "0.5", "1"]
    assert after_clicking("Best ICL") == ["1", "0.5", "1e-05"]
    assert after_clicking("Best ICL") == ["1e-05", "0.5", "1"]
    assert after_clicking("Settings") == ["1", "0.5", "1e-05"]
    names = [
        [name for name in table.locator("th").all_text_contents() if re.search(r"(ICL|IWL)$", name)]
        for table in (summary, page.locator("#runs"))
    ]
    assert names[0] == names[1] == ["Best ICL", "Final ICL", "Final IWL"]
    markup = re.sub(r"<script>.*?</script>", "", page.inner_html("main"), flags=re.S)
    assert not re.search(r"peak_icl|ICL there|>[^<]*(icl_holdout|choice_accuracy)", markup)


def test_the_sample_sequences_name_their_setting(page):
    about = page.locator("h2:text('What the model sees') + p").inner_text()
    assert about.startswith("Sequences from the data of “p_bursty 0.5”.")


def unfinished_store(folder, name, status):
    fate = {"status": status, "last_step": 500, "error": f"Traceback\nValueError: {MARKUP}"}
    return write_store(
        folder / name, folder / "mine.yaml", fate=lambda row: {} if row["data.p_bursty"] else fate
    )


@pytest.mark.parametrize(
    ("status", "begins"),
    [
        ("pending", "Stopped. The sweep is not running. 3 of 4 runs have ended"),
        ("running", "Stopped. The sweep is not running. 3 of 4 runs have ended"),
        ("failed", "Failed. 1 of 4 runs failed"),
    ],
)
def test_a_sweep_that_is_not_running_says_so_and_how_to_carry_on(folder, read, status, begins):
    store = unfinished_store(folder, status, status)
    with lock.hold(store):  # as it still is after Ctrl-C
        write_report(store)
    notice = read(store).locator("#state")
    assert notice.inner_text().startswith(begins)
    assert (f"ValueError: {MARKUP}" in notice.inner_text()) == (status == "failed")
    assert notice.locator("pre").all_text_contents() == [store.carry_on_command]


def test_the_page_of_a_sweep_that_was_killed_outright_stops_saying_that_it_runs(folder, read):
    store, now = unfinished_store(folder, "killed", "running"), datetime.now(UTC)
    with lock.hold(store) as token:
        live = Live(token=token, updated=now, phase="training", seconds_left=3600)
        store.write(layout.LIVE, live.model_dump_json().encode())
        write_report(store)
    for hours, begins in [(1, "Provisional. The sweep was running"), (3, "Probably stopped.")]:
        notice = read(store, now + timedelta(hours=hours)).locator("#state")
        assert notice.inner_text().strip().startswith(begins)
        assert store.carry_on_command in notice.locator("pre").all_text_contents()


@pytest.mark.parametrize("task", ["accuracy", pytest.param("loss", marks=pytest.mark.slow)])
def test_compared_sweeps_have_their_names_links_and_one_colour_each(
    folder, visit, task, monkeypatch
):
    outs = [folder / task / name for name in ("a #1", "b")]
    for out in outs:
        if task == "loss":
            write_loss_store(out)
        else:
            sets = ["model.arch=[transformer, lstm]", "data.p_bursty=[0, 1]", f"name={out.name[0]}"]
            write_store(out, folder / "mine.yaml", sets)
    monkeypatch.chdir(folder / task)
    assert run(*outs).exit_code == 0
    name = analysis.load(outs[0]).manifest.sweep.name
    names = [f"{name} (a #1)", f"{name} (b)"] if task == "loss" else ["a", "b"]
    page = visit(folder / task / "comparison.html", **DESK)
    assert not re.search(r"(?i)sweep \d", page.locator("main").inner_text())

    entries = """() => FIGURES.flatMap(({data}) => data)
        .filter((trace) => trace.name && trace.showlegend !== false)
        .map((trace) => [trace.marker?.color ?? trace.line.color, trace.name.split(", ")[0]])"""
    meanings = {}
    for colour, meaning in page.evaluate(entries):
        meanings.setdefault(colour, set()).add(meaning)
    swatches = page.locator("p .swatch").evaluate_all(
        "all => all.map(e => e.getAttribute('style'))"
    )
    assert [meanings[style.split()[1]] for style in swatches] == [{each} for each in names]
    assert sum(bool(each & set(names)) for each in meanings.values()) == 2

    page.get_by_role("link", name=names[0], exact=True).first.click()
    assert page.url == (outs[0] / "report.html").as_uri()
