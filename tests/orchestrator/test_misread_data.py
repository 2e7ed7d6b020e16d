"""A store whose data an earlier release read differently, by each road on which data comes in."""

import shutil
from unittest import mock

import numpy as np
import pytest

from analysis.store.files import Store
from orchestrator import load_model
from orchestrator.driver.notices import notices
from orchestrator.driver.planning import make_plan
from orchestrator.reopen.added_scores import Variations, add_variations
from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep, read_sweep
from search_spaces.settings.run import RunSettings
from tests.commands import write_tiny
from tests.orchestrator.in_process import agenda_for, agenda_from, work
from tests.trainers.tasks.few_shot.sources.saving import (
    pictures,
    rows,
    save_arrays,
    save_images,
    vectors,
)
from trainers.tasks.few_shot.data import FewShotData
from trainers.tasks.few_shot.sources import earlier, loading

OUTDATED = "is read by the rules of earlier releases.*skipped 2 rows without a label"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Its sweep file, store and settings. The label -1 was one of its 70 classes."""
    folder = tmp_path_factory.mktemp("misread")
    x, y = rows(vectors(70, 2, 20))
    for name, shift in ("data", 0), ("other", 1):
        np.savez(folder / f"{name}.npz", X=x + shift, y=y - 1)
    sets = f"data.source={folder / 'data.npz'}", "search.draws=1", "steps=1"
    with mock.patch.object(loading, "_read", earlier.read_as_before):
        work(file := write_tiny(folder), folder / "out", *sets)
    return file, folder / "out", sets


@pytest.mark.slow
def test_it_grows_on_the_data_that_it_had_and_says_so(stored, tmp_path):
    file, out, sets = stored
    grown, new = (agenda_for(file, each, *sets, "steps=2") for each in (out, tmp_path))
    assert (len(grown.plan.data.source.counts), len(new.plan.data.source.counts)) == (70, 69)
    assert [each for each in notices(grown) if "earlier releases" in each]
    assert not notices(new)
    with pytest.raises(InputError, match="or an earlier release read it differently"):
        agenda_from(out, tmp_path)


@pytest.mark.slow
def test_a_new_stage_reads_it_anew_and_knows_what_was_trained_on(stored, tmp_path):
    file, out, sets = stored
    agenda = agenda_for(file, tmp_path, *sets, f"start.store={out}", "steps=2")
    data, [run] = agenda.plan.data, agenda.runs
    seen = data.inherited(run.settings.data, run.settings.past).seen
    assert len(seen) == 69
    assert seen.sum() in (39, 40)


@pytest.mark.slow
def test_its_models_load_and_are_scored_with_a_warning(stored, tmp_path):
    other = str(stored[1].with_name("other.npz"))
    out, said = shutil.copytree(stored[1], tmp_path / "out"), []
    with pytest.warns(UserWarning, match=OUTDATED):
        model = load_model(out)
    with pytest.warns(UserWarning, match=r"other\.npz: skipped 2 rows"):
        model.probe(data=other)
    assert add_variations(Store.at(out), Variations(other_data=other), None, said.append)
    assert "earlier releases" in said[0]
    assert said[1:] == [f"{other}: skipped 2 rows without a label."]


def test_images_that_change_after_planning_are_not_trained_on(tmp_path):
    data = FewShotData.open(str(save_images(tmp_path, pictures())), dry_run=True)
    save_images(tmp_path, pictures(seed=1))
    with pytest.raises(InputError, match="has changed since it was opened"):
        data.for_training([RunSettings()])


def test_data_in_a_bucket_is_refused_without_its_address():
    with pytest.raises(InputError, match=r"^--data: takes no address\. Copy the data here[^:]*$"):
        load_sweep("burstiness", data="s3://bucket/features.csv")


@pytest.mark.parametrize(
    ("sweep", "more"),
    [
        ("zipf", ["data.features=4"]),
        ("{sources: {images: {data: {features: null}}}}", ["data.image_size=16"]),
    ],
    ids=["turned", "valid only for images"],
)
def test_pictures_in_arrays_have_the_settings_of_their_folder(sweep, more, tmp_path):
    def run_ids(data):
        sets = ["data.classes=16", "data.holdout_classes=2", "data.context=4", *more]
        draft = read_sweep(sweep, data=str(data), sets=sets)
        return [run.run_id for run in make_plan(draft, Store.at(tmp_path / "out")).runs]

    folder = save_images(tmp_path / "files", pictures(20), "c{c:02}/{e}.png")
    assert run_ids(save_arrays(tmp_path, x=pictures(20))) == run_ids(folder)


def test_a_table_has_the_settings_of_arrays():
    sweep = load_sweep("zipf", data="features.csv", sets=["data.features=500"])
    assert sweep.values_of("data.augment") == [False]
