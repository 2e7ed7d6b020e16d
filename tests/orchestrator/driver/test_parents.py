"""Runs that begin from another store's checkpoints."""

import re
import shutil

import jax
import numpy as np
import optax
import pytest
from flax import serialization

import analysis
from analysis.report.overview import settings_held
from analysis.store.files import Store
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.notices import notices
from orchestrator.driver.planning import make_plan
from search_spaces.errors import InputError
from search_spaces.files.loading import read_sweep
from tests.commands import metrics, runs, write_tiny
from tests.orchestrator.in_process import agenda_for, agenda_from, carry_out, work
from trainers import checkpoint
from trainers.checkpoint import warm_start
from trainers.step import State


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("sweep"))


@pytest.fixture(scope="module")
def parent(file):
    work(file, file.parent / "parent", "steps=80", "seeds=2", "keep_checkpoints=[30, 40]")
    return file.parent / "parent"


def state_of(out, run_id, step):
    data = (out / f"checkpoints/{run_id}/{step:010d}.ckpt").read_bytes()
    return serialization.msgpack_serialize(checkpoint.unpacked(data, run_id, step))


@pytest.mark.parametrize("step", [30, 40])
def test_with_nothing_changed_a_run_equals_its_parent(step, file, parent, tmp_path):
    work(file, tmp_path, f"start.store={parent}", f"start.step={step}", "steps=80", "seeds=2")

    table = analysis.load(tmp_path).runs.to_pylist()
    parents = {row["run_id"]: row["start_run"] for row in table}
    assert list(parents.values()) == [row["run_id"] for row in runs(parent)]
    assert parents.keys().isdisjoint(parents.values())
    assert {(row["status"], row["start_step"]) for row in table} == {("finished", step)}
    for ours, theirs in parents.items():
        assert state_of(tmp_path, ours, 80) == state_of(parent, theirs, 80)
    values = {(parents[key[0]], *key[1:]): value for key, value in metrics(tmp_path).items()}
    assert {key[1] for key in values} == {step, 40, 60, 80}
    shared = {k: v for k, v in values.items() if k[1] > 40 or (k[1] == 40 and k[2] != "train")}
    assert shared.items() <= metrics(parent).items()


@pytest.mark.parametrize("edited", [False, True])
def test_a_stage_says_if_its_code_is_not_its_parents(edited, parent, tmp_path):
    text = "def same(probe, random):\n    return probe()\n"
    copy = shutil.copytree(parent, tmp_path / "parent")
    manifest = Store.at(copy).require_manifest()
    recorded = manifest.model_copy(update={"sources": {"staged.py": text}})
    (copy / "manifest.json").write_bytes(recorded.to_bytes())
    (tmp_path / "staged.py").write_text(text + "# A remark\n" * edited)
    sets = [f"start.store={copy}", "steps=100", "probes=['staged:same']"]
    store = Store.at(tmp_path / "out")
    plan = make_plan(read_sweep(str(write_tiny(tmp_path)), sets=sets), store)
    said = " ".join(notices(Agenda(plan, store)))
    assert ("staged.py has changed since it trained the runs that this sweep" in said) == edited


def test_the_new_store_stands_alone(file, parent, tmp_path, monkeypatch):
    copy = shutil.copytree(parent, tmp_path / "parent")
    changed = [f"start.store={copy}", "data.p_bursty=0"]
    work(file, tmp_path / "straight", *changed, "steps=120")
    work(file, tmp_path / "out", *changed, "steps=100", packs=1, heard=False)
    shutil.rmtree(copy)

    work(file, tmp_path / "out", *changed, "steps=120")
    carry_out(agenda_from(tmp_path / "out", tmp_path / "repeat"))

    assert {key[1] for key in metrics(tmp_path / "out")} == {80, 100, 120}
    assert (
        metrics(tmp_path / "out") == metrics(tmp_path / "straight") == metrics(tmp_path / "repeat")
    )
    assert settings_held(analysis.load(tmp_path / "out"))["start.step"] == "80"
    moved = [f"start.store={parent}", "data.p_bursty=0", "steps=120"]
    assert agenda_for(file, tmp_path / "out", *moved).to_train == []


