import csv

import numpy as np
import pytest

import analysis
from analysis import figures
from analysis.report.answer import findings
from analysis.report.contents import Split, map_keys, report_plots
from analysis.report.pages import render_report
from analysis.report.tables import export_tables
from search_spaces.errors import InputError
from tests.analysis.figures.drawn import keys, panels, traces
from tests.analysis.report.commands import text_of
from tests.analysis.simulated_losses import write_loss_store
from tests.analysis.stats.made_up import BY_LOSS, DIVERGED, made_up

X, Y = "data.classes", "data.p_bursty"
GRID = f"grid: {{{X}: [64, 1024, 256], {Y}: [0, 1]}}\n"
DRAWN = f"search: {{draws: 8, space: {{{X}: {{log_uniform: [64, 1024]}}}}}}\ngrid: {{{Y}: [0, 1]}}"
RATES = "search: {draws: 2, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}\n"


def truth(row, probe):
    """ICL needs bursts and 256 classes; IWL needs 256 classes at most."""
    if probe.startswith("icl"):
        return 0.9 if row[Y] and row[X] >= 256 else 0.5
    return 0.8 if row[X] <= 256 else 0.1


def heat(figure, panel=1):
    [found] = [each for each in traces(figure, panel=panel) if each.type == "heatmap"]
    return np.array(found.z, float)


def phases(figure):
    maps = [each for each in traces(figure) if each.type == "heatmap"]
    found = np.full(np.shape(maps[0].z), "", object)
    for each in maps:
        found[np.array(each.z, float) == 1] = each.legendgroup
    return found.tolist()


def marked(figure, group):
    places = (zip(each.x, each.y, strict=True) for each in traces(figure, group))
    return sorted((round(x), y) for each in places for x, y in each)


def test_a_score_over_two_settings_with_a_panel_for_each_other_condition():
    grid = GRID.replace("{", "{model.depth: [1, 2], ")
    results = made_up(grid, lambda row, probe: truth(row, probe) - row["model.depth"] / 100)
    figure = figures.phase_map(results, X, Y)
    assert panels(figure) == ["depth 1", "depth 2"]
    np.testing.assert_allclose(heat(figure, 2), [[0.48] * 3, [0.48, 0.88, 0.88]])
    assert (figure.layout.xaxis.type, figure.layout.yaxis.type) == ("log", "linear")
    assert figure.data[0].x == pytest.approx([32, 128, 512, 2048])
    np.testing.assert_allclose(heat(figures.phase_map(results, X, Y, "iwl"))[0], [0.79, 0.79, 0.09])


def test_each_cell_shows_the_way_that_most_seeds_went():
    def by_seed(row, probe):
        lucky = probe.startswith("icl") and (row[X], row[Y]) == (64, 1) and row["seed"] < 2
        return 0.9 if lucky else truth(row, probe)

    for seeds, corner in [(3, "both"), (4, "seeds differ"), (5, "IWL")]:
        figure = figures.phase_map(made_up(f"{GRID}seeds: {seeds}", by_seed), X, Y, view="phases")
        assert phases(figure) == [["IWL", "IWL", "neither"], [corner, "both", "ICL"]]


def test_a_low_loss_counts_as_learned_and_is_dark():
    def loss(row, probe):
        return 0.4 if probe != "pool" and row[Y] else 1.9

    results = made_up(GRID, loss, task=BY_LOSS)
    assert phases(figures.phase_map(results, X, Y, view="phases")) == [["neither"] * 3, ["ICL"] * 3]
    assert figures.phase_map(results, X, Y).layout.coloraxis.reversescale


def test_each_cell_shows_the_predictor_that_the_model_follows(tmp_path):
    results = analysis.load(write_loss_store(tmp_path).location)
    figure = figures.phase_map(results, "task.options.pool", "step", view="predictors")
    assert phases(figure)[-1][:3] == ["dMMSE", "dMMSE", "ridge"]
    assert phases(figure)[0][:2] == ["neither"] * 2  # still near chance


def test_diverged_and_missing_cells_are_marked_and_have_no_colour():
    def fate(row):
        if (row[X], row[Y]) == (1024, 1):
            return DIVERGED if row["seed"] else {}
        waiting = {"status": "pending", "last_step": 0}
        return {(64, 0): DIVERGED, (256, 0): waiting, (64, 1): None}.get((row[X], row[Y]), {})

    figure = figures.phase_map(made_up(f"{GRID}seeds: 2", truth, fate), X, Y)
    np.testing.assert_allclose(heat(figure), [[np.nan, np.nan, 0.5], [np.nan, 0.9, 0.7]])
    assert marked(figure, "diverged") == [(64, 0)]
    assert marked(figure, "no score") == [(64, 1), (256, 0)]
    assert "some seeds diverged" in keys(figure)


def test_a_map_over_steps_and_at_one_step_or_the_peak():
    def fading(row, probe):
        return [0.5, 0.9, 0.7, 0.6] if row[X] > 64 else 0.5

    results = made_up(f"grid: {{{X}: [64, 256], {Y}: [1, 0]}}", fading)
    assert heat(figures.phase_map(results, X, "step")).T.tolist() == [
        [0.5] * 4,
        fading({X: 99}, ""),
    ]
    for at, value in [("final", 0.6), ("peak", 0.9), (750, 0.7)]:
        assert heat(figures.phase_map(results, X, Y, at=at))[0].tolist() == [0.5, value]


