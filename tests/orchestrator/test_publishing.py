"""A published store can be read, repeated and grown in a copy, and is never changed."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import analysis
from analysis.store.files import Store
from published.add import publish
from search_spaces.errors import InputError
from tests.analysis.report import commands
from tests.laws.experiments import Experiment
from tests.laws.lab import Lab
from tests.laws.reading import assert_same


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("publishing") / "lab", Experiment("gaussian"))
    lab.run({"seeds": 1})
    publish(Store.at(lab.out), lab.folder / "published")
    return lab


def test_it_has_the_verdicts_but_no_weights_and_no_samples(lab):
    published = lab.folder / "published"
    assert_same(lab.read(published).verdicts, lab.read().verdicts)
    assert {"checkpoints", "samples.parquet"} <= {each.name for each in lab.out.iterdir()}
    kept = {"PUBLISHED", "baselines", "manifest.json", "metrics", "runs.parquet", "stretches"}
    assert {each.name for each in published.iterdir()} == kept


def test_it_names_no_local_folder(lab, tmp_path):
    copy = shutil.copytree(lab.out, tmp_path / "copy")
    file = next((copy / "stretches").iterdir())
    table = pq.read_table(file)
    rows = [row | {"copied_from": str(tmp_path / "earlier")} for row in table.to_pylist()]
    pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
    assert analysis.load(copy).manifest.sweep.folder

    publish(Store.at(copy), tmp_path / "published")
    results = analysis.load(tmp_path / "published")
    assert results.manifest.sweep.folder is None
    assert set(results.stretches["copied_from"].to_pylist()) == {"earlier", None}


def test_no_command_changes_it(lab, tmp_path):
    published = lab.folder / "published"
    before, inside = contents(published), lab.copy()
    inside.out = published
    for command in (
        inside.run,
        lambda: inside.run(from_store=str(published), out=None),
        lambda: inside.run(from_store=str(published), out=None, write_files=str(published)),
        lambda: inside.evaluate("flip"),
        lambda: inside.evaluate("shots"),
    ):
        with pytest.raises(InputError, match="is published"):
            command()
    for options in ([], ["--export", "csv"], ["--to", published], [lab.out, "--to", published]):
        refused = commands.run(published, *options)
        assert (refused.exit_code, "--to" in refused.output) == (2, True)
    assert commands.run(published, "--to", tmp_path).exit_code == 0
    assert "It learns in context" in commands.text_of((tmp_path / "report.html").read_bytes())
    assert contents(published) == before


def test_a_repeat_has_its_scores(lab):
    again = lab.new_folder()
    lab.run(from_store=str(lab.folder / "published"), out=str(again))
    assert_same(lab.read(again).scores, lab.read().scores)


def test_a_copy_gains_a_seed_without_training_the_first_again(lab):
    grown = lab.copy()
    grown.out = shutil.copytree(lab.folder / "published", lab.new_folder())
    (grown.out / "PUBLISHED").unlink()
    grown.run()
    runs = analysis.load(grown.out).runs.to_pylist()
    assert {run["seed"] for run in runs if Store.at(grown.out).checkpoint_steps(run["run_id"])} == {
        1
    }
    publish(Store.at(grown.out), target := lab.new_folder())
    publish(Store.at(lab.out), target)
    assert analysis.load(target).runs.num_rows == 2


def test_publishing_takes_no_unfinished_store_and_deletes_nothing_else(lab, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is no published store"):
        publish(Store.at(lab.out), tmp_path)
    with pytest.raises(InputError, match="is the store itself"):
        publish(Store.at(lab.folder / "published"), lab.folder / "published")
    stopped = lab.copy()
    with stopped.killed_after(4):
        stopped.run()
    with pytest.raises(InputError, match="2 of its runs have not ended"):
        publish(Store.at(stopped.out), tmp_path / "new")
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]
