import json

import pyarrow.parquet as pq
import pytest

from analysis.store.layout import RUNS_SCHEMA
from analysis.store.manifest import Manifest
from search_spaces.errors import InputError
from search_spaces.files.loading import built_in_sweeps, load_sweep
from search_spaces.search.plan import plan_runs
from search_spaces.settings.growth import forbidden_changes
from tests.shared_files import ROOT

FORMAT_1 = ROOT / "tests/orchestrator/format_1"


def manifest_of(sweep):
    return Manifest(sweep=sweep, draws=[], data_fingerprint="gaussian", versions={})


def test_format_1_migrates_to_the_sweep_that_its_file_gives_today():
    manifest = Manifest.from_bytes((FORMAT_1 / "store/manifest.json").read_bytes())
    today = load_sweep(str(FORMAT_1 / "sweep.yaml"))
    stored = pq.read_table(FORMAT_1 / "store/runs.parquet")

    assert manifest.format_version == 1
    assert (manifest.sweep.fixed, manifest.sweep.task) == (today.fixed, today.task)
    assert forbidden_changes(manifest.sweep, today) == []
    planned = plan_runs(manifest.sweep, manifest.draws, manifest.data_fingerprint)
    assert [run.run_id for run in planned] == stored["run_id"].to_pylist()
    assert all(RUNS_SCHEMA.field(field.name).type == field.type for field in stored.schema)
    again = Manifest.from_bytes(manifest.to_bytes())
    assert again == manifest.model_copy(update={"format_version": 3})


@pytest.mark.parametrize("name", built_in_sweeps())
def test_every_built_in_sweep_can_be_stored(name):
    manifest = manifest_of(load_sweep(name))
    assert Manifest.from_bytes(manifest.to_bytes()) == manifest


def test_a_task_that_is_not_here_is_read_from_the_copy_of_its_description():
    fields = json.loads(manifest_of(load_sweep("zipf")).to_bytes())
    fields["sweep"]["fixed"]["task.name"] = "absent:Task"
    fields["sweep"]["task"]["probes"]["iwl"]["title"] = "Recall"
    assert (
        Manifest.from_bytes(json.dumps(fields).encode()).sweep.task.probes["iwl"].title == "Recall"
    )


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"format_version": 0}', '{"format_version": 1, "sweep": 3}', "\xff"]
)
def test_a_damaged_manifest_is_named(text):
    with pytest.raises(InputError, match="there: damaged"):
        Manifest.from_bytes(text.encode("latin-1"), "there")
