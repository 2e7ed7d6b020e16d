"""The figure of picked draws shows the runs that the verdicts rest on."""

import numpy as np
import pytest

import analysis
from analysis import figures
from analysis.report.contents import Split, report_plots
from search_spaces.errors import InputError
from tests.analysis.figures.drawn import keys, lines, traces
from tests.analysis.stats.made_up import made_up
from tests.shared_files import ROOT

SEARCH = """
grid: {model.arch: [transformer, lstm]}
search: {draws: 3, confirm: 3, space: {optimizer.max_lr: {log_uniform: [0.0001, 0.1]}}}
"""
CLAIM = "{of: {model.arch: transformer%s}, above: {model.arch: lstm}}"


def search(*sides):
    return f"{SEARCH}claims: [{', '.join(CLAIM % each for each in sides)}]"


def truth(row, probe):
    """Draw 0 peaks highest in context, draw 1 ends highest there, and draw 2 is best in weights.

    Fresh seeds do worse than the search's.
    """
    icl = [[0.6, 0.95, 0.7, 0.7], [0.6, 0.7, 0.8, 0.85], [0.6] * 4][row["draw"]]
    values = np.array(icl if probe.startswith("icl") else [0.2 + 0.2 * row["draw"]] * 4)
    return values - (0.02 * (1 + row["seed"] % 3) if row["confirms"] else 0)


def drawn_runs(figure):
    return {run for each in lines(figure) for run in each.meta or ()}


def behind(*verdicts):
    pairs = (each for verdict in verdicts for each in verdict.comparisons)
    return {run.partition("@")[0] for each in pairs for run in (*each.runs, *each.reference_runs)}


def test_the_line_and_its_band_are_those_of_the_fresh_seeds():
    figure = figures.picked_draws(made_up(search(""), truth))
    band, mean = traces(figure, "Transformer")
    np.testing.assert_allclose(mean.y, [0.56, 0.91, 0.66, 0.66])
    np.testing.assert_allclose(band.y, np.r_[mean.y + 0.02, mean.y[::-1] - 0.02])
    assert figure.layout.legend.title.text == "mean ± sd of 3 fresh seeds"
    assert keys(figure) == ["Transformer", "LSTM", "chance"]


def test_each_score_shows_its_own_picks_and_tells_several_apart():
    results = made_up(search("", ", at: final", ", probe: iwl"), truth)
    peak, final, weights = analysis.verdicts(results)
    icl, iwl = figures.picked_draws(results), figures.picked_draws(results, "iwl")
    assert (drawn_runs(icl), drawn_runs(iwl)) == (behind(peak, final), behind(weights))
    assert len(behind(peak, final, weights)) == 18
    assert [each.line.dash for each in lines(icl, "LSTM")] == ["solid", "dash"]
    assert keys(icl)[-2:] == ["picked by their best score", "picked by their last score"]


def test_what_limits_a_line_is_said_without_titles_too():
    def fate(row):
        if row["confirms"] and row["model.arch"] == "lstm":
            return None
        diverges = row["confirms"] and row["seed"] % 3 == 0
        return {"status": "diverged", "last_step": 600} if diverges else {}

    results = made_up(search(""), truth, fate)
    figure = figures.for_paper(figures.picked_draws(results), "3.25x3in")
    assert drawn_runs(figure) == behind(*analysis.verdicts(results))
    [ours], [theirs] = lines(figure, "Transformer"), lines(figure, "LSTM")
    assert ours.y[-1] == pytest.approx((0.5 + 0.66 + 0.64) / 3)
    assert [list(each.x) for each in traces(figure, "diverged")] == [[600]]
    assert theirs.line.width < ours.line.width / 2
    assert {"diverged", "not confirmed"} <= set(keys(figure))
    assert "provisional" in figure.layout.legend.title.text


def test_only_a_confirmed_search_has_it_in_the_report():
    unconfirmed = made_up(search(""), truth, sets=["search.confirm=0"])
    assert not [name for name in report_plots(unconfirmed, Split()) if "picked" in name]
    assert "not confirmed" in keys(figures.picked_draws(unconfirmed))
    plots = report_plots(made_up(search(", probe: iwl_rare"), truth), Split())
    names = [name for name in plots if "picked" in name]
    assert names == ["picked_icl", "picked_iwl", "picked_on_iwl_rare"]
    with pytest.raises(InputError, match="no search that picks a draw"):
        figures.picked_draws(made_up("seeds: 2", lambda row, probe: 0.5))


def test_at_a_columns_width_the_legend_leaves_height_for_the_curves():
    results = analysis.load(ROOT / "published/arch_tasks-laptop")
    layout = figures.for_paper(figures.picked_draws(results), "3.25x2.6in").layout
    assert layout.height - layout.margin.t - layout.margin.b > 0.4 * layout.height
    inner = layout.width - layout.margin.l - layout.margin.r
    assert layout.margin.l + layout.legend.x * inner >= 0


def test_a_published_search_shows_the_runs_of_its_verdicts():
    results = analysis.load(ROOT / "published/arch_tasks-laptop")
    assert drawn_runs(figures.picked_draws(results)) == behind(*analysis.verdicts(results))
