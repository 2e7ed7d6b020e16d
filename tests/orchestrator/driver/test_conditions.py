"""Conditions in a store: growth, renaming, `--from`, searches and stages."""

import pytest

import analysis
from analysis.store import layout, lock
from analysis.store.lock import Writer
from orchestrator import load_model
from orchestrator.terminal.text import cell_label
from tests.orchestrator.in_process import agenda_for, agenda_from, carry_out, work

TINY = (
    "steps: 4, eval_every: 2, eval_sequences: 8, batch_size: 2, "
    "model: {depth: 1, width: 8}, data: {classes: 16, labels: 8, features: 4}"
)
FAST = "{optimizer: {max_lr: 0.1, warmup_steps: 1}}"


def text(conditions, more="name: arms"):
    return f"{{{TINY}, conditions: {{{conditions}}}, {more}}}"


def planned(agenda):
    """With its plan stored, and nothing trained."""
    with lock.hold(agenda.store) as token:
        agenda.update(Writer(agenda.store, token))
    return agenda


def names(agenda):
    return [row["condition"] for row in agenda.rows]


def test_stored_runs_take_their_new_names_and_a_repeat_can_choose_among_them(tmp_path):
    out = tmp_path / "out"
    plain = planned(agenda_for(text(""), out))
    grown = planned(agenda_for(text(f"a: , b: {FAST}"), out, "seeds=2", "condition=[b, a]"))
    assert (names(plain), names(grown)) == ([None], ["b", "b", "a", "a"])
    stale = grown.store.read(layout.RUNS)

    renamed = planned(agenda_for(text(f"fast: {FAST}, deep: {{model.depth: 2}}"), out))
    held = ["a", "fast", "fast", "a", "deep"]
    assert renamed.store.read_runs()["condition"].to_pylist() == held
    assert [cell_label(renamed.sweep, row) for row in renamed.rows] == ["fast", "deep"]
    assert names(agenda_from(out, out)) == held
    assert names(agenda_from(out, tmp_path / "new", "condition=deep", "batch_size=4")) == ["deep"]
    assert names(agenda_from(out, out, "condition=[a, deep]")) == ["a", "a", "deep"]

    renamed.store.write(layout.RUNS, stale)  # as after a kill between the two files
    assert analysis.load(out).runs["condition"].to_pylist() == held[:4]


@pytest.mark.slow
def test_renaming_trains_nothing_and_a_stage_begins_from_its_own_condition(tmp_path):
    out = tmp_path / "out"
    first = work(text(f"a: , b: {FAST}"), out)
    with lock.hold(first.store) as token:
        first.ledger.save(Writer(first.store, token))
    renamed = planned(agenda_for(text(f"slow: , fast: {FAST}"), out))
    assert (renamed.runs, renamed.to_train) == (first.runs, [])
    assert first.runs[1].run_id in repr(load_model(out, {"condition": "fast"}))
    stage = agenda_for(text(f"x: {FAST}, y: "), tmp_path / "next", f"start.store={out}", "steps=6")
    assert [run.parent.run_id for run in stage.runs] == [run.run_id for run in first.runs[::-1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("search", "runs"), [("sampler: tpe, confirm: 1", 4), ("sampler: boundary", 3)]
)
def test_each_condition_has_a_search_of_its_own(search, runs, tmp_path):
    space = "space: {optimizer.max_lr: {log_uniform: [1e-3, 0.1]}}"
    more = f"search: {{{search}, draws: 3, startup_draws: 2, draws_at_once: 1, {space}}}"
    arms = "a: , b: {optimizer.warmup_steps: 1}"
    agenda = carry_out(agenda_for(text(arms, more), tmp_path, "condition=b"))
    assert names(agenda) == ["b"] * runs
    agenda = carry_out(agenda_for(text(arms.replace("b:", "c:"), more), tmp_path))
    assert sorted(names(agenda)) == ["a"] * runs + ["c"] * runs
    summary = analysis.condition_summary(analysis.load(tmp_path)).to_pydict()
    assert (summary["condition"], summary["draws"]) == (["a", "c"], [3, 3])
    assert agenda_for(text(arms, more), tmp_path).to_train == []
