import shutil

import pytest

import analysis
from search_spaces.errors import InputError
from search_spaces.loading import load_sweep
from tests.orchestrator.in_process import agenda_for, agenda_from, carry_out, work

SWEEP = """
steps: 20
eval_every: 10
eval_sequences: 64
model: {depth: 1, width: 8}
optimizer: {warmup_steps: 1}
grid: {optimizer.weight_decay: [0.01, 0.1]}
search:
  draws: 3
  space: {optimizer.max_lr: {log_uniform: [1e-4, 0.03]}}
claims:
  - says: Less decay fits the training data better
    of: {optimizer.weight_decay: 0.01, probe: train, metric: loss}
    below: {optimizer.weight_decay: 0.1}
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("confirming") / "sweep.yaml"
    path.write_text(SWEEP)
    return path


@pytest.fixture(scope="module")
def confirmed(file):
    work(file, file.parent / "confirmed", "search.confirm=2")
    return file.parent / "confirmed"


def fresh(out):
    return [row for row in analysis.load(out).runs.to_pylist() if row["confirms"]]


def judged(out):
    [verdict] = analysis.verdicts(analysis.load(out))
    return verdict.provisional, verdict.comparisons


def test_the_verdict_rests_on_each_conditions_best_draw_trained_on_fresh_seeds(confirmed):
    results = analysis.load(confirmed)
    rows = analysis.curve_table(results).to_pylist()
    searched = [row for row in rows if row["step"] == 20 and row["seed"] == 0]
    best = {
        decay: min(
            (row for row in searched if row["optimizer.weight_decay"] == decay),
            key=lambda row: row["train/loss"],
        )["optimizer.max_lr"]
        for decay in (0.01, 0.1)
    }
    keys = "optimizer.weight_decay", "optimizer.max_lr", "seed", "status"
    assert {tuple(map(row.get, keys)) for row in fresh(confirmed)} == {
        (*each, seed, "finished") for each in best.items() for seed in (100_000, 100_001)
    }
    provisional, [found] = judged(confirmed)
    assert not provisional
    assert {*found.runs, *found.reference_runs} == {f"{r['run_id']}@20" for r in fresh(confirmed)}
    assert found.basis == "20 steps, 2 fresh seeds, best of 3 draws"


def test_confirmation_grows_and_resumes_to_the_same_verdict(file, confirmed, tmp_path):
    out = tmp_path / "out"
    work(file, out, "steps=10", "search.draws=2", "search.confirm=1")
    work(file, out)
    assert judged(out)[0]  # what was confirmed is no longer what the search picks from
    assert not judged(out)[1][0].confirmed
    killed = work(file, out, "search.confirm=2", packs=1, heard=False)
    assert all(run.confirms for run in killed.to_train)
    assert judged(out)[0]
    work(file, out, "search.confirm=2")
    assert judged(out) == judged(confirmed)
    assert not agenda_for(file, out, "search.confirm=2").to_train
    assert not agenda_for(file, out, "search.confirm=1").to_train


def test_the_command_that_an_unreplicated_verdict_gives_decides_it(file, confirmed, tmp_path):
    out = tmp_path / "out"
    work(file, out)
    [verdict] = analysis.verdicts(analysis.load(out))
    assert (verdict.outcome, verdict.provisional) == ("unreplicated", False)
    assert verdict.command == f"python -m orchestrator.sweep --from {out} --confirm 3"
    carry_out(agenda_from(out, out, "search.confirm=3"))
    [verdict] = analysis.verdicts(analysis.load(out))
    assert (verdict.command, verdict.comparisons[0].seeds) == (None, 3)


def test_a_repeat_is_confirmed_too_and_a_subset_confirms_only_itself(file, confirmed, tmp_path):
    carry_out(agenda_from(confirmed, tmp_path / "again"))
    assert judged(tmp_path / "again") == judged(confirmed)
    out = shutil.copytree(confirmed, tmp_path / "out")
    added = agenda_for(file, out, "search.confirm=3", "optimizer.weight_decay=0.1").to_train
    assert [(run.settings.optimizer.weight_decay, run.settings.seed) for run in added] == [
        (0.1, 100_002)
    ]


def test_a_confirmation_that_never_began_is_forgotten(file, tmp_path):
    work(file, tmp_path, "search.confirm=2", packs=1, heard=False)
    work(file, tmp_path)
    assert (fresh(tmp_path), judged(tmp_path)[0]) == ([], False)


def test_an_adaptive_search_is_confirmed_after_its_last_wave(file, tmp_path):
    adaptive = "search.sampler=tpe", "search.startup_draws=2", "optimizer.weight_decay=0.1"
    agenda = work(file, tmp_path, *adaptive, "search.confirm=1")
    assert [run.confirms for run in agenda.runs] == [False, False, False, True]
    assert [row["status"] for row in fresh(tmp_path)] == ["finished"]


@pytest.mark.parametrize(
    ("name", "more", "cause"),
    [
        ("burstiness", [], "there is no search"),
        ("phase_diagram", [], "picks no draw"),
        ("arch_compare", ["start.store=first"], "no counterpart"),
        ("arch_compare", ["seed=[0, 100001]"], "to be free"),
    ],
)
def test_what_cannot_be_confirmed_is_refused(name, more, cause):
    with pytest.raises(InputError, match=cause):
        load_sweep(name, sets=["search.confirm=3", *more])
