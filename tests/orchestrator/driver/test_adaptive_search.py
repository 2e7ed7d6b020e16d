"""The driver's waves and the workers' pruning, on a real store."""

import re

import pytest

import analysis
from analysis.store import lock
from analysis.store.lock import Writer
from analysis.store.status import Status
from orchestrator.worker.job import RunReport
from search_spaces.errors import InputError
from tests.commands import metrics, run, runs, sets, write_tiny
from tests.orchestrator import in_process

ADAPTIVE = [
    *("search.sampler=tpe", "search.draws=7", "search.startup_draws=3", "search.pruner=asha"),
    *("search.probe=train", "search.metric=loss", "steps=100", "data.p_bursty=[0, 1]"),
    "search.space.optimizer.max_lr={log_uniform: [1e-2, 10]}",
]


def work(file, out, **options):
    return in_process.work(file, out, *ADAPTIVE, **options)


def summary(out):
    return sorted(map(str, runs(out))), str(sorted(metrics(out).items()))


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adaptive")
    work(write_tiny(folder), folder / "out")
    return folder


def test_cells_get_equal_budgets_and_only_later_draws_are_pruned(straight):
    table = runs(straight / "out")
    cells = [[row for row in table if row["data.p_bursty"] == value] for value in (0, 1)]
    assert [[row["draw"] for row in rows] for rows in cells] == [list(range(7))] * 2
    pruned = [row for row in table if row["status"] == Status.PRUNED]
    assert pruned
    assert all(row["draw"] >= 3 and row["last_step"] in (40, 80) for row in pruned)
    assert any(row["draw"] >= 3 and row["status"] == Status.FINISHED for row in table)


def interrupted(folder):
    file = write_tiny(folder)
    for packs in (2, 10, 3):
        work(file, folder / "out", packs=packs, heard=False)
    return file, folder / "out"


def test_a_resumed_search_equals_an_unbroken_one(straight, tmp_path):
    work(*interrupted(tmp_path))
    assert summary(tmp_path / "out") == summary(straight / "out")


@pytest.mark.slow
def test_the_command_resumes_a_search(straight, tmp_path):
    file, out = interrupted(tmp_path)
    assert "interrupted" in run(out, module="orchestrator.status")

    output = run(file, "--out", out, "--max-concurrent", 1, *sets(*ADAPTIVE))

    assert "14/14 runs done" in output
    assert summary(out) == summary(straight / "out")


def searching(folder, space, *assignments):
    rules = ["search.sampler=tpe", "search.draws=6", "search.startup_draws=2", "steps=20"]
    pinned = ["optimizer.max_lr=0.01", f"search.space.{space}"]
    return write_tiny(folder), folder / "out", *rules, *pinned, *assignments


def test_a_search_that_repeats_its_draws_ends_and_counts_as_complete(tmp_path):
    agenda = in_process.work(*searching(tmp_path, "model.depth={uniform: [1, 2]}"))
    manifest = analysis.load(tmp_path / "out").manifest
    assert sorted(row["model.depth"] for row in agenda.rows) == [1, 2]
    assert (agenda.undrawn, manifest.draws_to_come({})) == (0, 0)
    assert re.search(r"State +finished", run(tmp_path / "out", module="orchestrator.status"))


def test_draws_that_were_planned_but_never_made_are_not_waited_for(tmp_path):
    arguments = searching(tmp_path, "optimizer.warmup_steps={uniform: [1, 100]}")
    assert in_process.work(*arguments, packs=0, heard=False).manifest.draws_to_come({}) == 4
    manifest = in_process.work(*arguments, "search.draws=2").manifest
    assert (manifest.draws_to_come({}), manifest.sweep.search.draws) == (0, 2)


def test_proposed_widths_suit_the_heads(tmp_path):
    space = "model.width={log_uniform: [16, 128]}"
    arguments = searching(tmp_path, space, "model.arch=transformer", "model.heads=3")
    agenda = in_process.agenda_for(*arguments, "search.draws=12")
    with lock.hold(agenda.store) as token:
        while agenda.to_train or agenda.undrawn:
            for each in agenda.to_train:
                agenda.ledger.record(RunReport(each.run_id, Status.FAILED))
            agenda.update(Writer(agenda.store, token))
    widths = [row["model.width"] for row in agenda.rows]
    assert len(widths) > 4
    assert all(width % 6 == 0 and 16 <= width <= 128 for width in widths)


@pytest.mark.parametrize(
    ("space", "named"),
    [
        ("data.burst={uniform: [1, 9]}", "data.burst=9 (from search.space) with data.context=8"),
        ("model.heads={uniform: [2, 4]}", "model.heads=3 (from search.space)"),
    ],
)
def test_a_space_that_could_fail_in_mid_search_is_refused_up_front(space, named, tmp_path):
    with pytest.raises(InputError, match=re.escape(named)):
        in_process.agenda_for(*searching(tmp_path, space, "model.arch=transformer"))


def test_a_repeat_has_its_originals_draws_and_prunings(straight, tmp_path, monkeypatch):
    in_process.carry_out(in_process.agenda_from(straight / "out", tmp_path))
    assert summary(tmp_path) == summary(straight / "out")
