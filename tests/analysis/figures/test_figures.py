import dataclasses

import numpy as np
import pyarrow as pa
import pytest

import analysis
from analysis import figures
from analysis.figures.drawing.axes import Scale
from analysis.report.contents import Split, report_plots
from analysis.store.layout import HEADS_SCHEMA
from search_spaces.errors import InputError
from tests.analysis.figures.drawn import keys, lines, panels, traces
from tests.analysis.simulated import write_store
from tests.analysis.simulated_losses import RIDGE, SHAPE, dmmse, write_loss_store
from tests.analysis.stats.made_up import BY_LOSS, DIVERGED, made_up

GRID = "grid: {model.arch: [transformer, lstm], model.depth: [1, 2, 3]}\n"
SEARCH = "search: {draws: 3, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}\n"
POOLS = [4, 32, 256, 4096]


@pytest.fixture(scope="module")
def losses(tmp_path_factory):
    return analysis.load(write_loss_store(tmp_path_factory.mktemp("losses")).location)


def test_plotly_accepts_every_figure_and_each_key_switches_something(tmp_path, losses):
    searched = write_store(tmp_path, "arch_compare", ["search.draws=8", "model.depth=2"])
    for results in (analysis.load(searched.location), losses):
        for name, plot in report_plots(results, Split()).items():
            figure = plot.figure()
            switched = {each.legendgroup for each in traces(figure)} - {None}
            assert set(keys(figure)) == switched, name


@pytest.mark.parametrize(
    ("choice", "colours", "titles"),
    [
        ({}, ["Transformer", "LSTM"], ["depth 1", "depth 2", "depth 3"]),
        ({"colour": "model.depth"}, ["1", "2", "3"], ["Transformer", "LSTM"]),
        ({"panel": "model.arch"}, ["1", "2", "3"], ["Transformer", "LSTM"]),
    ],
)
def test_the_reader_chooses_colour_and_panel(choice, colours, titles):
    def truth(row, probe):
        return row["model.depth"] / 10 + (row["model.arch"] == "lstm") / 2

    figure = figures.curves(made_up(GRID, truth), **choice)
    assert (keys(figure), panels(figure)) == ([*colours, "chance"], titles)
    [line] = lines(figure, colours[1], panel=2)
    assert list(line.y) == [0.7] * 4


def test_architectures_along_the_axis_keep_their_own_names():
    def truth(row, probe):
        return 0.6 if row["model.arch"] == "lstm" else 0.9

    figure = figures.by_condition(made_up("grid: {model.arch: [transformer, lstm]}", truth))
    assert [(each.x, each.y) for each in traces(figure, "LSTM", 1)] == [((1,), (0.6,))]


def test_a_value_added_to_a_grid_takes_its_place_in_axes_and_colours():
    results = made_up("grid: {data.classes: [128, 2048, 768]}", lambda row, _: 0.5)
    assert keys(figures.curves(results))[:3] == ["128", "768", "2048"]
    assert figures.by_condition(results).layout.xaxis.ticktext == ("128", "768", "2048")


@pytest.mark.parametrize(
    ("values", "log", "ranked"),
    [
        ([16, 64, 256, 768], True, False),
        ([0, 0.5, 1, 2], False, False),
        ([1, 5, 9, 13], False, False),
        ([0, 1, 100, 10_000], False, True),
        (["single", "0.1", "all"], False, True),
    ],
)
def test_a_setting_gets_the_scale_that_parts_its_values(values, log, ranked):
    scale = Scale.of("key", values)
    assert (scale.log, scale.ranked) == (log, ranked)
    assert (scale.edges[:-1] < scale.places).all()
    assert (scale.places < scale.edges[1:]).all()


@pytest.mark.parametrize(
    ("probe", "advice"),
    [("flip", "icl-sweep evaluate OUT --probe flip"), ("icl_novel", "data.novel_labels is set")],
)
def test_a_probe_that_was_never_scored_says_how_to_score_it(probe, advice):
    results = made_up(GRID, lambda *_: 0.5)
    assert advice in panels(figures.curves(results, probe))[0]
    assert advice in panels(figures.phase_map(results, "model.depth", "step", probe))[0]


def test_the_thick_line_of_a_loss_is_its_lowest_draw_and_a_blow_up_leaves_the_panel():
    curves = [[1.9, 1.5, 1.4, 1.4], [1.9, 1.2, 0.9, 0.8], [1.9, 1e3, 1e9, 1e20]]
    figure = figures.curves(made_up(SEARCH, lambda row, _: curves[row["draw"]], task=BY_LOSS))
    thickest = max(lines(figure, "Transformer"), key=lambda each: each.line.width)
    assert list(thickest.y) == curves[1]
    low, high = figure.layout.yaxis.range
    assert 0.4 < low < 0.8
    assert 2 < high < 10


