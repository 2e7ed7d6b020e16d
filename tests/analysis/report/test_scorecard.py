"""A scorecard's page, its table in the terminal and its exports."""

import csv
import re

import pytest

import analysis
from analysis.report import scorecard_tables
from analysis.report.scorecard_page import render_scorecard
from analysis.stats.scorecard import scorecard_of
from analysis.store.files import Store
from analysis.store.scorecard import Card, StepTimes
from tests.analysis.made_up_scorecards import (
    BASELINES,
    DIVERGED,
    NEWCOMER,
    results_of,
    steady,
    write_scorecard,
)
from tests.analysis.report import commands
from tests.analysis.report.browser import DESK, PHONE
from tests.analysis.report.typeset import needs_latex, squeezed, typeset

OURS = "my_models:Gated_Mixer"
CAUSE = f"it is not causal & 50% {commands.MARKUP} \\input \x1b[2J"
SHARES = {  # of each baseline, and last of the newcomer
    "few_shot": [0.98, 0.02, 0.97, 0.7, 0.98, 0.98],
    "memorising": [0.93, 0.3, 0.6, 0.8, 0.9, 0.61],
    "regression": [0.65, 0.7, 0.8, 0.75, 0.85, 0.3],
}


def write_example(out):
    """The newcomer is refused on Markov chains, and recall has not begun."""
    archs = [*BASELINES, OURS]
    tests = {
        test: results_of(test, steady(dict(zip(archs, shares, strict=True))), archs=archs)
        for test, shares in SHARES.items()
    }
    tests["markov"] = results_of("markov", steady(dict.fromkeys(archs, 0.8)), archs=BASELINES)
    seconds = dict(zip(archs, [0.0064, 0.005, 0.025, 0.012, 0.016, 0.0031], strict=True))
    times = StepTimes(test="regression", device="CPU core", seconds=seconds)
    return write_scorecard(out, Card(newcomer=OURS, failures={"markov": CAUSE}, times=times), tests)


@pytest.fixture(scope="module")
def scorecard(tmp_path_factory):
    return analysis.load_scorecard(write_example(tmp_path_factory.mktemp("scorecard")).location)


def test_the_page_answers_first_and_keeps_a_users_text_as_text(scorecard):
    page = render_scorecard(scorecard)
    text = commands.text_of(page)
    assert "Learned. Ahead of LSTM. Level with State-space model. Behind Transformer" in text
    assert text.index("▼ behind") < text.index("95% interval")
    assert f"Failed: {CAUSE}" in text
    assert commands.MARKUP.encode() not in page
    assert re.findall(rb'href="(\w+)/report.html"', page) == [*map(str.encode, [*SHARES, "markov"])]
    assert "Gated_Mixer 28,000 3.1 ms" in text


def test_the_terminal_has_every_number_and_no_control_character(scorecard):
    lines = scorecard_tables.terminal_lines(scorecard)
    assert all(map(str.isprintable, lines))
    rows = [" ".join(line.split()) for line in lines]
    assert re.fullmatch(
        r"LSTM 0\.322 0\.\d+ to 0\.\d+ never 28,000 ahead", [r for r in rows if "LSTM 0" in r][1]
    )
    assert "Regression: Partly learned. Behind every baseline." in rows
    assert rows[-1] == "Associative recall: It has not begun."


def test_the_csv_has_a_row_for_each_test_and_architecture(scorecard, tmp_path):
    [file] = scorecard_tables.export_csv(scorecard, tmp_path)
    rows = {(r["test"], r["model.arch"]): r for r in csv.DictReader(file.read_text().splitlines())}
    assert len(rows) == 4 * 6 + 1
    ours, ssm = rows["regression", OURS], rows["regression", "ssm"]
    assert float(ssm["difference"]) == pytest.approx(float(ours["score"]) - float(ssm["score"]))
    assert (ssm["newcomer_is"], ssm["seconds_per_step"]) == ("behind", "0.025")
    assert rows["few_shot", "ssm"]["seconds_per_step"] == ""
    assert (rows["markov", OURS]["cause"], rows["markov", OURS]["score"]) == (CAUSE, "")


def test_every_form_says_which_seeds_diverged_and_which_tests_have_grown(tmp_path):
    def fate(row):
        is_hit = row["model.arch"] == NEWCOMER and row["confirms"] and row["seed"] % 4 == 0
        return DIVERGED if is_hit else {}

    pair = ("lstm", NEWCOMER)
    tests = {
        "few_shot": results_of("few_shot", lambda row: 0.9, archs=pair, confirm=8),
        "markov": results_of("markov", lambda row: 0.9, fate, archs=pair),
    }
    card = scorecard_of(Card(newcomer=NEWCOMER), tests, Store.at("out"))
    [table] = scorecard_tables.export_csv(card, tmp_path)
    texts = [file.read_text() for file in scorecard_tables.export_latex(card, tmp_path)]
    texts += [" ".join(scorecard_tables.terminal_lines(card)), render_scorecard(card).decode()]
    for text in [*texts, table.read_text()]:
        assert "1 of 4 fresh seeds diverged" in text
    for text in texts:
        assert "8 fresh seeds after the search (only in Few-shot ICL)" in text
        assert "steps=1000 (only" not in text


def test_no_form_claims_more_steps_than_its_scores_rest_on(tmp_path):
    def fate(row):  # a draw that a later command added, without the raised steps
        return {"steps": 500, "last_step": 500} if row["draw"] else {}

    tests = {"markov": results_of("markov", lambda row: 0.9, fate, archs=("lstm", NEWCOMER))}
    card = scorecard_of(Card(newcomer=NEWCOMER), tests, Store.at("out"))
    texts = [file.read_text() for file in scorecard_tables.export_latex(card, tmp_path)]
    texts += [" ".join(scorecard_tables.terminal_lines(card)), render_scorecard(card).decode()]
    for text in texts:
        assert "steps=500" in text
        assert "the scores are of step 500" in text


@needs_latex
def test_the_latex_compiles_with_the_names_as_they_are(scorecard, tmp_path):
    text = squeezed(" ".join(typeset(*scorecard_tables.export_latex(scorecard, tmp_path))))
    for shown in ("(+)0.322", "(=)0.613", "&50%</script>", "\\input"):
        assert shown in text


@pytest.mark.slow
def test_report_writes_the_page_with_the_reports_that_it_links(scorecard, tmp_path):
    done = commands.run(scorecard.location, "--to", tmp_path, "--export=csv", "--export=latex")
    assert (done.exit_code, "Behind every baseline" in done.output) == (0, True)
    assert "How sure" not in done.output
    links = re.findall(r'href="(\w+/report.html)"', (tmp_path / "report.html").read_text())
    for name in (*links, "export/scorecard.csv", "export/scorecard.tex", "markov/export/runs.csv"):
        assert (tmp_path / name).exists()
    beside = commands.run(scorecard.location, f"{scorecard.location}/markov")
    assert (beside.exit_code, "is a scorecard" in beside.output) == (2, True)


@pytest.mark.slow
def test_nothing_sticks_out_of_a_desktop_or_a_phone(scorecard, tmp_path, visit):
    (file := tmp_path / "report.html").write_bytes(render_scorecard(scorecard))
    for device in (DESK, PHONE):
        page = visit(file, **device)
        assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
