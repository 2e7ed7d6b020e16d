"""What a verdict says about its own limits, and what a stage may not take credit for."""

import dataclasses

import pyarrow as pa
import pytest

import analysis
from analysis.figures.search import run_outcome
from analysis.stats.phases import map_cells, phase
from analysis.stats.scored_runs import all_runs
from analysis.store.layout import STRETCHES_SCHEMA
from search_spaces.files.loading import load_sweep
from tests.analysis.stats.made_up import BY_LOSS, comparisons, made_up

ABOVE = "claims: [{above: chance}]"


@pytest.mark.parametrize(
    ("curve", "rising"),
    [
        ([0.5, 0.5, 0.6, 0.7], True),
        ([0.5, 0.7, 0.7, 0.71], False),
        ([0.5, 0.8, 0.6, 0.7], False),
        ([0.5, 0.6, 0.9, 0.99], False),
    ],
)
def test_a_curve_that_is_still_rising_at_the_end_is_said(curve, rising):
    [verdict] = analysis.verdicts(made_up(ABOVE, lambda *_: curve))
    assert ("All runs: the score was still rising at the end." in str(verdict)) == rising


def test_a_rise_at_the_ceiling_is_said_if_the_rest_of_it_could_change_the_verdict():
    text = "seeds: 3\ngrid: {model.depth: [1, 2]}\n"
    text += "claims: [{of: {model.depth: 2}, above: {model.depth: 1}}]"
    curves = {1: [0.5, 0.6, 0.9, 0.98], 2: 1.0}
    [found] = comparisons(made_up(text, lambda row, _: curves[row["model.depth"]]))
    assert (found.outcome, found.limits) == ("supported", ("improving",))


def test_a_loss_that_is_still_falling_is_said_with_its_seeds():
    def truth(row, probe):
        return [1.9, 1.6, 1.4, 1.2 if row["seed"] else 1.5]

    text = "seeds: 3\nclaims: [{below: chance}]"
    [found] = comparisons(made_up(text, truth, task=BY_LOSS, error=lambda *_: (0.01, 1024)))
    assert found.caveats == ("All runs: the score was still falling at the end in 2 of 3 seeds.",)


def test_a_note_names_its_probe_where_a_claim_compares_two_of_one_setting():
    def truth(row, probe):
        return [0.5, 0.5, 0.6, 0.7] if probe == "icl_train" else 0.6

    text = "claims: [{of: {probe: icl_train}, above: {probe: icl_holdout}}]"
    [found] = comparisons(made_up(text, truth))
    assert found.caveats == (
        "All runs (ICL on trained classes): the score was still rising at the end.",
    )
    [both] = comparisons(made_up(text, lambda *_: [0.5, 0.5, 0.6, 0.7]))
    assert both.caveats == ("All runs: the score was still rising at the end.",)


@pytest.mark.parametrize(("rank", "edge"), [(0, "low"), (4, None), (-1, "high")])
def test_a_pick_at_the_edge_of_its_range_is_said(rank, edge):
    text = "search: {draws: 8, space: {optimizer.max_lr: {log_uniform: [1e-4, 0.1]}}}\n" + ABOVE
    rates = sorted(made_up(text, lambda *_: 0.5).runs["optimizer.max_lr"].to_pylist())
    results = made_up(text, lambda row, _: 0.8 if row["optimizer.max_lr"] == rates[rank] else 0.6)
    note = f"All runs: the best learning rate is at the {edge} edge of the range searched."
    assert comparisons(results)[0].caveats == ((note,) if edge else ())


def test_a_pick_at_the_edge_names_its_probe_if_the_other_picks_elsewhere():
    text = "search: {draws: 8, space: {optimizer.max_lr: {log_uniform: [1e-4, 0.1]}}}\n"
    text += "claims: [{of: {probe: iwl}, above: {probe: icl_holdout}}]"
    rates = sorted(made_up(text, lambda *_: 0.5).runs["optimizer.max_lr"].to_pylist())

    def truth(row, probe):
        return 0.8 if row["optimizer.max_lr"] == rates[0 if probe == "iwl" else 4] else 0.6

    [note] = comparisons(made_up(text, truth))[0].caveats
    assert note.startswith("All runs (IWL")
    assert "at the low edge" in note


@pytest.mark.parametrize("devices", [("cpu x86_64", "TPU v5"), ("TPU v5", "TPU v5")])
def test_runs_from_different_kinds_of_device_are_said(devices):
    results = made_up(
        "grid: {model.depth: [1, 2]}\nclaims: [{above: {model.depth: 1}}]", lambda *_: 0.7
    )
    ids = results.runs["run_id"].to_pylist()
    rows = [{"run_id": run, "device": device} for run, device in zip(ids, devices, strict=True)]
    results = dataclasses.replace(results, stretches=pa.Table.from_pylist(rows, STRETCHES_SCHEMA))
    note = "The runs trained on different kinds of device: TPU v5 and cpu x86_64."
    assert (note in str(analysis.verdicts(results)[0])) == (len(set(devices)) > 1)


