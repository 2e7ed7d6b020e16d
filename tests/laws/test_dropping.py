"""Wherever `drop` ends or is killed, the sweep's command then gives the same store."""

import itertools

import pytest

import analysis
from analysis.store.files import Store
from orchestrator.drop import drop
from tests.laws.experiments import STEPS, Experiment
from tests.laws.lab import Lab
from tests.laws.of_stores import (
    ROUNDING,
    a_loaded_model_scores_what_its_row_says,
    no_score_depends_on_the_history,
    the_command_ends_any_history_in_the_same_store,
)
from tests.laws.reading import assert_same
from tests.orchestrator.terminal.calling import call, contents

pytestmark = pytest.mark.slow


def dropping(lab, *words):
    with lab.process():
        return call(drop, lab.out, *words, "--yes")


def after_each_kill(lab, *words):
    """A copy of the lab for each write or deletion before which `drop` may die, and one after."""
    for writes in itertools.count():
        other, has_ended = lab.copy(), False
        with other.killed_after(writes):
            has_ended = bool(dropping(other, *words))
        yield other
        if has_ended:
            return


@pytest.mark.parametrize(
    ("experiment", "pick", "warning"),
    [
        (Experiment("regression", diverges=True), {"status": "diverged"}, ""),
        (Experiment("regression", parent_steps=1), {}, ""),
        (Experiment("regression", search="tpe"), {"draw": 0}, "The search chose 1 later run"),
        (Experiment("regression", search="sobol"), {}, "hyperparameters of 2 confirming runs"),
        (Experiment("regression", search="sobol"), {"confirms": True}, ""),
    ],
    ids=["diverged", "stage", "adaptive", "picking", "confirming"],
)
def test_a_dropped_run_trains_again_as_it_was(experiment, pick, warning, tmp_path):
    lab = Lab(tmp_path / "lab", experiment)
    lab.run()
    whole = lab.read()
    run_id = next(key for key, row in whole.runs.items() if pick.items() <= row.items())
    said = dropping(done := lab.copy(), run_id)
    assert warning in said
    assert ("Warning" in said) == bool(warning)
    assert all(each.provisional for each in analysis.verdicts(done.read().results))
    assert not [key for key in done.read().scores if key[0] == run_id]

    for killed in after_each_kill(lab, run_id):
        no_score_depends_on_the_history(killed, killed.read(), whole)
        dropping(again := killed.copy(), run_id)
        assert contents(again.out) == contents(done.out)
        killed.run()
        the_command_ends_any_history_in_the_same_store(killed, killed.read(), whole)
        a_loaded_model_scores_what_its_row_says(killed, whole, run_id)
    done.run(from_store=str(done.out))
    the_command_ends_any_history_in_the_same_store(done, done.read(), whole)


def test_without_its_old_checkpoints_a_store_reads_and_grows_as_before(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression", diverges=True))
    small = {"seeds": 1, "keep_checkpoints": [0, 1]}
    lab.run(small)
    whole, grown = lab.read(), lab.copy()
    grown.run(small | {"steps": STEPS + 3})
    for killed in after_each_kill(lab, "--checkpoints"):
        assert_same(killed.read().scores, whole.scores)
        left = [Store.at(killed.out).checkpoint_steps(key) for key in whole.runs]
        killed.run(small | {"steps": STEPS + 3})
        assert_same(killed.read().scores, grown.read().scores)
        assert STEPS in killed.read().results.stretches["from_step"].to_pylist()
    assert [len(steps) for steps in left] == [1, 1]
    assert left[0] == [STEPS]


def test_a_run_leaves_its_pack_and_is_packed_anew(tmp_path):
    lab = Lab(tmp_path / "lab", Experiment("regression"))
    lab.run({"task.options.pool": 8}, runs_per_trial=2)
    whole, store = lab.read(), Store.at(lab.out)
    dropped, other = whole.runs
    assert "trained together with others" in dropping(lab, dropped)
    assert [row["run_id"] for row in store.read_rows("trials.parquet")] == [other]
    lab.run({"task.options.pool": 8}, runs_per_trial=2)
    assert_same(lab.read().scores, whole.scores, ROUNDING)