def test_along_a_searched_setting_each_draw_colours_its_own_stretch_of_its_row():
    results = made_up(DRAWN, truth)
    figure = figures.phase_map(results, X, Y)
    low, high = heat(figure)
    drawn = np.array(results.runs[X].to_pylist())
    change = np.array(figure.data[0].x)[1:-1][np.diff(high) != 0]
    expected = np.sqrt(drawn[drawn < 256].max() * drawn[drawn >= 256].min())
    assert set(low) == {0.5}
    assert change == pytest.approx([expected], rel=0.02)


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        (GRID, (X, Y)),
        (DRAWN, (X, Y)),
        (f"grid: {{{X}: [64, 128, 256], model.arch: [lstm, rnn]}}", (X, "step")),
        ("grid: {model.arch: [lstm, rnn], data.relabel: [true, false]}", None),
        (GRID + RATES, (X, Y)),
    ],
)
def test_the_report_has_a_map_whenever_two_numbers_vary(sweep, expected):
    assert map_keys(made_up(sweep, truth)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "classes"}, "Did you mean data.classes"),
        ({"x": "step"}, "x: step is not a setting"),
        ({"y": X}, "is x too"),
        ({"at": 300}, r"a step that was scored \(250, 500, 750, 1000\)"),
        ({"y": "step", "at": "peak"}, "every step is shown"),
        ({"view": "predictors"}, "measures no distance"),
        ({"view": "phase"}, "Did you mean phases"),
        ({"view": "phases", "probe": "iwl"}, "Leave out the score"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        figures.phase_map(made_up(GRID, truth), **{"x": X, "y": Y} | options)


def thresholds_of(figure, letter="x"):
    """Each point of the first panel: its place on the other axis, and its interval."""
    trace = traces(figure, "threshold, 95% interval", panel=1)[-1]
    middle, bars = np.array(trace[letter]), trace[f"error_{letter}"]
    ends = [middle - bars.arrayminus, middle, middle + bars.array]
    return np.transpose([trace["y" if letter == "x" else "x"], *ends])


def test_the_map_the_report_the_terminal_and_the_csv_show_the_same_threshold(tmp_path):
    results = made_up(f"grid: {{{X}: [32, 64, 128, 256, 512, 1024], {Y}: [0, 1]}}\nseeds: 4", truth)
    never, found = analysis.thresholds(results, X).to_pylist()
    interval = [found[name] for name in ("low", "estimate", "high")]
    assert never["estimate"] is None
    assert 128 < found["estimate"] < 256
    for view in ("score", "phases"):
        figure = figures.phase_map(results, X, Y, view=view)
        np.testing.assert_allclose(thresholds_of(figure), [[1, *interval]])
    turned = figures.phase_map(results, Y, X)
    np.testing.assert_allclose(thresholds_of(turned, "y"), [[1, *interval]])
    assert "threshold, 95% interval" not in keys(figures.phase_map(results, X, Y, "iwl"))

    text = text_of(render_report(results))
    first, second = (line for line in findings(results) if "For p_bursty" in line)
    low, middle, high = (f"{each:.0f}" for each in interval)
    assert f"p_bursty 1 classes above {middle} {low} to {high} 1,000 12 of 24" in text
    assert "p_bursty 0 no threshold of classes No crossing" in text
    assert f"ICL emerges with classes above {middle}" in first
    assert "no threshold" in second
    export_tables(results, tmp_path)
    with (tmp_path / "thresholds.csv").open() as file:
        rows = [
            (row[Y], row[X], row["model.arch"], row["estimate"]) for row in csv.DictReader(file)
        ]
    assert rows == [("0.0", "", "transformer", ""), ("1.0", "", "transformer", str(interval[1]))]


def test_a_boundary_search_is_mapped_over_steps_and_has_no_best_draw():
    space = f"{{{X}: {{log_uniform: [32, 2048]}}}}"
    search = f"{{sampler: boundary, draws: 12, startup_draws: 12, space: {space}}}"
    results = made_up(f"search: {search}", truth)
    plots = report_plots(results, Split())
    [[step, _, estimate, _]] = thresholds_of(plots["phase_map"].figure())
    assert step > 1125  # above the last row, which holds draws
    assert estimate == pytest.approx(analysis.thresholds(results, X)["estimate"][0].as_py())
    assert "best draw" not in text_of(render_report(results)) + plots["icl"].legend


def test_a_boundary_search_whose_setting_is_fixed_is_shown_as_seeds():
    search = f"{{sampler: boundary, space: {{{X}: {{log_uniform: [32, 2048]}}}}}}"
    text = f"grid: {{data.p_bursty: [0.5, 1]}}\nsearch: {search}"
    results = made_up(text, truth, sets=[f"{X}=100"])
    assert "by_condition" in report_plots(results, Split())
    assert "sides of the boundary" not in text_of(render_report(results))
