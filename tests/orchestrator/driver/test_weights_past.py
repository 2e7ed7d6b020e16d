"""Stored weights keep their input transform, and no class that they have seen is held out."""

import json
import shutil

import numpy as np
import pytest

from analysis.store.files import Store
from orchestrator import InputError, load_model
from orchestrator.driver import parents, planning
from orchestrator.reopen.added_scores import Variations, add_probes, add_variations
from tests.commands import metrics, runs, write_tiny
from tests.orchestrator.in_process import agenda_for, agenda_from, carry_out, work
from trainers.tasks import task_of

VECTORS = np.random.RandomState(0).normal(1, np.arange(1, 25), (100, 2, 24)).astype(np.float32)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    np.save(folder / "all.npy", VECTORS)
    file = write_tiny(folder)
    text = file.read_text().replace("{classes: 40}", "{classes: 40, source: all.npy}")
    file.write_text(text.replace("draws: 2", "draws: 1"))
    return file


@pytest.fixture(scope="module")
def parent(file):
    work(file, file.parent / "parent", "seeds=2")
    return file.parent / "parent"


@pytest.fixture(scope="module")
def child(file, parent):
    """Its parent's store is gone."""
    copy = shutil.copytree(parent, file.parent / "gone")
    work(file, file.parent / "child", *stage(copy, 60), "data.classes=50", "data.seed=1")
    shutil.rmtree(copy)
    return file.parent / "child"


def stage(store, steps=80):
    return f"start.store={store}", f"steps={steps}"


def classes_of(task):
    """What the model is shown of each training class, and of each held-out one."""
    arrays, data = task.arrays(), task.settings
    shown = [arrays.items[first].tobytes() for first in arrays.first_item]
    return shown[: data.classes], shown[data.classes :][: data.holdout_classes]


def planned(file, out, *sets):
    agenda = agenda_for(file, out, *sets)
    return classes_of(task_of(agenda.runs[0].settings, agenda.load_data()))


def rows_at(out, step, probe):
    first = runs(out)[0]["run_id"]
    return {key[3]: v for key, v in metrics(out).items() if key[:3] == (first, step, probe)}


def test_more_classes_keep_the_whitening(file, parent, tmp_path, monkeypatch):
    out, more = tmp_path / "out", [*stage(parent, 60), "data.classes=70"]
    trained, held_out = planned(file, parent)
    ours = planned(file, out, *more)
    assert (ours[0][:40], ours[1]) == (trained, held_out)

    work(file, out, *more)
    assert rows_at(out, 40, "icl_holdout") == rows_at(parent, 40, "icl_holdout")
    assert load_model(out).score("iwl") == pytest.approx(rows_at(out, 60, "iwl"))
    assert planned(file, tmp_path / "third", *stage(out), "data.classes=77")[0][:70] == ours[0]
    carry_out(agenda_from(out, tmp_path / "repeat"))
    assert metrics(tmp_path / "repeat") == metrics(out)


def test_evaluate_shows_a_child_what_it_trained_on(child, tmp_path):
    out = shutil.copytree(child, tmp_path / "out")
    add_probes(Store.at(out), ["flip"], None, pytest.fail)
    add_variations(Store.at(out), Variations(shots=[4]), None, pytest.fail)

    assert rows_at(out, 60, "flip") == pytest.approx(load_model(out).score("flip"))
    rows = Store.at(out).read_rows(f"shots/{runs(out)[0]['run_id']}.parquet")
    assert {row["metric"]: row["value"] for row in rows} == rows_at(out, 60, "icl_holdout")


@pytest.mark.parametrize(
    "changes",
    [["data.seed=2", "data.holdout_classes=12"], ["data.holdout_classes=26"], ["data.seed=0"]],
)
def test_no_ancestor_has_trained_on_a_held_out_class(changes, file, parent, child, tmp_path):
    first, second = planned(file, parent)[0], classes_of(load_model(child)._probes.task)
    assert set(first).isdisjoint(second[1])
    trained, held_out = planned(file, tmp_path, *stage(child), *changes)
    assert set(held_out).isdisjoint([*first, *second[0], *trained])
    assert set(trained) & set(first)  # so equal classes do look alike


def test_a_scored_model_has_not_trained_on_a_held_out_class(file, parent, child):
    model = load_model(child)
    trained = {*planned(file, parent)[0], *classes_of(model._probes.task)[0]}
    for data in ({"data.seed": 2}, {"data.seed": 0, "data.holdout_classes": 26}):
        ours, held_out = classes_of(model._probes.on(data).task)
        assert trained.isdisjoint(held_out)
        assert trained & set(ours)
    with pytest.raises(InputError, match=f"trained on {len(trained)} of this data's 100 classes"):
        model.score(data={"data.holdout_classes": 45})


def test_gaussian_classes_that_were_trained_on_are_not_held_out(file, tmp_path):
    def gaussian(out, *sets):
        return planned(file, tmp_path / out, "data.source=gaussian", *sets)

    work(file, tmp_path / "first", "data.source=gaussian", "data.variation=0.1", "steps=1")
    trained, held_out = gaussian("first", "data.variation=0.1")
    more = gaussian(
        "then", "data.variation=0.1", *stage(tmp_path / "first"), "data.holdout_classes=200"
    )
    assert (more[0], more[1][:23]) == (trained, held_out)
    assert len(set(more[1]) - set(trained)) == 200


