"""`--export latex`, compiled and read back."""

import json
import re

import pytest

import analysis
from analysis import figures
from analysis.report.latex import number
from analysis.report.paper_tables import export_latex
from analysis.stats.wording import decimals
from tests.analysis.figures.drawn import keys
from tests.analysis.figures.test_picked import search, truth
from tests.analysis.report.commands import run
from tests.analysis.report.typeset import needs_latex, squeezed, typeset
from tests.analysis.simulated import write_store
from tests.analysis.stats.made_up import DIVERGED, made_up
from tests.shared_files import ROOT

pytestmark = needs_latex
PUBLISHED = sorted(path.parent.name for path in ROOT.glob("published/*/manifest.json"))


def read(path):
    return " ".join(typeset(path))


def test_the_command_writes_a_users_words_as_text(tmp_path):
    says = r"[50% of a_b] & \input{x} costs $2 #1 ~ α <= β^2"
    claims = [{"says": says, "of": {"model.arch": "transformer"}, "above": "chance"}]
    (tmp_path / "mine.yaml").write_text(json.dumps({"name": "my_sweep", "claims": claims}))
    write_store(tmp_path / "out", tmp_path / "mine.yaml")
    (folder := tmp_path / "out/export").mkdir()
    (folder / "picked_draws.tex").write_text("of an earlier export")
    assert run(tmp_path / "out", "--export", "latex").stdout.count(".tex") == 2
    assert sorted(path.name for path in folder.iterdir()) == ["summary.tex", "verdicts.tex"]
    text = read(folder / "verdicts.tex")
    assert squeezed(f"Supported: {says}") in squeezed(text)
    assert "my_sweep" in text
    assert "rovisional" not in text


def test_no_table_drops_that_it_is_provisional_or_rests_on_one_seed(tmp_path):
    def fate(row):
        return None if row["confirms"] and row["model.arch"] == "lstm" else {}

    def apart(row, probe):
        return truth(row, probe) * (0.7 if row["model.arch"] == "lstm" else 1)

    paths = export_latex(made_up(search(""), apart, fate), tmp_path)
    summary, verdicts, picked = texts = list(map(read, paths))
    assert all("Provisional: not all runs have ended." in text for text in texts)
    assert "Unreplicated (provisional; one seed points for it): x" in verdicts
    assert "not the fresh ones" in summary
    assert re.search(r"Transformer .* 3 fresh 1,000 0\.910 \[.* LSTM .* 1 unconfirmed", picked)


def test_the_summary_of_a_search_has_the_best_draw_in_weights_beside_that_in_context(tmp_path):
    export_latex(made_up(search(""), truth), tmp_path)
    text = read(tmp_path / "summary.tex")
    assert "best draw for IWL" in text
    assert re.findall(r"(0\.\d+) \[", text) == ["0.950", "0.700", "0.200", "0.600"] * 2


def test_the_summary_gives_the_size_of_the_runs_whose_scores_it_shows(tmp_path):
    def sized(row):
        return {"n_params": 1000 * (1 + row["draw"]) + row["seed"] * (row["model.arch"] == "lstm")}

    export_latex(made_up(search(""), truth, sized, sets=["seeds=2"]), tmp_path)
    sizes = re.findall(r"newline (.*) parameters", (tmp_path / "summary.tex").read_text())
    assert sizes == ["1,000", "1,000 to 1,001"]


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_tables_of_a_published_store_fit_and_hold_its_numbers(tmp_path, name):
    results = analysis.load(ROOT / "published" / name)
    texts = {path.stem: squeezed(read(path)) for path in export_latex(results, tmp_path)}
    for row in analysis.condition_summary(results).to_pylist():
        for score in filter(None, (row[key] for key in ("peak_icl", "final_icl", "final_iwl"))):
            assert number(score, decimals(score)) in texts["summary"]
    for verdict in analysis.verdicts(results):
        assert verdict.outcome.capitalize() in texts["verdicts"]
        for each in (each for each in verdict.comparisons if each.low is not None):
            places = decimals(each.value, each.reference)
            ends = (number(x, places, signed=True) for x in (each.effect, each.low, each.high))
            row = "{}[{},{}]".format(*ends) + str(each.seeds)
            assert re.search(
                rf"{re.escape(row)}(fresh)?(\d+draws)?{each.steps:,}", texts["verdicts"]
            )
            if each.confirmed:
                assert number(each.value, decimals(each.value)) in texts["picked_draws"]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["few_shot", "recall"])
@pytest.mark.parametrize(
    "fate",
    [
        None,
        {"status": "pending", "last_step": 0},
        DIVERGED,
        {"status": "running", "last_step": 500},
    ],
)
def test_a_sweep_without_final_scores_has_tables_and_a_figure_that_say_so(tmp_path, task, fate):
    def unscored(row, probe):
        return truth(row, probe) if task == "few_shot" else None

    results = made_up(search(""), unscored, lambda row: fate, sets=[f"task.name={task}"])
    texts = {path.stem: read(path) for path in export_latex(results, tmp_path)}
    [verdict] = analysis.verdicts(results)
    assert verdict.outcome.capitalize() + " (provisional" * verdict.provisional in texts["verdicts"]
    assert ("Final IWL" in texts.get("summary", "")) == (task == "few_shot" and fate is not None)
    assert ("diverged" in keys(figures.picked_draws(results))) == (fate == DIVERGED)
