"""An architecture that ignores a setting is trained once, and drawn at every value of it."""

import pytest

import analysis
from analysis.stats.phases import map_cells
from search_spaces.settings.model_use import HEADS, ModelUse
from search_spaces.settings.run import ARCH
from tests.analysis.stats import made_up

GRID = "grid: {model.arch: [lstm, transformer], model.heads: [1, 2, 4]}"
CONDITIONS = """
grid: {model.arch: [lstm, transformer]}
conditions: {one: {model.heads: 1}, two: {model.heads: 2}, four: {model.heads: 4}}
"""


@pytest.mark.parametrize(("text", "key"), [(GRID, HEADS), (CONDITIONS, "condition")])
def test_one_run_is_drawn_at_every_value_that_it_stands_for(text, key, monkeypatch):
    uses = {"lstm": ModelUse(unread={HEADS: [1]})}
    sweep = made_up.sweep_of(text).model_copy(update={"models": uses})
    monkeypatch.setattr(made_up, "sweep_of", lambda *_: sweep)
    results = made_up.made_up(text, lambda row, _: 0.5 if row[ARCH] == "lstm" else row[HEADS] / 8)
    assert results.runs.num_rows == 4

    lines = analysis.figures.by_condition(results).data
    drawn = {line.legendgroup: list(line.y) for line in lines if line.text}
    assert (drawn["LSTM"], drawn["Transformer"]) == ([0.5] * 3, [0.125, 0.25, 0.5])
    [cells] = map_cells(results, key, ARCH, sweep.task.icl, "final").values()
    assert len({cell.x for cell in cells if cell.y == "lstm"}) == 3