def test_the_parents_content_is_part_of_the_id(file, parent, tmp_path):
    def ids(store, step):
        sets = [f"start.store={store}", f"start.step={step}", "steps=90"]
        return [run.run_id for run in agenda_for(file, tmp_path / "out", *sets).runs]

    assert ids(parent, 30) == ids(shutil.copytree(parent, tmp_path / "copy"), 30) != ids(parent, 40)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["steps=80"], "steps: is 80, but the runs start from step 80"),
        (
            ["start.step=7"],
            "one of the steps that it has kept: [30, 40, 60, 80]",
        ),
        (["seeds=3"], "has no run of this model with seed=2"),
        (["optimizer.max_lr=0.5"], "Set optimizer.max_lr as in the one"),
        (["start.run=zz"], "no runs of"),
        (["data.labels=16"], "does not fit: params/"),
        (["start.store=nowhere"], "holds no sweep's results"),
        (["search.sampler=tpe"], "Name one run for all of them to start from"),
    ],
)
def test_what_cannot_start_is_refused_before_anything_is_written(
    sets, message, file, parent, tmp_path
):
    with pytest.raises(InputError, match=re.escape(message)):
        agenda_for(file, tmp_path, f"start.store={parent}", "steps=90", *sets)
    assert list(tmp_path.iterdir()) == []


def test_a_store_keeps_the_start_that_it_has(file, parent, tmp_path):
    named = [f"start.store={parent}", f"start.run='{runs(parent)[1]['run_id'][:8]}'", "steps=90"]
    agenda = work(file, tmp_path, *named, packs=0, heard=False)
    assert {row["start_run"] for row in agenda.rows} == {runs(parent)[1]["run_id"]}
    for sets in (["steps=90"], [*named, "start.step=30"]):
        with pytest.raises(InputError, match=r"start\.\w+: stored"):
            agenda_for(file, tmp_path, *sets)


def test_runs_that_are_added_begin_where_the_others_did(file, tmp_path):
    first, then = tmp_path / "first", [f"start.store={tmp_path / 'first'}", "steps=200"]
    work(file, first, "seeds=2", "keep_checkpoints=[40]", "grid.data.p_bursty=[0, 1]")
    work(file, tmp_path / "out", *then, "grid.data.p_bursty=[0]", packs=0, heard=False)
    work(file, first, "seeds=2", "steps=60", "grid.data.p_bursty=[0, 1]")

    for added in (["grid.data.p_bursty=[0]", "seeds=2"], ["grid.data.p_bursty=[0, 1]"]):
        rows = agenda_for(file, tmp_path / "out", *then, *added).rows
        assert [row["start_step"] for row in rows] == [40] * 4
    for path in first.glob("checkpoints/*/0000000040.ckpt"):
        path.unlink()
    with pytest.raises(InputError, match="at step 40, where the stored runs began"):
        agenda_for(file, tmp_path / "out", *then, *added)


_PLAIN = "{steps: 1, eval_sequences: 16, data.classes: 40, model: {arch: rnn, depth: 1, width: 8}}"
_FROZEN = "interventions=[{freeze: 'layer0.*'}]"


@pytest.mark.parametrize(
    ("before", "gained", "change"),
    [
        ("optimizer.max_lr=[0.01]", "optimizer.max_lr=[0.0001]", "optimizer.max_lr=0.0001"),
        ("conditions.plain={}", f"conditions.frozen.{_FROZEN}", _FROZEN),
    ],
)
def test_added_seeds_pass_over_parents_that_have_since_been_given_the_stages_settings(
    before, gained, change, tmp_path
):
    first, out = tmp_path / "first", tmp_path / "out"
    then = [f"start.store={first}", "steps=2", change]
    work(_PLAIN, first, before)
    work(_PLAIN, out, *then, packs=0, heard=False)
    work(_PLAIN, first, gained, "seeds=2")
    with pytest.raises(InputError, match=r"began from runs with .* no such run with seed=1"):
        agenda_for(_PLAIN, out, *then, "seeds=2")

    alike = work(_PLAIN, first, before, "seeds=2").runs
    added = agenda_for(_PLAIN, out, *then, "seeds=2").runs
    assert [run.parent.run_id for run in added] == [run.run_id for run in alike]


