import contextlib
import io
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import yaml
from rich.console import Console

import analysis
from analysis.store.layout import checkpoint_file
from analysis.store.status import Status
from orchestrator import sweep
from orchestrator.driver import estimate
from orchestrator.driver.progress import Progress
from orchestrator.hosts.placement import Execution
from orchestrator.terminal import display
from orchestrator.worker.job import RunReport
from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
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
    assert verdict.command == f"icl-sweep run --from {out} --confirm 3"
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


def dry_run(capsys, file, out, *sets):
    with mock.patch.object(sweep, "exit_statuses", contextlib.nullcontext):
        sweep.run(str(file), sets=list(sets), out=str(out), dry_run=True)
    return capsys.readouterr().out


def test_a_dry_run_counts_the_fresh_seeds(file, confirmed, tmp_path, capsys):
    before = dry_run(capsys, file, tmp_path / "new", "search.confirm=3")
    assert "on 3 fresh seeds: up to 6 more runs, of 120 steps in all" in before
    after = dry_run(capsys, file, confirmed, "search.confirm=3")
    assert "12, of which 2 to train" in after
    assert "Then" not in after
    grown = dry_run(capsys, file, confirmed, "search.confirm=3", "optimizer.weight_decay=[0.1, 1]")
    assert "up to 4 more runs" in grown


def test_each_way_of_picking_may_add_its_own_fresh_seeds(tmp_path):
    small = "search.confirm=3", "model.depth=2"
    assert len(agenda_for("arch_compare", tmp_path, *small).to_confirm) == 3 * 2 * 3
    assert len(agenda_for("arch_compare", tmp_path, *small, "search.draws=1").to_confirm) == 3 * 3


def test_the_time_left_and_the_runs_done_include_the_fresh_seeds(file, tmp_path):
    agenda, screen = agenda_for(file, tmp_path, "search.confirm=3"), io.StringIO()
    progress = Progress(agenda)
    shown = display.Display(Console(file=screen, width=200), progress)
    with mock.patch("time.monotonic", return_value=0) as clock:
        progress.measure()
        for run in agenda.runs[:3]:
            agenda.ledger.record(RunReport(run.run_id, Status.FINISHED, step=20))
        clock.return_value = 30
        progress.measure()
        shown.run_ended(agenda.rows[0])
    assert progress.seconds_left == pytest.approx(90)
    assert "3/12 runs done" in screen.getvalue()
    agenda.ledger.record(RunReport(agenda.runs[3].run_id, Status.FINISHED, step=20))
    assert progress.seconds_left == pytest.approx(80)  # at once, since a line is printed now


def test_runs_that_come_already_trained_do_not_count_towards_the_rate(file, tmp_path):
    agenda = agenda_for(file, tmp_path)
    progress, (first, second, *later) = Progress(agenda), agenda.runs
    with mock.patch("time.monotonic", return_value=0) as clock:
        agenda.runs = [first, second]
        progress.measure()
        agenda.runs += later
        for run in (first, *later):
            agenda.ledger.record(RunReport(run.run_id, Status.FINISHED, step=20))
        clock.return_value = 30
        progress.measure()
    assert progress.seconds_left == pytest.approx(30)


def test_the_estimate_includes_the_fresh_seeds(file, tmp_path):
    def hours(*sets):
        return estimate.estimate(agenda_for(file, tmp_path, *sets), Execution()).device_hours

    with mock.patch.multiple(
        estimate,
        fresh_processes=ThreadPoolExecutor,
        _devices_here=lambda _: {"CPU": 2},
        _time_as_a_worker=lambda packs, *_: [estimate.Timing(0, 36, 0)] * len(packs),
    ):
        assert (hours(), hours("search.confirm=3")) == pytest.approx((1.2, 2.4))


def test_runs_that_confirmed_an_earlier_pick_are_not_left_unfinished(file, tmp_path):
    work(file, tmp_path, "seed=1", "search.draws=1")
    work(file, tmp_path, "seed=1", "search.draws=1", "search.confirm=2", packs=1, heard=False)
    earlier = {row["run_id"] for row in fresh(tmp_path)}
    work(file, tmp_path, "seed=1", "search.confirm=2")
    assert [row["status"] for row in fresh(tmp_path)] == ["finished"] * 8
    (lost := tmp_path / checkpoint_file(min(earlier), 20)).unlink()
    carry_out(agenda_from(tmp_path, tmp_path))
    assert lost.exists()


def test_the_command_of_a_stage_decides_it_though_its_parent_has_trained_on(tmp_path):
    file = tmp_path / "sweep.yaml"
    plain = {key: value for key, value in yaml.safe_load(SWEEP).items() if key != "search"}
    file.write_text(yaml.safe_dump(plain))
    parent, child = tmp_path / "parent", tmp_path / "child"
    work(file, parent, "steps=10")
    work(file, child, f"start.store={parent}")
    work(file, parent)
    [verdict] = analysis.verdicts(analysis.load(child))
    work(file, third := tmp_path / "third", f"start.store={child}", "steps=30")
    chain = analysis.verdicts(analysis.load(third))[0].command.split(" && ")
    assert [shlex.split(each)[3] for each in chain] == [str(parent), str(child), str(third)]
    for command in verdict.command.split(" && "):
        store, *sets = shlex.split(command)[3::2]
        carry_out(agenda_from(store, store, *sets))
    assert judged(child)[1][0].seeds == 3


@pytest.mark.parametrize(
    ("name", "more", "cause"),
    [
        ("burstiness", [], "there is no search"),
        ("phase_diagram", [], "no best run to confirm"),
        ("arch_compare", ["start.store=first"], "no run with that seed"),
        ("arch_compare", ["seed=[0, 100001]"], "Keep the sweep's own seeds below"),
    ],
)
def test_what_cannot_be_confirmed_is_refused(name, more, cause):
    with pytest.raises(InputError, match=cause):
        load_sweep(name, sets=["search.confirm=3", *more])