def test_other_data_is_whitened_alike_and_its_trained_classes_are_known(file, parent, tmp_path):
    trained, held_out = planned(file, parent)
    np.save(tmp_path / "reversed.npy", VECTORS[::-1])
    other = f"data.source={tmp_path / 'reversed.npy'}"
    model = load_model(parent, {"seed": 0})
    scored = model._probes.on(
        {"data.source": tmp_path / "reversed.npy", "data.holdout_classes": 60}
    )
    begun = planned(file, tmp_path / "out", *stage(parent), other, "data.holdout_classes=60")
    assert classes_of(scored.task) == begun
    assert set(begun[0]) == set(trained)
    assert set(begun[1]) > set(held_out)


@pytest.mark.parametrize(
    ("array", "sets", "message"),
    [
        (VECTORS, ["data.classes=20", "data.holdout_classes=61"], "which leaves 60 to hold out"),
        (VECTORS[..., :20], [], "cannot be applied to vectors of 20 features"),
        (VECTORS[..., :16], ["data.features=null"], "were prepared with 16"),
    ],
)
def test_data_that_the_weights_cannot_have_is_refused(array, sets, message, file, parent, tmp_path):
    np.save(tmp_path / "other.npy", array)
    other = f"data.source={tmp_path / 'other.npy'}"
    with pytest.raises(InputError, match=message):
        agenda_for(file, tmp_path / "out", *stage(parent), other, *sets)


def test_the_earlier_data_is_needed_where_it_was(file, tmp_path):
    first = shutil.copy(file.parent / "all.npy", tmp_path / "first.npy")
    work(file, tmp_path / "first", f"data.source={first}", "steps=1")
    np.save(tmp_path / "other.npy", VECTORS + 1)
    np.save(first, VECTORS - 1)

    moved = load_model(tmp_path / "first", data=file.parent / "all.npy")
    assert moved.probe(data=tmp_path / "other.npy")[0].shape == (16, 9, 16)
    with pytest.raises(InputError, match=r"first\.npy no longer holds the data"):
        planned(
            file,
            tmp_path / "out",
            *stage(tmp_path / "first"),
            "data.source=" + str(tmp_path / "other.npy"),
        )


def test_probes_of_trained_classes_are_scored_on_those_alone(child):
    model = load_model(child)
    for probe, data in [
        ("iwl", {"data.variation": "single"}),
        ("iwl_common", {"data.classes": 70}),
    ]:
        assert model.probe(probe, data=data)[1].shape == (16, 9)
    for probe, data in [
        ("iwl", {"data.classes": 70}),
        ("iwl", {"data.seed": 2}),
        ("iwl", {"data.label_multiplicity": 2}),
        ("icl_train", {"data.source": "gaussian"}),
    ]:
        with pytest.raises(InputError, match=f"{probe} asks about what the weights were trained"):
            model.probe(probe, data=data)


def test_an_id_changes_only_where_the_past_changes_the_run(file, parent, tmp_path):
    def is_as_in_format_2(*sets):
        agenda = agenda_for(file, tmp_path, *stage(parent), *sets)
        [run], fingerprint = agenda.runs, agenda.manifest.data_fingerprint
        return run.run_id == run.settings.run_id(f"{fingerprint} from {run.parent.digest}")

    assert is_as_in_format_2("data.p_bursty=0")
    assert is_as_in_format_2("data.source=gaussian")
    assert not is_as_in_format_2("data.classes=50")
    assert not is_as_in_format_2("data.seed=1")


def test_a_child_of_format_2_stays_as_it_trained(file, parent, tmp_path, monkeypatch):
    copy, out = shutil.copytree(parent, tmp_path / "parent"), tmp_path / "out"
    more = [f"start.store={copy}", "data.classes=50"]
    with monkeypatch.context() as patch:  # which recorded nothing of a parent
        patch.setattr(parents._ParentFinder, "_described", lambda self, row, parent, data: parent)
        patch.setattr(planning, "check_beside_format_2", lambda *arguments: None)
        work(file, out, *more, "steps=60")
    manifest, [before] = json.loads((out / "manifest.json").read_text()), runs(out)
    for each in manifest["sweep"]["start"]["parents"].values():
        del each["past"], each["adam_steps"], each["interventions"]
    (out / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))

    work(file, out, *more, "steps=80")

    refitted = planned(file, tmp_path / "new", "data.classes=50")
    assert [row["run_id"] for row in runs(out)] == [before["run_id"]]
    assert classes_of(load_model(out)._probes.task) == refitted
    assert load_model(out).score() == pytest.approx(rows_at(out, 80, "icl_holdout"))
    with pytest.raises(InputError, match="started by an earlier release"):
        agenda_for(file, out, *more, "steps=80", "seeds=2")
    third = [*stage(out, 100), "data.classes=60"]
    held_out = planned(file, tmp_path / "third", *third, "data.holdout_classes=24")[1]
    assert held_out[:23] == refitted[1]
    assert held_out[23] not in refitted[0]
    shutil.rmtree(copy)
    assert planned(file, tmp_path / "third", *third)[0][:50] == refitted[0]
    with pytest.raises(InputError, match="not known which classes"):
        agenda_for(file, tmp_path / "third", *third, "data.holdout_classes=24")
