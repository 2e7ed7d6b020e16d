"""The docs say of the published stores what those hold."""

import re

import pytest

from analysis.store.layout import CHECKPOINTS, MANIFEST, PUBLISHED, SAMPLES
from analysis.store.scorecard import CARD, each_test
from analysis.store.status import has_ended
from orchestrator.scorecard_running import published_baselines
from published import BASELINES, FOLDER, tables
from published.pages import IMAGES, PAGES, linked_figures, with_fresh_tables
from published.tables import results_of
from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.settings.growth import forbidden_changes
from tests.analysis.stats.made_up import DIVERGED, made_up

NAMES = sorted(file.parent.name for each in (MANIFEST, CARD) for file in FOLDER.glob(f"*/{each}"))
# With the tests of scorecards.
STORES = sorted(str(file.parent.relative_to(FOLDER)) for file in FOLDER.rglob(MANIFEST))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_table_is_stale(page):
    text = page.read_text()
    assert text == with_fresh_tables(text), "Run `make results`."


def test_an_edited_table_would_be_stale():
    text = PAGES[0].read_text()
    edited = re.sub(r"(<!-- \w+ .* -->\n)\|", r"\1| edited |", text, count=1)
    assert edited != text == with_fresh_tables(edited)


def test_each_store_is_shown_and_each_figure_is_linked():
    assert set(linked_figures()) == set(IMAGES.iterdir())
    assert {name for name, _ in linked_figures().values()} == set(NAMES)


@pytest.mark.parametrize("name", STORES)
def test_a_store_is_finished_read_only_and_names_no_local_path(name):
    results, files = results_of(name), {each.name for each in (FOLDER / name).iterdir()}
    assert all(map(has_ended, results.runs.to_pylist()))
    assert PUBLISHED in files
    assert not files & {CHECKPOINTS, SAMPLES}
    assert '"/' not in (FOLDER / name / MANIFEST).read_text()


@pytest.mark.parametrize("scale", [each.parent.name for each in BASELINES.glob(f"*/{CARD}")])
def test_the_scorecards_baselines_are_the_runs_that_its_sweep_files_ask_for(scale):
    """Or every scorecard would train them again."""
    for test in each_test(published_baselines(scale)):
        manifest, asked = test.store.require_manifest(), load_sweep(test.sweep, scale)
        assert forbidden_changes(manifest.sweep, asked) == []
        for part in ("schedule", "search", "grid", "claims"):
            assert getattr(manifest.sweep, part) == getattr(asked, part)
        assert manifest.draws == draw(asked)


def test_the_stores_fit_in_25_megabytes():
    assert 0 < sum(file.stat().st_size for file in FOLDER.rglob("*.*")) <= 25e6


def test_a_table_keeps_every_claim_and_the_caveats_of_all_its_comparisons(monkeypatch):
    def truth(row, probe):
        return [0.1, 0.3, 0.5, 0.7] if row["model.arch"] == "gru" else 0.3

    def fate(row):
        return DIVERGED if row["model.arch"] == "rnn" else {}

    claim = "{of: {model.arch: %s, probe: iwl}, above: chance}"
    claims = [claim % "[lstm, gru]", claim % "rnn"]
    text = f"seeds: 3\ngrid: {{model.arch: [lstm, gru, rnn]}}\nclaims: [{', '.join(claims)}]"
    monkeypatch.setattr(tables, "results_of", lambda _: made_up(text, truth, fate))
    learned, diverged = tables.verdicts("any").splitlines()[2:4]
    assert re.search("Weakest: LSTM .* GRU: the score was still rising", learned)
    assert re.search("undecided .* every run diverged", diverged)
