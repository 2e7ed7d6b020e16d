"""A store that has lost a file, or has gained a copy of one."""

import dataclasses
import re
import shlex
import shutil

import pyarrow.parquet as pq
import pytest

import analysis
from analysis.store import run_tables
from analysis.store.files import Store
from analysis.store.layout import runs_table
from orchestrator import load_model
from orchestrator.driver.notices import notices
from orchestrator.driver.snapshots import Snapshot
from orchestrator.reopen.added_scores import Variations, add_probes, add_variations
from search_spaces.errors import InputError
from search_spaces.user_code.finding import CODE_PATH
from tests.commands import runs, write_tiny
from tests.orchestrator.in_process import agenda_for, agenda_from, carry_out, work
from tests.shared_files import ROOT

# Two problems, of two runs each, with checkpoints at steps 30 and 40.
TWO_PROBLEMS = """
grid: {data.p_bursty: [0.5, 1]}
claims:
  - says: A model beats the nearest neighbour.
    of: {probe: icl_holdout}
    above: {probe: icl_holdout, predictor: nearest_neighbour}
"""
PRUNING = [
    *("search.sampler=tpe", "search.draws=6", "search.startup_draws=3", "search.pruner=asha"),
    *("search.probe=train", "search.metric=loss", "steps=100"),
    "search.space.optimizer.max_lr={log_uniform: [1e-2, 10]}",
]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("sweep"), TWO_PROBLEMS)


@pytest.fixture(scope="module")
def whole(file):
    work(file, file.parent / "whole")
    return file.parent / "whole"


@pytest.fixture
def out(whole, tmp_path, monkeypatch):
    return shutil.copytree(whole, tmp_path / "out")


@pytest.fixture
def run_id(whole):
    return runs(whole)[0]["run_id"]


@pytest.fixture
def with_heads(tmp_path):
    """One run of a transformer, which began from another's checkpoint."""
    return shutil.copytree(ROOT / "tests/orchestrator/format_2/store", tmp_path / "old")


def contents(out):
    """Less what tells how often and by which command it was trained."""
    paths = (path for path in out.rglob("[!.]*.*") if path.parent.name != "stretches")
    return {str(p.relative_to(out)): p.read_bytes() for p in paths if p.name != "manifest.json"}


