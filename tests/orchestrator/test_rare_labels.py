"""The ICL score where classes are skewed, from the sweep file to the report."""

import numpy as np
import pytest

import analysis
import orchestrator
from analysis.report.contents import Split, sections
from search_spaces.errors import InputError
from search_spaces.files.loading import Repeat, load_sweep, read_sweep
from tests.analysis.stats.made_up import made_up
from tests.laws.experiments import Experiment
from tests.laws.lab import Lab
from tests.laws.reading import assert_same

RARE = "icl_rare_labels"
# Each class has a label of its own, so that other data has other rarest labels.
OWN_LABELS = {"data.labels": None, "data.zipf": 1, "seeds": 1, "data.p_bursty": [0.9, 0]}


@pytest.mark.parametrize(
    ("sweep", "sets", "probe"),
    [
        ("burstiness", [], "icl_holdout"),
        ("burstiness", ["data.zipf=0"], "icl_holdout"),
        ("burstiness", ["data.zipf=0.5"], RARE),
        ("burstiness", ["data.zipf=[0, 1]"], RARE),
        ("burstiness", ["search.space.data.zipf={uniform: [0, 2]}"], RARE),
        ("burstiness", ["eval_labels=rarest"], RARE),
        ("zipf", [], RARE),
        ("zipf", ["data.zipf=0"], RARE),
        ("zipf", ["eval_labels=commonest"], "icl_holdout"),
    ],
)
def test_skew_chooses_the_score_and_its_twin_for_picking(sweep, sets, probe):
    loaded = load_sweep(sweep, sets=sets)
    assert loaded.task.icl.probe == loaded.claims[0].of.probe == probe
    assert loaded.objective.probe == {RARE: "icl_train_rare_labels"}.get(probe, "icl_train")


def test_a_task_without_labels_refuses_the_choice():
    with pytest.raises(InputError, match="eval_labels: the task regression"):
        load_sweep("task_diversity", sets=["eval_labels=rarest"])


@pytest.fixture(scope="module")
def rarest(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("rarest") / "lab", Experiment("gaussian"))
    lab.run(OWN_LABELS)
    return lab


@pytest.fixture(scope="module")
def commonest(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("commonest") / "lab", Experiment("gaussian"))
    lab.run(OWN_LABELS | {"eval_labels": "commonest", "steps": 3})
    return lab


def drawn(results):
    return {name for section in sections(results, Split()) for name in section.figures}


def panels(results):
    return [note.text for note in analysis.figures.by_condition(results).layout.annotations]


def test_verdicts_summaries_and_loaded_models_read_the_rare_labels(rarest):
    reading = rarest.read()
    assert reading.results.manifest.sweep.claims[0].of.probe == RARE
    rows = analysis.run_summary(reading.results).to_pylist()
    stored = [reading.at(row["run_id"], 6, RARE) for row in rows]
    assert [row["final_icl"] for row in rows] == [each["choice_accuracy"] for each in stored]
    assert stored[0] != reading.at(rows[0]["run_id"], 6, "icl_holdout")
    assert_same(orchestrator.load_model(rarest.out, rows[0]["run_id"]).score(), stored[0])
    assert {RARE, "icl_holdout"} <= drawn(reading.results)
    assert {"ICL under the rarest labels", "ICL on held-out classes"} <= {
        title.partition(":")[0] for title in panels(reading.results)
    }


def test_on_other_data_the_rarest_labels_are_still_the_models(rarest):
    model = orchestrator.load_model(rarest.out, min(rarest.read().runs))
    for data in (None, {"data.classes": 6}):
        items, labels = model.probe(data=data)
        usual_items, usual_labels = model.probe("icl_holdout", data=data)
        np.testing.assert_array_equal(items, usual_items)
        np.testing.assert_array_equal(labels, 11 - usual_labels)


def test_a_store_keeps_its_labels_as_it_grows_and_can_add_the_others(commonest, rarest):
    commonest.run(OWN_LABELS)
    results = commonest.read().results
    assert results.manifest.sweep.claims[0].of.probe == "icl_holdout"
    assert RARE not in {*results.metrics["probe"].to_pylist(), *drawn(results)}
    with pytest.raises(InputError, match="eval_labels: stored commonest, now rarest"):
        commonest.run(OWN_LABELS | {"eval_labels": "rarest"})

    commonest.evaluate(RARE)
    added, trained = commonest.read(), rarest.read()
    assert RARE in drawn(added.results)
    assert added.runs.keys() == trained.runs.keys()
    for run_id in added.runs:
        assert_same(added.scores[run_id, 6, RARE, "loss"], trained.scores[run_id, 6, RARE, "loss"])


