"""No verdict, table or figure passes a clamped score off as the model's own."""

import dataclasses
import json

import pyarrow as pa
import pytest

import analysis
from analysis.report.contents import Split, report_plots
from analysis.report.overview import subtitle
from analysis.store.layout import METRICS_SCHEMA
from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from tests.analysis.stats.made_up import made_up

CLAMP = {"clamp": "layer1.pattern", "to": "induction", "until": 750}
SAID = "with layer1.pattern clamped, and so not the model's own"
ICL = "icl_holdout/choice_accuracy"


def results_of(*claims):
    """With its clamp the model scores 0.9, and by itself it is at chance."""
    conditions = {"plain": {}, "helped": {"interventions": [CLAMP]}}
    sweep = {"seeds": 3, "conditions": conditions, "claims": list(claims)}
    results = made_up(json.dumps(sweep), lambda row, probe: 0.5 + row["seed"] / 1000)
    helped = {run["run_id"] for run in results.runs.to_pylist() if run["condition"] == "helped"}
    rows = results.metrics.to_pylist()
    for row in (row for row in rows if row["run_id"] in helped):
        both, clamped = (row["value"], row["value"] + 0.4), row["step"] < CLAMP["until"]
        row |= {"clamped": clamped, "value": both[clamped], "other_value": both[not clamped]}
        if row["probe"] == "train":
            row |= {"clamped": row["step"] <= CLAMP["until"], "other_value": None}
    return dataclasses.replace(results, metrics=pa.Table.from_pylist(rows, METRICS_SCHEMA))


@pytest.mark.parametrize(
    ("side", "other", "effect", "is_said"),
    [
        ({"at": "peak"}, {"condition": "plain"}, 0.4, True),
        ({"at": "final"}, {"condition": "plain"}, 0, False),
        ({"at": "peak", "clamped": False}, {"condition": "plain"}, 0, False),
        ({"at": "final", "clamped": True}, {"condition": "plain"}, 0.4, True),
        ({"at": "final", "clamped": False}, {"clamped": True}, -0.4, True),
    ],
)
def test_a_claim_names_either_way(side, other, effect, is_said):
    [verdict] = analysis.verdicts(
        results_of({"of": {"condition": "helped"} | side, "above": other})
    )
    assert verdict.weakest.effect == pytest.approx(effect)
    assert (SAID in str(verdict)) == is_said


def test_tables_and_figures_say_how_they_were_scored():
    results = results_of()
    own = results.with_clamps(False)
    assert analysis.run_summary(results)["clamped"].to_pylist() == [False] * 3 + [True] * 3
    assert [SAID in each for each in analysis.condition_summary(results)["notes"].to_pylist()] == [
        False,
        True,
    ]
    assert not any(analysis.condition_summary(own)["clamped"].to_pylist())
    for each in (results, own, own.with_clamps(True)):
        for row in analysis.curve_table(each).to_pylist():
            assert row["clamped"] == (row[ICL] > 0.8)
    trained = [row for row in analysis.curve_table(results).to_pylist() if row["train_clamped"]]
    assert {row["step"] for row in trained} == {250, 500, 750}
    for name, plot in report_plots(results, Split()).items():
        how = "without clamps" if name.endswith("unclamped") else "with clamps while"
        assert how in str(plot.captions), name
    assert "with clamps while" in subtitle(results)
    assert "without clamps" in subtitle(own)


@pytest.mark.parametrize(
    ("interventions", "side", "message"),
    [
        ([], {"clamped": False}, "no run has a clamp"),
        ([CLAMP], {"clamped": False, "probe": "train"}, "only scored as the model trains"),
        ([CLAMP], {"clamped": "partly"}, "clamped: partly"),
    ],
)
def test_a_claim_about_what_is_never_scored_is_refused(interventions, side, message):
    claims = [{"says": "x", "of": side, "above": "chance"}]
    with pytest.raises(InputError, match=message):
        load_sweep(json.dumps({"interventions": interventions, "claims": claims}))
