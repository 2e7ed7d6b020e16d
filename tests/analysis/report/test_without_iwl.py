"""A task with shortcuts and no in-weights score, as associative recall is."""

import dataclasses
import math
import re

import pyarrow as pa
import pytest

import analysis
from analysis.figures import icl_iwl_plane
from analysis.report.contents import Split, report_plots
from analysis.report.pages import comparison_figures, render_report
from analysis.stats.scored_runs import all_runs
from analysis.store.layout import SAMPLES_SCHEMA
from search_spaces.errors import InputError
from search_spaces.settings.task_description import NO_IWL, TRAIN, Score
from tests.analysis.stats.made_up import comparisons, made_up, sweep_of

SWEEP = """
task.name: recall
seeds: 3
grid: {model.depth: [1, 2, 3]}
claims:
  - {says: shallow, of: {model.depth: 1}, above: chance}
  - {says: deep, of: {model.depth: 3}, above: chance}
"""
PREDICTORS = {"context_guess": (0.25, 0), "elimination": (0.52, 0), "key_lookup": (1, 0)}


def results_of(text=SWEEP, predictors=PREDICTORS):
    def truth(row, probe):
        return {1: 0.5, 2: 0.7, 3: 0.99}[row["model.depth"]] + row["seed"] / 1000

    return made_up(text, truth, error=lambda *_: (0.002, 1024), predictors=predictors)


def test_only_a_score_beyond_every_shortcut_counts():
    results = results_of()
    shallow, deep = comparisons(results)
    assert (shallow.outcome, deep.outcome, deep.reference) == ("contradicted", "supported", 0.52)
    assert "elimination, which is only a shortcut, scores 0.52" in deep.notes[0]
    assert analysis.condition_summary(results)["emerged"].to_pylist() == [0, 0, 3]


def test_where_no_shortcut_is_scored_chance_is_not_known():
    assert math.isnan(all_runs(results_of())[0].levels(Score(TRAIN, "recall_accuracy")).constant)
    assert {each.outcome for each in comparisons(results_of(predictors={}))} == {"undecided"}


def test_summaries_hold_no_iwl_and_nothing_can_ask_for_it():
    results = results_of()
    cells = analysis.condition_summary(results)
    for column in [
        analysis.run_summary(results)["final_iwl"],
        *cells.select([name for name in cells.column_names if "iwl" in name]).columns,
    ]:
        assert column.null_count == len(column)
    with pytest.raises(InputError, match="no in-weights"):
        icl_iwl_plane(results)
    with pytest.raises(InputError, match="no in-weights"):
        sweep_of(SWEEP.replace("{model.depth: 1}", "{probe: iwl}"))


SEARCH = "search: {draws: 2, space: {optimizer.max_lr: {log_uniform: [1e-3, 1e-2]}}}"


@pytest.mark.parametrize("more", [SEARCH, pytest.param("", marks=pytest.mark.slow)])
def test_the_report_says_so_and_shows_the_tokens(more):
    tokens = [{"token": 3}, {"token": 9}, {"token": 3, "label": 9}]
    rows = [{"probe": TRAIN, "sequence": 0, "position": n} | row for n, row in enumerate(tokens)]
    samples = pa.Table.from_pylist(rows, SAMPLES_SCHEMA)
    results = dataclasses.replace(results_of(SWEEP + more), samples=samples)
    page = re.sub(r"<script>/\*.*?</script>", "", render_report(results).decode(), flags=re.S)
    assert NO_IWL in page
    assert not re.search("IWL|in-weights|>class", page.replace(NO_IWL, ""))
    assert '<div class="item match">3<b>→ 9</b></div>' in page


@pytest.mark.slow
def test_no_figure_is_named_for_it():
    results = results_of()
    names = [*report_plots(results, Split()), *comparison_figures([results, results])]
    assert {"icl", "phase_map", "comparison_icl"} <= set(names)
    assert not any("iwl" in name for name in names)
