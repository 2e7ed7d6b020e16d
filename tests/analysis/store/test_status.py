"""Every reader of a store gives a run the same status."""

import io
import math
import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rich.console import Console

import analysis
from analysis.store import layout
from analysis.store.files import Store
from analysis.store.layout import METRICS_SCHEMA
from analysis.store.status import StoredRun
from orchestrator.terminal.watching import Snapshot, describe
from search_spaces.tasks.few_shot import DESCRIPTION
from tests.analysis.simulated import write_store
from tests.shared_files import ROOT


def printed_status(store):
    console = Console(file=io.StringIO(), width=200)
    console.print(*describe(Snapshot.read(store)), sep="\n")
    return console.file.getvalue()


@pytest.mark.parametrize("folder", ["metrics", "heads"])
def test_an_ended_run_that_lacks_rows_is_interrupted_for_every_reader(folder, tmp_path):
    out = shutil.copytree(ROOT / "tests/orchestrator/format_1/store", tmp_path / "out")
    path = min((out / folder).iterdir())
    pq.write_table(pq.read_table(path, filters=[("step", "<=", 20)]), path)

    loaded, shown = analysis.load(out).runs.to_pylist(), Snapshot.read(Store.at(out)).rows

    assert loaded == shown
    assert {row["run_id"]: (row["status"], row["last_step"]) for row in shown} == {
        "05a840f7661f4f21": ("interrupted", 20),
        "a403aa726e8add1a": ("finished", 40),
    }
    assert re.search(r"(?s)done +interrupted.*transformer +1/2 +1 ", printed_status(Store.at(out)))


def test_a_failed_run_is_not_done_for_any_reader(tmp_path):
    def fate(row):
        return {"status": "failed", "last_step": 250, "error": "boom"} if row["seed"] else {}

    file = tmp_path / "two.yaml"
    file.write_text("{steps: 1000, seeds: 2, claims: [{says: It learns., above: chance}]}")
    store = write_store(tmp_path / "out", file, fate=fate)

    assert analysis.verdicts(analysis.load(store.location))[0].provisional
    for fact in ("ended with failures", "1/2 done", "1,250 trained, 750 left"):
        assert fact in printed_status(store)


def test_a_run_that_diverged_needs_no_heads_at_its_last_step(tmp_path):
    out = shutil.copytree(ROOT / "tests/orchestrator/format_1/store", tmp_path / "out")
    store = Store.at(out)
    first, second = store.read_runs().to_pylist()
    first |= {"status": "diverged", "last_step": 45, "steps": 60}
    store.write_table(layout.RUNS, layout.runs_table([first, second]))
    rows = store.read_table(name := layout.metrics_file(first["run_id"])).to_pylist()
    rows.append(rows[0] | {"step": 45, "probe": "train", "metric": "loss", "value": math.nan})
    store.write_table(name, pa.Table.from_pylist(rows, layout.METRICS_SCHEMA))

    for found in (analysis.load(out).runs.to_pylist(), Snapshot.read(store).rows):
        assert [row["status"] for row in found] == ["diverged", "finished"]


def test_a_search_does_not_credit_a_run_with_its_parents_score():
    score = DESCRIPTION.picking
    curve = {100: 0.99, 110: 0.7, 120: 0.6}
    rows = [score._asdict() | {"step": step, "value": value} for step, value in curve.items()]
    stored = StoredRun(pa.Table.from_pylist(rows, METRICS_SCHEMA), None)
    assert stored.performance(DESCRIPTION, score, first_step=100).best() == 0.7
    assert stored.performance(DESCRIPTION, score, first_step=0).best() == 0.99