def stage(text, curve):
    """Scored at its parent's step of 250, and three times after."""
    return made_up(text, lambda *_: curve, lambda row: {"start_step": 250, "start_run": "parent"})


def test_a_parents_score_is_neither_its_childs_peak_nor_its_onset():
    results = stage("seeds: 2\nclaims: [{of: {at: peak}, above: chance}]", [0.99, 0.51, 0.5, 0.5])
    [found] = comparisons(results)
    assert (found.outcome, found.value) == ("contradicted", 0.51)
    assert found.caveats == (
        "All runs: this is the best step, which may only show what the run had when it began. "
        "It ends at 0.5, where `at: final` would read it.",
        "All seeds began from one checkpoint, so this holds for that parent only.",
    )
    [run] = analysis.run_summary(stage("seeds: 1", [0.99, 0.8, 0.5, 0.5])).to_pylist()
    assert (run["emergence"], run["peak_step"]) == ("faded", 500)


@pytest.mark.parametrize(
    ("curve", "state", "onset", "counts_for_a_threshold"),
    [
        ([0.99, 0.99, 0.99, 0.99], "kept", None, True),
        ([0.99, 0.99, 0.99, 0.5], "faded", None, False),
        ([0.5, 0.99, 0.99, 0.5], "emerged", 500, True),
    ],
)
def test_icl_that_a_stage_began_with_has_no_onset_there(
    curve, state, onset, counts_for_a_threshold
):
    results = stage("seeds: 1\ngrid: {data.p_bursty: [0, 1]}", curve)
    run, cell = (
        summary(results).to_pylist()[0]
        for summary in (analysis.run_summary, analysis.condition_summary)
    )
    assert (run["emergence"], run["onset_step"], cell["median_onset_step"]) == (state, onset, onset)
    assert cell["emerged"] == bool(onset)
    assert ("began with it" in cell["notes"]) == (not onset)
    [threshold] = analysis.thresholds(results, "data.p_bursty").to_pylist()
    assert threshold["emerged"] == 2 * counts_for_a_threshold
    assert run_outcome(results.manifest.sweep.task, all_runs(results)[0]) == f"ICL {state}"


@pytest.mark.parametrize(
    "short", [{"steps": 300, "last_step": 300}, {"status": "running", "last_step": 250}]
)
def test_a_stage_that_is_read_where_it_began_decides_nothing(short):
    """Which is the last step that its seeds share, or as far as they have got."""

    def fate(row):
        began = {"start_step": 250, "start_run": f"parent {row['seed']}"}
        return began | (short if row["seed"] or "status" in short else {})

    text = "seeds: 2\nclaims: [{of: {at: final}, above: chance}]"
    [found] = comparisons(made_up(text, lambda *_: [0.99, 0.5, 0.5, 0.5], fate))
    assert (found.outcome, found.value) == ("undecided", None)


def test_a_stages_claims_are_read_at_its_end_unless_they_say_otherwise(tmp_path):
    file = tmp_path / "then.yaml"
    file.write_text("claims: [{says: x, above: chance}, {says: y, of: {at: peak}, above: chance}]")
    for sets, expected in ([[], "peak"], [["start.store=first"], "final"]):
        found = load_sweep(str(file), sets=sets)
        assert [claim.of.at for claim in found.claims] == [expected, "peak"]


@pytest.mark.parametrize(
    ("curve", "emerged"), [([0.5, 0.5, 0.5, 0.9], True), ([0.5, 0.9, 0.5, 0.5], False)]
)
def test_the_summary_the_thresholds_and_the_map_agree_on_what_emerged(curve, emerged):
    grid = "grid: {data.classes: [100, 200, 400], data.zipf: [0, 1]}"
    results = made_up(grid, lambda _, probe: 0 if probe == "iwl" else curve)
    task = results.manifest.sweep.task
    assert analysis.condition_summary(results)["emerged"].to_pylist() == [emerged] * 6
    assert analysis.thresholds(results, "data.classes")["emerged"].to_pylist() == [3 * emerged] * 2
    [cells] = map_cells(results, "data.classes", "data.zipf", task.icl, "peak").values()
    kinds = {phase(task, 1000, each) for cell in cells for each in cell.picks}
    assert kinds == {"ICL" if emerged else "neither"}
