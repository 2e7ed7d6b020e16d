"""What a further command makes of a store."""

import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import analysis
from orchestrator import load_model
from orchestrator.driver.notices import notices
from search_spaces.errors import InputError
from tests.commands import metrics, runs, write_tiny
from tests.orchestrator.in_process import agenda_for, work

WITH_A_DIVERGENCE = ["search.space.optimizer.max_lr={log_uniform: [1e-30, 1e38]}", "search.draws=4"]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("sweep"))


@pytest.fixture(scope="module")
def whole(file):
    work(file, file.parent / "whole", "steps=80")
    return file.parent / "whole"


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def test_the_files_overrule_a_stale_table_of_runs(file, tmp_path):
    work(file, tmp_path, packs=1, heard=False)
    assert [row["status"] for row in runs(tmp_path)] == ["pending"] * 2
    rows = agenda_for(file, tmp_path).rows
    assert [(row["status"], row["last_step"]) for row in rows] == [("finished", 40), ("pending", 0)]
    with pytest.raises(TypeError):
        rows[0]["status"] = "pending"
    assert len(agenda_for(file, tmp_path, "steps=50").to_train) == 2


def test_steps_that_were_only_planned_are_forgotten(file, tmp_path):
    work(file, tmp_path, "steps=600", packs=0, heard=False)
    work(file, tmp_path, "steps=20")
    sweep = analysis.load(tmp_path).manifest.sweep
    assert (sweep.schedule.steps, sweep.override_flags()) == (20, ["steps=20"])


def test_steps_that_were_trained_are_not(file, copy):
    work(file, copy, "steps=20")
    sweep = analysis.load(copy).manifest.sweep
    assert (sweep.schedule.steps, sweep.override_flags()) == (80, ["steps=80"])


def test_a_run_that_ends_at_its_checkpoint_keeps_no_later_rows(file, tmp_path):
    work(file, tmp_path, "steps=60", "checkpoint_every=40", "search.draws=1", heard=False)
    next(tmp_path.glob("checkpoints/*/*60.ckpt")).unlink()
    work(file, tmp_path, "steps=40", "search.draws=1")
    assert {key[1] for key in metrics(tmp_path)} == {20, 40}


def test_a_diverged_run_has_the_budget_of_the_others(file, tmp_path):
    def budgets(steps, **options):
        work(file, tmp_path, *WITH_A_DIVERGENCE, f"steps={steps}", **options)
        return {(row["status"], row["steps"]) for row in runs(tmp_path)}

    budgets(20)
    assert budgets(600, packs=0, heard=False) == {("pending", 600), ("diverged", 600)}
    assert budgets(40) == budgets(20) == {("finished", 40), ("diverged", 40)}


def shorten(path):
    pq.write_table(pq.read_table(path).filter(pc.field("step") <= 60), path)


@pytest.mark.parametrize(("damage", "left"), [(shorten, 60), (lambda path: path.unlink(), 0)])
def test_a_store_copied_mid_sweep_is_seen_as_such_and_mended(damage, left, file, whole, copy):
    run_id = runs(copy)[0]["run_id"]
    damage(copy / f"metrics/{run_id}.parquet")

    shown = analysis.load(copy).runs.select(["status", "last_step"]).to_pydict()
    assert shown == {"status": ["interrupted", "finished"], "last_step": [left, 80]}
    [notice] = notices(work(file, copy, "steps=80"))
    assert f"Run {run_id} had ended" in notice
    assert (metrics(copy), runs(copy)) == (metrics(whole), runs(whole))


def test_stray_files_among_the_metrics_are_named_and_ignored(file, whole, copy):
    own = copy / f"metrics/{runs(copy)[0]['run_id']}.parquet"
    shutil.copy(own, own.with_stem(f"{own.stem} (1)"))
    pq.write_table(pa.table({"step": ["one"]}), copy / "metrics/notes.parquet")

    assert analysis.load(copy).metrics == analysis.load(whole).metrics
    [notice] = notices(agenda_for(file, copy))
    assert "(1).parquet, metrics/notes.parquet: does not belong to any run" in notice
    (copy / "metrics/notes.parquet").replace(own)
    with pytest.raises(InputError, match=f"{own.name}: has other columns"):
        analysis.load(copy)


def test_checkpoints_that_cannot_be_kept_are_named(file, copy):
    never, passed = notices(agenda_for(file, copy, "steps=90", "keep_checkpoints=[10, 60, 85, 99]"))
    assert "ends at step 90, before 99." in never
    assert "2 of the runs passed step 10 before" in passed
    assert notices(agenda_for(file, copy, "steps=90", "keep_checkpoints=[60, 80, 90]")) == []


def test_more_seeds_with_fewer_draws_are_pointed_out(file, copy):
    [notice] = notices(agenda_for(file, copy, "seeds=3", "search.draws=1"))
    assert "some seeds have 2 draws of hyperparameters and others get 1" in notice
    assert notices(agenda_for(file, copy, "search.draws=1")) == []
    assert notices(agenda_for(file, copy, "seeds=3")) == []


@pytest.mark.parametrize("grid", ["data.p_bursty=[0, 1]", "data.seed=[0, 1]", "batch_size=[4, 8]"])
def test_runs_of_different_data_are_never_packed_together(grid, file, tmp_path):
    agenda, key = agenda_for(file, tmp_path, grid, "seeds=2"), grid.partition("=")[0]
    packs = agenda.packs(agenda.to_train, size=100, slots=1)
    assert [len(pack) for pack in packs] == [4, 4]
    assert [len({run.settings.dotted()[key] for run, _ in pack}) for pack in packs] == [1, 1]


def test_the_shallow_models_of_the_first_sweep_train_first(tmp_path):
    agenda = agenda_for("arch_compare", tmp_path)
    depths = [run.settings.model.depth for [(run, _)] in agenda.packs(agenda.to_train, 1, 2)]
    assert depths == [2] * 45 + [12] * 45


def test_further_steps_add_scores_and_change_no_probes(file, whole, tmp_path):
    further = ["eval_steps=[0, log, 33]", "keep_checkpoints=[0, 'log:1']"]
    for steps in (5, 33, 35, 80):
        work(file, tmp_path / "grown", *further, f"steps={steps}")
    work(file, tmp_path / "straight", *further, "steps=80")

    values = metrics(tmp_path / "grown")
    assert values == metrics(tmp_path / "straight")
    probed = {key: value for key, value in metrics(whole).items() if key[2] != "train"}
    assert probed.items() < values.items()
    assert sorted({key[1] for key in values}) == [0, 1, 2, 5, 10, 20, 33, 40, 50, 60, 80]
    assert {key[2] for key in values if key[1] == 0} == {key[2] for key in values} - {"train"}
    assert set(analysis.load(tmp_path / "grown").runs["status"].to_pylist()) == {"finished"}
    run_id = runs(whole)[0]["run_id"]
    kept = sorted(int(path.stem) for path in tmp_path.glob(f"grown/checkpoints/{run_id}/*"))
    assert kept == [0, 1, 10, 60, 80]
    assert load_model(tmp_path / "grown", run_id, step=0).step == 0
    assert notices(agenda_for(file, tmp_path / "grown", *further)) == []
