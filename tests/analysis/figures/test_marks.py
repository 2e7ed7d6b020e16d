"""Where figures over training steps mark interventions."""

import dataclasses

import pyarrow as pa
import pytest

from analysis import figures
from analysis.figures.drawing.theme import MUTED
from analysis.store import layout
from search_spaces.settings.interventions import as_text, read_interventions
from tests.analysis.figures.drawn import keys, lines, traces
from tests.analysis.stats.made_up import made_up

FREEZE = {"freeze": "layer0.*", "from": 300, "until": 600}
ARMS = "conditions: {a: {}, b: {batch_size: 2}, c: {batch_size: 3}}"


def with_interventions(text, entries, **row):
    """`entries` are by batch size. Every run has `row`."""

    def fate(run):
        return {"interventions": as_text(read_interventions(entries.get(run["batch_size"])))} | row

    return made_up(text, lambda run, probe: 0.7, fate)


def ticks(figure, group="intervention", panel=None):
    found = (each for each in traces(figure, group, panel) if each.mode == "markers")
    return [(list(each.x), each.marker.line.color) for each in found]


def rules(figure, panel=None):
    return {each.x[0]: each.line.color for each in lines(figure, "intervention", panel)}


def test_each_condition_has_its_own_steps_in_its_own_colour_above_the_curves():
    entries = {2: FREEZE, 3: {"set": {"data.p_bursty": 0}, "from": 600, "ramp": 100}}
    figure = figures.curves(with_interventions(ARMS, entries))
    b, c = (lines(figure, name)[0].line.color for name in "bc")
    assert ticks(figure) == [([300, 600], b), ([600, 700], c)]
    assert rules(figure) == {300: b, 600: MUTED, 700: c}
    first, second = (each for each in traces(figure, "intervention") if each.mode == "markers")
    assert 1 < second.y[0] < first.y[0] < figure.layout.yaxis.range[1]
    assert "freeze layer0.* from 300 until 600" in first.hovertemplate


def test_steps_that_all_share_are_marked_once_and_a_figure_without_any_is_as_it_was():
    shared = figures.curves(with_interventions(ARMS, dict.fromkeys([32, 2, 3], FREEZE)))
    assert ticks(shared) == [([300, 600], MUTED)]
    plain = figures.curves(with_interventions(ARMS, {2: {"freeze": "*"}}))
    assert (keys(plain), plain.layout.yaxis.range) == (["a", "b", "c", "chance"], (-0.04, 1.04))


def test_frequent_resets_are_ticks_or_a_bar_and_draw_no_rule_through_the_curves():
    entries = {2: {"reset": "*", "every": 100}, 3: {"reset": "*", "every": 2, "until": 500}}
    figure = figures.curves(with_interventions(ARMS, entries))
    assert [steps for steps, _ in ticks(figure, "reset every 100 steps")] == [
        [*range(100, 1000, 100)]
    ]
    assert [each.x for each in lines(figure, "reset every 2 steps")] == [(2, 498)]
    assert rules(figure) == {}


def test_a_stage_marks_nothing_before_its_first_step():
    results = with_interventions("seeds: 1", {32: FREEZE}, start_step=400)
    assert list(rules(figures.curves(results))) == [600]


def test_heads_are_marked_in_the_panels_of_their_own_run():
    results = with_interventions(ARMS, {2: FREEZE})
    scores = {"step": 250, "layer": 0, "head": 0, "previous_token": 0.2, "induction": 0.1}
    rows = [scores | {"run_id": each} for each in results.runs["run_id"].to_pylist()]
    results = dataclasses.replace(results, heads=pa.Table.from_pylist(rows, layout.HEADS_SCHEMA))
    figure = figures.attention_heads(results)
    assert [panel for panel in range(1, 7) if rules(figure, panel)] == [3, 4]


def test_an_overlay_and_a_map_over_steps_are_marked_too():
    results = with_interventions("grid: {batch_size: [1, 2, 3]}", {2: FREEZE})
    assert list(rules(figures.overlay(results), 2)) == [300, 600]
    rule = lines(figures.phase_map(results, "batch_size", "step"), "intervention")[-1]
    assert (rule.x[:2], rule.y[::3]) == (pytest.approx((1.5, 2.5)), pytest.approx((300, 600)))