@pytest.mark.parametrize("added", ["seeds=2", "data.p_bursty=[0, 1]"])
@pytest.mark.parametrize("same_ids", [False, True])
def test_no_run_is_added_once_the_parents_have_been_replaced(added, same_ids, tmp_path):
    first, out = tmp_path / "first", tmp_path / "out"
    then = [f"start.store={first}", "steps=2", "data.p_bursty=[0]"]
    work(_PLAIN, first, "seeds=2")
    [run] = work(_PLAIN, out, *then, packs=0, heard=False).runs
    if same_ids:  # as after an edit of the user's code
        files = sorted(
            first.glob("checkpoints/*/*.ckpt"), key=lambda f: run.parent.run_id in str(f)
        )
        shutil.copy(*files)
    else:
        shutil.rmtree(first)
        work(_PLAIN, first, "seeds=2", "optimizer.max_lr=1e-5")
    with pytest.raises(InputError, match="has other checkpoints than these runs began from"):
        agenda_for(_PLAIN, out, *then, added)


def test_parents_that_finished_at_different_steps_are_refused(file, parent, tmp_path):
    copy = shutil.copytree(parent, tmp_path / "parent")
    work(file, copy, "steps=90")
    sets = [f"start.store={copy}", "steps=100", "seeds=2"]
    with pytest.raises(InputError, match=r"from 80 to 90.* all have kept: \[30, 40, 80\]"):
        agenda_for(file, tmp_path / "out", *sets)
    assert len(agenda_for(file, tmp_path / "out", *sets, "start.step=80").runs) == 4


def test_a_seed_does_not_begin_from_another_condition(file, tmp_path):
    work(file, tmp_path / "first", "steps=1", "grid.data.p_bursty=[0, 1]")
    work(file, tmp_path / "first", "steps=1", "grid.data.p_bursty=[0]", "seeds=2")
    sets = [f"start.store={tmp_path / 'first'}", "data.p_bursty=1", "seeds=2"]
    with pytest.raises(InputError, match=r"Set data\.p_bursty, optimizer\.max_lr as in the one"):
        agenda_for(file, tmp_path / "out", *sets)


def test_the_seeds_of_a_boundary_search_are_no_parents_of_one_cell(file, tmp_path):
    """Each draw has a seed of its own."""
    search = tmp_path / "search.yaml"
    search.write_text(file.read_text().replace("optimizer.max_lr", "data.p_bursty"))
    work(search, tmp_path / "first", "steps=1", "search.sampler=boundary", "search.startup_draws=2")
    with pytest.raises(InputError, match=r"with seed=0 only at data\.p_bursty="):
        agenda_for(file, tmp_path / "out", f"start.store={tmp_path / 'first'}", "seeds=2")


def test_runs_whose_parents_trained_on_different_data_are_refused(file, tmp_path):
    arms = "conditions={a: {model.depth: 1, data.p_bursty: 0}, b: {model.depth: 2}}"
    work(file, tmp_path / "first", "steps=1", arms)
    start = f"start.store={tmp_path / 'first'}"
    with pytest.raises(InputError, match="which trained on different data"):
        agenda_for(file, tmp_path / "out", start, "grid.model.depth=[1, 2]")

    # Nor one at a time, since runs on the same data share their baselines.
    work(file, tmp_path / "out", start, "grid.model.depth=[1]", packs=0, heard=False)
    with pytest.raises(InputError, match="which trained on different data"):
        agenda_for(file, tmp_path / "out", start, "grid.model.depth=[2]")


def test_a_parent_that_the_store_has_copied_needs_no_other_checkpoint(file, parent, tmp_path):
    """As when both are published without checkpoints, and checked out in another folder."""
    first, out = shutil.copytree(parent, tmp_path / "first"), tmp_path / "out"
    then = ["steps=81", "search.draws=1", "grid.data.p_bursty=[0]"]
    [stored] = work(file, out, f"start.store={first}", *then).runs
    for store in (first, out):
        shutil.rmtree(store / "checkpoints")

    for place in (first, shutil.copytree(first, tmp_path / "moved")):
        sets = [f"start.store={place}", *then]
        assert agenda_for(file, out, *sets).to_train == []
        [added] = agenda_for(file, out, *sets, "grid.data.p_bursty=[0, 1]").to_train
        assert added.parent == stored.parent
        for target in (out, tmp_path / "new"):
            with pytest.raises(InputError, match=f"has no checkpoints.* --from {place} --out NEW"):
                agenda_for(file, target, *sets, "seeds=2")