def test_an_own_probe_starts_from_the_sweeps_icl_probe(rarest):
    lab = rarest.copy()
    (lab.folder / "my_later_probes.py").write_text("def same(probe, random):\n    return probe()\n")
    lab.evaluate("my_later_probes:same")
    reading = lab.read()
    for run_id in reading.runs:
        assert_same(reading.at(run_id, 6, "same"), reading.at(run_id, 6, RARE))


@pytest.mark.parametrize(
    ("sweep", "stored", "sets", "probe"),
    [
        ("zipf", ["eval_labels=commonest"], ["eval_labels=rarest"], RARE),
        ("zipf", [], ["eval_labels=commonest"], "icl_holdout"),
        ("zipf", ["eval_labels=commonest"], ["data.zipf=1"], "icl_holdout"),
        ("burstiness", [], ["data.zipf=1"], RARE),
        ("burstiness", ["eval_labels=commonest"], ["data.zipf=1"], "icl_holdout"),
        ("burstiness", ["eval_labels=rarest"], ["data.zipf=0"], RARE),
        ("zipf", ["data.zipf=0", "eval_labels=commonest"], ["seeds=2"], "icl_holdout"),
    ],
)
def test_a_changed_repeat_is_judged_as_its_file_would_be(sweep, stored, sets, probe):
    repeat = Repeat(load_sweep(sweep, sets=stored), "a store", None, sets).resolve()
    assert repeat.task.icl.probe == probe
    assert repeat.claims == load_sweep(sweep, sets=[*stored, *sets]).claims


@pytest.mark.parametrize(
    "sides", ["of: {probe: icl_holdout}, above: chance", "above: {probe: icl_holdout, at: final}"]
)
def test_a_claim_that_names_its_probe_keeps_it_when_a_repeat_adds_skew(sides):
    stored = load_sweep(f"{{claims: [{{says: Common labels work, {sides}}}]}}")
    repeat = Repeat(stored, "a store", None, ["data.zipf=1"]).resolve()
    assert repeat.task.icl.probe == RARE
    assert {side.probe for side in repeat.claims[0].sides} == {"icl_holdout"}


@pytest.mark.parametrize(
    ("stored", "probe"), [([], RARE), (["eval_labels=commonest"], "icl_holdout")]
)
def test_a_uniform_repeat_takes_its_new_stores_labels_as_its_file_would(stored, probe):
    repeat = Repeat(load_sweep("burstiness", sets=stored), "a store", None, []).resolve("rarest")
    assert repeat.task.icl.probe == probe
    assert repeat.claims == read_sweep("burstiness", sets=stored).resolve("rarest").claims


def test_a_uniform_store_that_gains_skew_in_place_keeps_its_labels(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("gaussian"))
    lab.run({"seeds": 1, "steps": 3, "data.p_bursty": 0.9})
    lab.run({"data.zipf": [0, 1]}, from_store=str(lab.out))
    results = lab.read().results
    assert results.runs.num_rows == 2
    assert results.manifest.sweep.claims[0].of.probe == "icl_holdout"


@pytest.mark.parametrize(
    ("sets", "probe"), [({}, RARE), ({"eval_labels": "commonest"}, "icl_holdout")]
)
def test_a_stage_on_uniform_classes_is_scored_as_its_skewed_parent_was(rarest, sets, probe):
    stage = {key: value for key, value in OWN_LABELS.items() if key != "data.zipf"}
    stage |= {"start.store": str(rarest.out), "steps": 9, "data.p_bursty": 0.9}
    rarest.run(stage | sets, out=str(out := rarest.new_folder()))
    assert analysis.load(out).manifest.sweep.claims[0].of.probe == probe


@pytest.mark.parametrize("figure", ["by_condition", "overlay"])
def test_beside_a_store_under_other_labels_each_shows_its_own_picks_on_a_shared_probe(figure):
    def truth(row, probe):
        if probe.startswith("iwl"):
            return None
        by_draw = {"icl_train": [0.9, 0.6], "icl_train_rare_labels": [0.6, 0.9]}
        return by_draw.get(probe, [0.625, 0.75])[row["draw"]]

    text = "{data.zipf: 1, seeds: 1, search: {draws: 2, space: {data.p_bursty: {uniform: [0, 1]}}}}"
    new, old = (made_up(text, truth, sets=sets) for sets in ([], ["eval_labels=commonest"]))

    def heights(plot, name):
        traces = (trace for trace in plot.data if trace.legendgroup == name)
        return {y for trace in traces for y in trace.y if y is not None}

    plot = getattr(analysis.figures, figure)(new, old)
    assert heights(plot, "mine") == {0.75}
    assert heights(plot, "mine (eval_labels=commonest)") == {0.625}