def lose(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def verdict(out):
    return analysis.verdicts(dataclasses.replace(analysis.load(out), location=""))[0]


def evaluate(out, warn=pytest.fail):
    return add_probes(Store.at(out), ["flip"], None, warn)


@pytest.mark.parametrize("lost", ["baselines", "baselines/*", "runs.parquet", "samples.parquet"])
def test_a_lost_file_changes_no_verdict_and_comes_back_without_training(lost, file, whole, out):
    lose(next(out.glob(lost)))
    if lost == "samples.parquet":
        assert verdict(out) == verdict(whole)
    else:
        with pytest.raises(InputError, match=rf"{lost.rstrip('/*')}: .* run the sweep's command"):
            analysis.load(out)

    agenda = agenda_for(file, out)
    assert agenda.to_train == []
    assert [lost.rstrip("*") in notice for notice in notices(agenda)] == [True]
    carry_out(agenda)
    assert contents(out) == contents(whole)
    assert notices(agenda_for(file, out)) == []


def test_no_run_has_scores_before_its_problem_has_baselines(file, tmp_path):
    agenda = agenda_for(file, tmp_path, "data.p_bursty=1")
    packs = agenda.packs
    agenda.packs = lambda *arguments: packs(*arguments)[::-1]
    carry_out(agenda, packs=1, heard=False)
    assert [path.stem for path in tmp_path.glob("baselines/*")] == [agenda.runs[0].run_id]
    assert [path.stem for path in tmp_path.glob("metrics/*")] == [agenda.runs[1].run_id]


def test_a_lost_table_of_runs_is_rebuilt_for_runs_that_the_command_leaves_out(file, out):
    work(file, out, "data.p_bursty=1", "steps=60", "search.confirm=1")
    before = sorted(runs(out), key=str)
    assert {(row["steps"], row["confirms"]) for row in before} >= {(40, False), (60, True)}
    for agenda in (
        lambda: agenda_for(file, out, "data.p_bursty=0.5", "search.draws=1"),
        lambda: agenda_for(file, out, "data.p_bursty=1", "steps=60", "search.confirm=1"),
    ):
        lose(out / "runs.parquet")
        with pytest.raises(InputError, match=r"runs\.parquet: is missing"):
            Snapshot.read(Store.at(out))
        carry_out(agenda())
        assert sorted(runs(out), key=str) == before


def test_the_command_in_the_error_restores_the_table_of_runs(whole, out):
    lose(out / "runs.parquet")
    with pytest.raises(InputError) as error:
        load_model(out)
    assert shlex.split(str(error.value).rpartition(": ")[2])[-2:] == ["--from", str(out)]
    carry_out(agenda_from(out, out))
    assert contents(out) == contents(whole)


@pytest.mark.slow
def test_a_pruned_run_stays_pruned_whatever_it_loses(tmp_path):
    file, out = write_tiny(tmp_path), tmp_path / "out"
    work(file, out, *PRUNING)
    before = contents(out)
    pruned = next(row for row in runs(out) if row["status"] == "pruned")
    last = f"checkpoints/{pruned['run_id']}/{pruned['last_step']:010d}.ckpt"
    for lost in ("runs.parquet", last, f"metrics/{pruned['run_id']}.parquet"):
        lose(out / lost)
        work(file, out, *PRUNING)
        assert contents(out) == before, lost


@pytest.mark.parametrize("steps", [[40], [30, 40]])
def test_a_lost_last_checkpoint_is_an_error_until_it_is_trained_again(
    steps, file, whole, out, run_id
):
    for step in steps:
        lose(out / f"checkpoints/{run_id}/{step:010d}.ckpt")
    assert verdict(out) == verdict(whole)
    for use in (
        lambda: load_model(out, run_id),
        lambda: evaluate(out),
        lambda: add_variations(Store.at(out), Variations(shots=[1]), None, pytest.fail),
    ):
        with pytest.raises(InputError, match=f"{run_id}.*--from {out}"):
            use()

    assert work(file, out, "data.p_bursty=1").ledger.rows[run_id]["status"] == "finished"
    agenda = agenda_for(file, out, "steps=20")
    assert [run.run_id for run in agenda.to_train] == [run_id]
    assert "has lost its last checkpoint" in notices(agenda)[0]
    carry_out(agenda)
    assert contents(out) == contents(whole)
    assert load_model(out, run_id).step == 40


@pytest.mark.parametrize("removed", ["checkpoints", "checkpoints/*/*"])
def test_a_store_without_checkpoints_reads_as_usual_and_grows(removed, file, whole, out, run_id):
    for path in list(out.glob(removed)):
        lose(path)
    assert verdict(out) == verdict(whole)
    assert Snapshot.read(Store.at(out)).rows == Snapshot.read(Store.at(whole)).rows
    more = ["seeds=2", "data.p_bursty=1", "search.draws=1"]
    assert [run.settings.seed for run in agenda_for(file, out, *more).to_train] == [1]
    work(file, out, *more)
    assert agenda_for(file, out).to_train == []

    warnings = []
    assert evaluate(out, warnings.append) == 2
    assert "has no checkpoints" in warnings[0]
    with pytest.raises(InputError, match=f"delete {out}/metrics/{run_id}.parquet and run"):
        load_model(out, run_id)
    lose(out / f"metrics/{run_id}.parquet")
    carry_out(agenda_from(out, out))
    assert load_model(out, run_id).score() == load_model(whole, run_id).score()


def test_more_steps_without_checkpoints_say_what_is_trained_again(file, out, run_id):
    evaluate(out)
    assert notices(agenda_for(file, out, "steps=60")) == []
    lose(out / "checkpoints")
    assert notices(agenda_for(file, out, "seeds=2", "keep_checkpoints=[30]")) == []
    again, later = notices(agenda_for(file, out, "steps=60"))
    assert re.search(f"{run_id}.* no checkpoint, so it has to train again from its start", again)
    assert re.search(r"metrics/\w+\.flip\.parquet.* earlier weights", later)


def test_a_diverged_run_is_loaded_only_at_a_step_that_is_named(file, tmp_path):
    """Nothing records its newest checkpoint, so the loss of that would go unnoticed."""
    [run] = work(file, tmp_path, "data.p_bursty=1", "search.draws=1").runs
    store = Store.at(tmp_path)
    rows = [row | {"status": "diverged", "last_step": 45, "steps": 60} for row in runs(tmp_path)]
    store.write_table("runs.parquet", runs_table(rows))
    lose(tmp_path / f"checkpoints/{run.run_id}/{40:010d}.ckpt")
    with pytest.raises(InputError, match=r"diverged at step 45.*\[30\]"):
        load_model(tmp_path)
    assert load_model(tmp_path, step=30).step == 30


def test_a_store_reads_after_every_write_of_its_sweep(file, tmp_path, monkeypatch):
    write, states = Store.write, set()

    def write_and_read(store, *arguments):
        write(store, *arguments)
        if store.read_manifest():
            states.update(analysis.load(tmp_path).runs["status"].to_pylist())
            Snapshot.read(store)

    monkeypatch.setattr(Store, "write", write_and_read)
    work(file, tmp_path, "search.draws=1", "steps=20", "data.p_bursty=1")
    work(file, tmp_path, "search.draws=1", "steps=40")
    assert states >= {"pending", "finished"}


def test_the_scores_of_a_runs_first_step_come_back(file, tmp_path):
    """Its checkpoint comes before any other step that is scored, so only those are missed."""
    work(file, out := tmp_path / "out", "eval_steps=[0]", "steps=3")
    before = contents(out)
    next((out / "metrics").iterdir()).unlink()
    work(file, out, "eval_steps=[0]", "steps=3")
    assert contents(out) == before


def test_a_lost_stretch_is_not_known_and_verdicts_say_so(file, whole, out):
    lose(out / "stretches")
    unknown = verdict(out)
    notes = [
        {note for each in one.comparisons for note in each.notes}
        for one in (unknown, verdict(whole))
    ]
    assert notes[0] - notes[1] == {
        "It is not known whether the runs trained on the same kind of device."
    }
    assert "recorded as not known" in notices(work(file, out))[0]
    assert pq.read_table(out / "stretches")["device"].to_pylist() == [None] * 4
    assert (verdict(out), notices(agenda_for(file, out))) == (unknown, [])


def test_a_lost_start_is_copied_again_if_it_can_be(file, out, tmp_path):
    child, stage = tmp_path / "child", [f"start.store={out}", "steps=50", "data.p_bursty=1"]
    work(file, child, *stage)
    before = contents(child)
    lose(child / "starts")
    assert "is copied again" in notices(work(file, child, *stage))[0]
    assert contents(child) == before

    lose(child / "starts")
    lose(out)
    assert work(file, child, *stage).to_train == []


def test_evaluate_restores_the_baselines_of_its_probe(out, tmp_path, monkeypatch):
    monkeypatch.setenv(CODE_PATH, str(tmp_path))
    (tmp_path / "same_again.py").write_text(
        "def same(inputs_of, random):\n    return inputs_of()\n"
    )
    asked = Store.at(out), ["same_again:same"], None, pytest.fail
    add_probes(*asked)
    before = contents(out)
    lose(next(out.glob("baselines/*.same.parquet")))
    assert add_probes(*asked) == 0
    assert contents(out) == before

    for path in out.glob("baselines/" + "?" * 16 + ".parquet"):
        lose(path)
    with pytest.raises(InputError, match="baselines: has lost"):
        analysis.load(out)


def test_a_run_that_has_lost_its_heads_has_not_ended(with_heads):
    lose(with_heads / "heads")
    assert analysis.load(with_heads).runs["status"].to_pylist() == ["interrupted"]
    assert len(agenda_from(with_heads, with_heads).to_train) == 1


def test_a_lost_manifest_is_named(file, out):
    lose(out / "manifest.json")
    with pytest.raises(InputError, match=r"manifest\.json: is missing"):
        agenda_for(file, out)


def tables(out):
    results = analysis.load(out)
    names = ("runs", "metrics", "heads", "baselines", "stretches", "shots")
    return {name: str(getattr(results, name).to_pylist()) for name in names}


@pytest.mark.parametrize("suffix", [".old", ".flip", ".iwl", ".ablations", "-00000", "-00001"])
def test_a_copy_of_a_runs_file_never_counts(suffix, with_heads):
    before = tables(with_heads)
    for path in list(with_heads.glob("*/*.parquet")):
        shutil.copy(path, path.with_stem(path.stem + suffix))
    assert tables(with_heads) == before
    strays = run_tables.stray_files(Store.at(with_heads), [runs(with_heads)[0]["run_id"]])
    # Heads' rows from training could be `evaluate`'s too. They are read once.
    assert len(strays) == 4 - (suffix == ".ablations")


def test_a_copy_is_not_taken_for_what_evaluate_or_another_run_wrote(file, whole, out, run_id):
    own, other = (out / f"metrics/{row['run_id']}.parquet" for row in runs(out)[:2])
    shutil.copy(own, own.with_stem(f"{run_id}.flip"))
    assert f"{run_id}.flip.parquet: does not belong to" in notices(agenda_for(file, out))[0]
    assert evaluate(out) == 8
    scored = tables(out)
    assert scored != tables(whole)

    shutil.copy(own.with_stem(f"{run_id}.flip"), own.with_stem(f"{run_id}.ciwl"))
    shutil.copy(out / f"baselines/{run_id}.parquet", out / "baselines" / other.name)
    assert tables(out) == scored
    shutil.copy(own, other)
    assert analysis.load(out).runs["status"].to_pylist()[:2] == ["finished", "interrupted"]
    work(file, out)
    assert tables(out)["metrics"] == scored["metrics"]


def test_a_copy_of_a_full_part_is_not_the_next_part(with_heads, monkeypatch):
    [own] = with_heads.glob("metrics/*")
    table = pq.read_table(own)
    monkeypatch.setattr(run_tables, "EVALUATIONS_PER_PART", len(run_tables.steps_of(table)))
    shutil.copy(own, own.with_stem(f"{own.stem}-00001"))
    read = run_tables.read_run(Store.at(with_heads), "metrics", own.stem)
    assert len(read) == len(table)