def test_a_stage_that_changes_nothing_keeps_adams_count(file, tmp_path):
    def stage(out, *sets):
        return work(file, tmp_path / out, "search.draws=1", *sets).runs[0]

    stage("sgd", "optimizer.name=sgd")
    second = stage("adam", f"start.store={tmp_path / 'sgd'}", "steps=60", "keep_checkpoints=45")
    third = stage("third", f"start.store={tmp_path / 'adam'}", "start.step=45", "steps=60")

    assert state_of(tmp_path / "third", third.run_id, 60) == state_of(
        tmp_path / "adam", second.run_id, 60
    )
    assert third.parent.adam_steps == 5
    # Format 2 gave this id to a run whose count was 45.
    assert third.run_id != third.settings.run_id(f"gaussian from {third.parent.digest}")


COSINE = ["optimizer.schedule=cosine", "optimizer.warmup_steps=4"]


@pytest.mark.parametrize(
    "sets",
    [
        ["optimizer.decay_steps=50"],
        ["optimizer.decay_steps=81"],
        ["grid.optimizer.decay_steps=[80, 500]"],
        ["search.space.optimizer.decay_steps={uniform: [70, 9000]}", "search.sampler=tpe"],
    ],
)
def test_a_stage_whose_rate_is_zero_is_refused(sets, file, parent, tmp_path):
    start = [f"start.store={parent}", f"start.run='{runs(parent)[0]['run_id']}'", "steps=90"]
    assert agenda_for(file, tmp_path, *start, *COSINE, "optimizer.decay_steps=82").to_train
    with pytest.raises(InputError, match="first update is step 81, so no weight would move"):
        agenda_for(file, tmp_path, *start, *COSINE, *sets)


def test_a_sweep_whose_rate_has_reached_zero_is_not_extended(file, tmp_path):
    sets = [*COSINE, "optimizer.decay_steps=40", "search.draws=1"]
    for steps in (30, 40):
        work(file, tmp_path, *sets, f"steps={steps}")
    assert len(agenda_for(file, tmp_path, *sets, "seeds=2").to_train) == 1
    with pytest.raises(InputError, match="further steps would move no weight"):
        agenda_for(file, tmp_path, *sets, "steps=60")


def test_a_stages_first_train_row_covers_its_own_steps(file, parent, tmp_path):
    """The parent's row covers 21 to 40, and one that ends at 30 covers the first half."""
    work(file, tmp_path / "half", "steps=30", "search.draws=1")
    sets = [f"start.store={parent}", "start.step=30", "search.draws=1"]
    [run] = work(file, tmp_path / "out", *sets).runs

    first = metrics(tmp_path / "half")[run.parent.run_id, 30, "train", "loss"]
    both = metrics(parent)[run.parent.run_id, 40, "train", "loss"]
    second = metrics(tmp_path / "out")[run.run_id, 40, "train", "loss"]
    assert second == pytest.approx(2 * both - first, rel=1e-5)


def test_batch_statistics_carry_over():
    fresh, trained = after_three_steps(optax.adam(0.1))
    data = checkpoint.to_bytes("a", trained._replace(batch_stats={"mean": np.float32([3, 4])}))
    state = warm_start(data, "a", 3, fresh._replace(batch_stats={"mean": np.zeros(2, np.float32)}))
    assert state.batch_stats["mean"].tolist() == [3, 4]


def after_three_steps(optimizer):
    params = {"w": np.ones(2, np.float32)}
    state = optimizer.init(params)
    fresh = State(np.int32(0), np.bool_(False), params, {}, state, {})
    for _ in range(3):
        _, state = optimizer.update(params, state, params)
    return fresh, jax.device_get(fresh._replace(step=np.int32(3), optimizer=state))


def test_moments_carry_over_to_another_optimizer_that_has_them():
    def rate(count):
        return 0.1

    def carried(old, new):
        data = checkpoint.to_bytes("a", after_three_steps(old)[1])
        state = warm_start(data, "a", 3, after_three_steps(new)[0])
        return jax.tree.leaves(jax.device_get(state.optimizer))

    adam, sgd = optax.adam(rate), optax.sgd(rate, momentum=0.9)
    clipped = optax.chain(optax.clip_by_global_norm(9), optax.adamw(rate))
    np.testing.assert_equal(
        carried(adam, clipped), jax.tree.leaves(after_three_steps(clipped)[1].optimizer)
    )
    np.testing.assert_equal(carried(adam, sgd), [[0, 0], 3])
    np.testing.assert_equal(carried(sgd, adam), [0, [0, 0], [0, 0], 3])
