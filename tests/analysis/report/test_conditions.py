"""A condition's name in verdicts, figures, tables and exports."""

import csv

import analysis
from analysis import figures
from analysis.report.contents import Split, report_plots
from analysis.report.tables import export_tables
from analysis.report.tensorboard import export_tensorboard
from tests.analysis.stats.made_up import made_up

SWEEP = """
seeds: 3
conditions:
  baseline:
  chance: {model.arch: lstm}
  "<b>deep</b>": {model.depth: 4, data.p_bursty: 0}
grid: {model.width: [16, 32]}
claims:
  - {of: {condition: "<b>deep</b>"}, above: {condition: baseline}}
  - {of: {condition: chance, model.width: 16}, above: {condition: baseline}, margin: 0.1}
"""


def truth(row, probe):
    return (0.9 if row["model.depth"] == 4 else 0.6) + 0.005 * row["seed"]


def test_a_claim_sets_conditions_against_each_other_at_each_value_of_the_grid():
    deep, other = analysis.verdicts(made_up(SWEEP, truth))
    assert (deep.outcome, other.outcome) == ("supported", "contradicted")
    assert [(each.label, round(each.effect, 3)) for each in deep.comparisons] == [
        (f"<b>deep</b>, width {width} vs baseline", 0.3) for width in (16, 32)
    ]


def test_names_colour_the_lines_and_stay_text():
    figure = figures.curves(made_up(SWEEP, truth))
    legend = [each.name for each in figure.data if each.name]
    assert legend == ["baseline", "“chance”", "&lt;b&gt;deep&lt;/b&gt;", "chance"]


def test_names_that_look_like_numbers_make_no_scale_map_or_threshold():
    text = "conditions: {'30': {model.depth: 1}, '1': {model.depth: 2}, '2.0': {model.depth: 3}}"
    results = made_up(text, truth)
    assert figures.by_condition(results).layout.xaxis.ticktext == ("30", "1", "2.0")
    assert "phase_map" not in report_plots(results, Split())
    assert analysis.stats.thresholds.threshold_rows(results) == []


def test_every_export_has_the_names(tmp_path):
    results = made_up(
        "conditions: {'a b': {}, 'A/b': {model.depth: 1}, '..': {model.depth: 3}}", truth
    )
    for file in export_tables(results, tmp_path):
        with file.open() as lines:
            assert {row["condition"] for row in csv.DictReader(lines)} == {"a b", "A/b", ".."}
    export_tensorboard(results, tmp_path / "board")
    assert len({file.parts[-3].lower() for file in tmp_path.glob("board/*/*/events*")}) == 3


def test_a_built_in_architecture_is_compared_at_each_value_of_an_own_ones_option():
    text = """
    conditions: {ours: {}, mine: {model.arch: "a:B"}}
    grid: {model.options.size: [1, 2]}
    claims: [{of: {condition: mine}, above: {condition: ours}}]
    """
    [verdict] = analysis.verdicts(made_up(text, truth))
    assert [each.effect for each in verdict.comparisons] == [0, 0]
