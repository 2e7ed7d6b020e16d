import re

import pytest

from analysis import figures
from analysis.figures import ablations, heads
from analysis.report.contents import Split, report_plots
from tests.analysis.figures.drawn import keys, panels, traces
from tests.analysis.figures.with_heads import with_heads

CIRCUIT = {(7, 1): 0.4, (2, 3): 0.25, (7, 0): 0.15, (9, 2): 0.02}


def test_no_head_of_an_untrained_model_matters_or_stands_out():
    # Alone, the second would be past its own 95% interval. Among 48 heads, that is luck.
    results = with_heads(0.5, {(0, 0): 0.01, (5, 1): 0.05})
    plots = report_plots(results, Split())
    assert "No head matters" in (reading := plots["head_effects"].reading)
    assert "does not beat chance" in reading
    assert "stand in for" not in reading
    assert "without_heads" not in plots
    assert panels(figures.without_heads(results)) == [
        "ICL at step 1,000: seed 0",
        "IWL at step 1,000: seed 0",
    ]
    assert "no head of its 12 layers stands out" in plots["attention_heads"].captions[1]


def test_heads_may_stand_in_for_one_another_only_in_a_model_that_has_learned():
    reading = ablations.head_effects(with_heads(0.95)).reading
    assert "No head matters" in reading
    assert "might stand in for one another" in reading


def test_heads_are_ranked_with_errors_and_only_their_layers_are_followed_through_training():
    results = with_heads(0.95, CIRCUIT)
    plot = ablations.head_effects(results)
    reading = plot.reading.replace("−", "-")
    ranked = re.findall(r"layer (\d+) head (\d+): (\S+) \((\S+) to (\S+)\)", reading)
    assert [(int(each[0]), int(each[1])) for each in ranked] == [(7, 1), (2, 3), (7, 0)]
    for layer, head, effect, low, high in ranked:
        assert float(effect) == pytest.approx(-CIRCUIT[int(layer), int(head)])
        assert float(low) < float(effect) < float(high) < 0
    assert "No head matters to IWL" in plot.reading
    [clear] = traces(plot.figure(), "the head matters")
    assert [round(x) for x in clear.x] == [2, 7, 7]
    assert min(clear.error_y.array) > 0.05
    titles = panels(figures.without_heads(results))
    assert [title.split()[3] for title in titles[::3]] == ["2:", "7:"]
    assert len(panels(figures.without_heads(results, layers=[0, 1, 9]))) == 9


def test_a_change_within_a_wide_error_does_not_matter():
    assert "the head matters" not in keys(
        figures.head_effects(with_heads(0.8, {(7, 0): 0.15}, error=0.06))
    )


def test_many_cells_get_several_figures_and_none_is_left_out():
    results = with_heads(0.95, CIRCUIT, "grid: {data.classes: [64, 128, 256, 512, 1024]}")
    plots = report_plots(results, Split())
    for name, columns in (("without_heads", 3), ("attention_heads", 2)):
        sizes = [len(plot.panels) // columns for key, plot in plots.items() if key.startswith(name)]
        assert sizes == [heads.MOST_LAYERS, heads.MOST_LAYERS, 2]