def test_a_diverged_seed_counts_as_chance_in_the_mean():
    results = made_up("seeds: 2", lambda *_: 0.9, lambda row: DIVERGED if row["seed"] else {})
    figure = figures.curves(results)
    assert list(lines(figure, "Transformer")[0].y) == pytest.approx([0.7] * 4)
    assert [(each.x, each.y) for each in traces(figure, "diverged")] == [((3,), (0.5,))]
    assert [each.y for each in traces(figures.by_condition(results), "diverged", 1)] == [(0.5,)]


def test_each_condition_is_drawn_with_its_own_predictors(losses):
    figure, ends = figures.curves(losses, "iwl"), figures.by_condition(losses)
    levels = [dmmse(pool, "iwl") for pool in POOLS]
    drawn = [lines(figure, "dMMSE", panel)[0].y[0] for panel in (1, 2, 3, 4)]
    assert drawn == pytest.approx(levels, rel=1e-4)
    [line] = lines(ends, "dMMSE", panel=2)
    assert (list(line.x), list(line.y)) == (pytest.approx(POOLS), pytest.approx(levels))
    assert ends.layout.xaxis.type == "log"


def test_distances_show_which_predictor_the_model_follows(losses):
    over_time, final = figures.distances(losses), figures.final_distances(losses)
    ends = {
        name: [lines(over_time, name, panel)[0].y[-1] for panel in (1, 2, 3, 4)]
        for name in ("ridge", "dMMSE")
    }
    assert ends["dMMSE"][:2] == ends["ridge"][2:] == pytest.approx([0.026] * 2)
    for name, values in ends.items():
        assert list(lines(final, name)[0].y) == pytest.approx(values)


def test_the_last_steps_loss_is_drawn_at_each_position(losses):
    figure = figures.by_position(losses)
    [model], [ridge] = lines(figure, "Transformer", 4), lines(figure, "ridge", 4)
    assert list(model.x) == list(range(8))
    np.testing.assert_allclose(model.y, (RIDGE + 0.025) * SHAPE, rtol=1e-6)
    np.testing.assert_allclose(ridge.y, RIDGE * SHAPE, rtol=1e-6)
    assert figure.layout.xaxis4.title.text == "pairs seen"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (figures.distances, "no distance"),
        (figures.by_position, "stored by position"),
        (figures.attention_heads, "--probe heads"),
        (figures.search_map, "searches no setting"),
    ],
)
def test_a_figure_of_what_the_sweep_lacks_says_so(draw, message):
    with pytest.raises(InputError, match=message):
        draw(made_up(GRID, lambda *_: 0.5))


def test_an_overlay_shows_each_sweeps_best_draw_in_shared_panels():
    plain = made_up("grid: {model.depth: [2, 1]}", lambda row, _: row["model.depth"] / 10)
    searched = made_up(GRID + SEARCH, lambda row, _: [0.6, 0.8, 0.7][row["draw"]])
    figure = figures.overlay(plain, searched)
    assert panels(figure) == ["depth 1", "depth 2", "depth 3"]
    shown = {each.legendgroup: each.y[0] for each in lines(figure, panel=2)}
    assert shown == {
        "mine (1)": 0.2,
        "mine (2), Transformer": 0.8,
        "mine (2), LSTM": 0.8,
        "chance": 0.5,
    }


def test_heads_are_told_apart_and_a_deep_model_shows_its_strongest_layers():
    results = made_up("model: {depth: 8, heads: 4}", lambda *_: 0.9)
    rows = [
        {"run_id": results.runs["run_id"][0].as_py(), "step": step, "layer": layer, "head": head}
        | {"previous_token": 1 / (1 + layer + head), "induction": 1 / (1 + abs(layer - 5.4) + head)}
        for step in (500, 1000)
        for layer in range(8)
        for head in range(4)
    ]
    results = dataclasses.replace(results, heads=pa.Table.from_pylist(rows, HEADS_SCHEMA))
    figure = figures.attention_heads(results)
    assert [title.split()[3] for title in panels(figure)[::2]] == ["0:", "1:", "5:", "6:"]
    assert len({each.line.color for each in lines(figure, panel=1)}) == 4
    assert lines(figure, "head 2", panel=3)[0].y == (0.25, 0.25)
    assert len(panels(figures.attention_heads(results, layers=range(8)))) == 16


@pytest.mark.parametrize("size", ["5.5x2in", "13.97 x 5.08 cm", "396pt×2in", "528X192px"])
def test_a_figure_for_a_paper_has_its_size_and_names_its_probe_on_the_axis(size):
    figure = figures.curves(made_up(GRID, lambda *_: 0.5)).update_traces(opacity=0.5)
    small = figures.for_paper(figure, size)
    assert (small.layout.width, small.layout.height, small.layout.title.text) == (528, 192, None)
    assert {each.opacity for each in small.data} == {0.5}
    assert "ICL on held-out" in small.to_json()
    assert "laptop" not in small.to_json()
