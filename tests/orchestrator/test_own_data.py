"""A user's task and probe that read files, which then change."""

import json

import numpy as np
import pytest
import yaml

import orchestrator
from analysis.store.files import Store
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.planning import make_plan
from orchestrator.reopen.added_scores import add_probes
from search_spaces.errors import InputError
from search_spaces.files.loading import read_sweep
from tests.commands import metrics, runs
from tests.orchestrator.in_process import agenda_from, carry_out
from tests.trainers.tasks.every_task import SMALL, write_sweep

MODULE = """
import numpy as np
from my_tasks import Recall

class FromFile(Recall):
    table: str = "a"

    def arrays(self):
        return np.load(f"{self.table}.npy")

def listed(probe, random):
    return [each[np.load("rows.npy")] for each in probe()]

def later(probe, random):
    return [each[np.load("later.npy")] for each in probe()]
"""
FILES = {"a": np.arange(32), "b": np.arange(32)[::-1], "rows": np.arange(9), "later": np.arange(9)}
SWEEP = {"task": {"name": "reading:FromFile"}, "probes": ["reading:listed"], "steps": 10}


def planned(out, *sets):
    store = Store.at(out)
    return Agenda(make_plan(read_sweep("reading.yaml", sets=sets), store), store)


def evaluate(out, probe="later", **options):
    return add_probes(Store.at(out), [probe], None, print, **options)


def change(name):
    np.save(f"{name}.npy", np.roll(FILES[name], 1))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")
    write_sweep("own", folder)
    (folder / "reading.py").write_text(MODULE)
    (folder / "reading.yaml").write_text(yaml.safe_dump(SMALL | SWEEP))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, values in FILES.items():
            np.save(f"{name}.npy", values)
        carry_out(planned(folder / "out"))
        evaluate(folder / "out", "reading:later")
        yield folder / "out"


@pytest.fixture
def out(trained, monkeypatch):
    manifest = (trained / "manifest.json").read_bytes()
    yield trained
    (trained / "manifest.json").write_bytes(manifest)
    for name, values in FILES.items():
        np.save(f"{name}.npy", values)


def test_changed_arrays_are_refused_by_all_that_would_use_them(out, tmp_path):
    before = metrics(out)
    change("a")
    for use in [
        lambda: planned(out, "steps=20"),
        lambda: planned(out, "seeds=2"),
        lambda: agenda_from(out, out, "steps=20"),
        lambda: agenda_from(out, tmp_path),
        lambda: orchestrator.load_model(out),
        lambda: evaluate(out, replace=True),
    ]:
        with pytest.raises(InputError, match=r"FromFile: arrays\(\) gives other values"):
            use()
    assert metrics(out) == before
    assert agenda_from(out, tmp_path, "task.options.table=b").to_train


def test_a_changed_file_of_a_probe_is_refused_and_leaves_the_model_usable(out, tmp_path):
    change("rows")
    change("later")
    model = orchestrator.load_model(out)
    for use in [
        lambda: planned(out, "steps=20"),
        lambda: agenda_from(out, tmp_path),
        lambda: model.score("listed"),
        lambda: model.score("later"),
        lambda: evaluate(out),
    ]:
        with pytest.raises(InputError, match=r"reading:l\w+:? gives other sequences"):
            use()
    [row] = runs(out)
    assert model.score()["loss"] == pytest.approx(metrics(out)[row["run_id"], 10, "fresh", "loss"])


def test_a_store_without_digests_keeps_its_ids_and_gains_them(out):
    file = out / "manifest.json"
    fields = json.loads(file.read_text())
    recorded = fields.pop("digests")
    file.write_text(json.dumps(fields | {"format_version": 2}))
    assert orchestrator.load_model(out).step == 10
    agenda = planned(out)
    assert [run.run_id for run in agenda.runs] == [row["run_id"] for row in runs(out)]
    assert [each.model_dump() for each in agenda.manifest.digests] == recorded[:2]


def test_each_problem_has_its_own_digest(out, tmp_path):
    carry_out(planned(tmp_path, "probes=[]", "grid.task.options.table=[a, b]"), 0, heard=False)
    change("b")
    with pytest.raises(InputError, match="gives other values"):
        planned(tmp_path, "probes=[]", "grid.task.options.table=[a, b]")
    assert planned(tmp_path, "probes=[]", "grid.task.options.table=[a]").to_train


def test_arrays_that_only_a_set_reads_have_their_digest(out, tmp_path):
    entries = "[{set: {task.options.table: b}, from: 5}]"
    sets = "probes=[]", f"conditions={{changed: {{interventions: {entries}}}, plain: {{}}}}"
    carry_out(planned(first := tmp_path / "first", *sets), 0, heard=False)
    change("b")
    for use in [lambda: planned(first, *sets), lambda: agenda_from(first, tmp_path / "again")]:
        with pytest.raises(InputError, match="gives other values"):
            use()
