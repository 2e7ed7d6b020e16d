"""`drop`, on stores that need no training. tests/laws/test_dropping.py trains them again."""

import json
import shutil
from unittest import mock

import pyarrow.parquet as pq
import pytest

import analysis
from analysis.store import layout, lock
from analysis.store.files import Store
from orchestrator import drop as command
from orchestrator.drop import drop
from tests.orchestrator.terminal.calling import call, contents
from tests.shared_files import ROOT

RUN, OTHER = "05a840f7661f4f21", "a403aa726e8add1a"


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr("analysis.report.pages.write_report", mock.Mock())
    return shutil.copytree(ROOT / "tests/orchestrator/format_1/store", tmp_path / "out")


def test_only_the_runs_own_files_go_and_its_row_waits(out):
    shutil.copy(out / layout.metrics_file(RUN), out / layout.metrics_file(RUN, "old"))
    (out / layout.metrics_file(RUN, "flip")).write_text("damaged")
    (out / layout.REPORT).write_text("outdated")
    before = contents(out)

    said = call(drop, out, RUN[:6], answer="y\n")

    assert f"{RUN} (transformer, seed 0): finished at step 40; 4 files" in said
    assert "`evaluate` added are deleted too" in said
    assert before.keys() - contents(out).keys() == {
        layout.REPORT,
        layout.metrics_file(RUN),
        layout.metrics_file(RUN, "flip"),
        layout.heads_file(RUN),
        layout.checkpoint_file(RUN, 40),
    }
    assert not (out / layout.checkpoint_folder(RUN)).exists()
    rows = analysis.load(out).runs.select(["status", "last_step"]).to_pydict()
    assert rows == {"status": ["pending", "finished"], "last_step": [0, 40]}
    analysis.report.pages.write_report.assert_called_once()


def test_the_metrics_still_read_as_a_table_when_every_run_is_dropped(out):
    call(drop, out, RUN, OTHER, "--yes")
    assert pq.read_table(out / layout.METRICS).equals(layout.METRICS_SCHEMA.empty_table())


@pytest.mark.parametrize(
    ("words", "answer", "status", "said"),
    [
        ([RUN], "n\n", 1, "Nothing was deleted"),
        ([RUN], "\n", 1, "Nothing was deleted"),
        ([RUN], "", 2, "add --yes"),
        (["--yes"], "", 2, "Say what to drop"),
        (["0", "--yes"], "", 2, "too short"),
        ([RUN, "ffff", "--yes"], "", 2, "ffff: no runs"),
        (["--checkpoints", "--yes"], "", 0, "Nothing to delete"),
    ],
)
def test_nothing_goes_unless_it_is_named_and_confirmed(out, words, answer, status, said):
    before = contents(out)
    assert said in call(drop, out, *words, answer=answer, expect=status)
    assert contents(out) == before


def test_a_store_that_is_in_use_or_published_stays_as_it_is(out):
    before = contents(out)
    with lock.hold(Store.at(out)):
        assert "in use by" in call(drop, out, RUN, "--yes", expect=2)
    (out / layout.PUBLISHED).write_bytes(b"")
    assert "is published" in call(drop, out, RUN, "--yes", expect=2)
    assert contents(out) == before | {layout.PUBLISHED: b""}


def test_a_yes_holds_only_for_what_was_shown(out, monkeypatch):
    def meanwhile():
        return (out / layout.checkpoint_file(RUN, 50)).write_text("new")

    monkeypatch.setattr(command, "_is_confirmed", meanwhile)
    assert "changed meanwhile" in call(drop, out, RUN, expect=2)
    assert Store.at(out).checkpoint_steps(RUN) == [50, 40]


def test_each_run_keeps_the_checkpoint_that_it_would_go_on_from(out):
    store = Store.at(out)
    for run_id, step in [(RUN, 20), (OTHER, 10), (OTHER, 20), (OTHER, 60)]:
        store.write(layout.checkpoint_file(run_id, step), b"damaged")
    others = {name: data for name, data in contents(out).items() if "ckpt" not in name}

    assert "2 old checkpoints of 1 run" in call(drop, out, OTHER, "--checkpoints", "--yes")
    assert [store.checkpoint_steps(each) for each in (RUN, OTHER)] == [[40, 20], [60, 40]]
    call(drop, out, "--checkpoints", "--yes")
    assert store.checkpoint_steps(RUN) == [40]
    assert others.items() < contents(out).items()


def test_a_stage_that_began_from_the_run_is_named(out):
    stage = shutil.copytree(ROOT / "tests/orchestrator/format_2/store", out.with_name("stage"))
    manifest = json.loads((stage / layout.MANIFEST).read_text())
    manifest["sweep"]["start"]["store"] = str(out)
    (stage / layout.MANIFEST).write_text(json.dumps(manifest))

    assert f"The sweep in {stage} began from 1" in call(drop, out, RUN, answer="n\n", expect=1)
    assert "The sweep in" not in call(drop, out, OTHER, answer="n\n", expect=1)
