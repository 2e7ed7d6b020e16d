"""A figure says what it shows, and nothing that its data do not bear out."""

from pathlib import Path

import pytest

import analysis
from analysis.figures import search
from analysis.report.contents import Split, report_plots
from analysis.report.pages import comparison_figures
from analysis.stats.scored_runs import all_runs
from tests.analysis.figures.drawn import keys
from tests.analysis.figures.with_heads import with_heads
from tests.analysis.stats.made_up import BY_LOSS, made_up

PUBLISHED = Path(__file__).parents[3] / "published"
SEARCH = "search: {draws: 1, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}\n"
TEN = f"{SEARCH}eval_every: 100"


def test_every_figure_names_its_scale_and_says_how_to_read_it():
    names = ("phase_diagram", "task_diversity", "arch_compare")
    sweeps = [analysis.load(PUBLISHED / f"{name}-laptop") for name in names]
    groups = [report_plots(each, Split()) for each in [*sweeps, with_heads(0.9, {(1, 1): 0.3})]]
    for plots in [*groups, comparison_figures(sweeps[::2])]:
        for name, plot in plots.items():
            assert "laptop scale" in plot.captions[0], name
            assert len(plot.reading.split()) > 10, name
            assert plot.x["title"], name
            assert plot.y["title"], name


@pytest.mark.parametrize(
    ("icl", "iwl", "outcome"),
    [
        ([0.5] * 7 + [0.55, 0.62, 0.7], 0.03, "ICL still improving"),
        ([0.5] * 7 + [0.55, 0.62, 0.7], 0.9, "ICL still improving"),
        # Its last quarter gains less than the error of one evaluation.
        ([0.5 + 0.015 * step for step in range(10)], 0.03, "ICL still improving"),
        (0.5, [0.03] * 7 + [0.1, 0.2, 0.3], "IWL still improving"),
        ([0.5, 0.53, 0.48, 0.52, 0.47, 0.51, 0.49, 0.53, 0.5, 0.54], 0.03, "stalled"),
        ([0.5, 0.55, 0.6] + [0.65] * 7, 0.03, "stalled"),
        (0.5, 0.9, "IWL only"),
        ([None] * 9 + [0.6], [None] * 9 + [0.03], "cannot tell"),
    ],
)
def test_a_run_has_stalled_only_if_it_has_stopped_improving(icl, iwl, outcome):
    def truth(row, probe):
        return icl if probe.startswith("icl") else iwl

    plot = search.search_map(made_up(TEN, truth, error=lambda row, probe: (0.035, 50)))
    assert keys(plot.figure()) == [outcome]
    assert f"“{outcome}”: " in plot.reading
    assert plot.reading.count("“") == 1


def test_a_loss_improves_by_falling():
    for curve, outcome in [
        ([2, 1.9, 1.6, 1.3], "ICL still improving"),
        ([1.3, 1.6, 1.9, 2], "stalled"),
    ]:
        results = made_up(SEARCH, lambda *_, curve=curve: curve, task=BY_LOSS)
        assert search.run_outcome(BY_LOSS, all_runs(results)[0]) == outcome


def test_a_caption_says_which_predictor_a_verdict_counts_as_chance():
    caption = report_plots(analysis.load(PUBLISHED / "recall-laptop"), Split())["icl"].reading
    assert "For ICL, the score of guessing by elimination counts as chance too." in caption
