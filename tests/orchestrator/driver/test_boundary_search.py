"""A boundary search on a real store."""

import math

import numpy as np
import pytest

import analysis
from analysis.store import layout, lock
from analysis.store.lock import Writer
from analysis.store.status import Status, has_ended
from orchestrator.worker.job import RunReport
from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from tests.commands import ONE_WORKER, PATIENCE, Command, metrics, run, runs, survivors
from tests.orchestrator import in_process

SEARCH = """
steps: 40
eval_every: 20
eval_sequences: 16
checkpoint_every: 30
model: {arch: rnn, depth: 1, width: 8}
search: {sampler: boundary, draws: 6, startup_draws: 3}
"""
CLASSES = "search.space.data.classes: {log_uniform: [40, 4000]}\n"
POOL = "task.name: regression\nsearch.space.task.options.pool: {log_uniform: [1, 1000]}\n"


def write(folder, text=CLASSES):
    (folder / "sweep.yaml").write_text(SEARCH + text)
    return folder / "sweep.yaml"


def play(file, out, icl, *sets, baseline=None):
    """The driver's part, with `icl(row)` in the place of training. None is a failure."""
    agenda = in_process.agenda_for(file, out, *sets)
    score = agenda.sweep.task.icl._asdict()
    with lock.hold(agenda.store) as token:
        agenda.update(writer := Writer(agenda.store, token))
        while agenda.to_train:
            for each in agenda.to_train:
                row, own = agenda.ledger.rows[each.run_id], score | {"run_id": each.run_id, "n": 16}
                if icl(row) is None:
                    agenda.ledger.record(RunReport(each.run_id, Status.FAILED))
                    continue
                level = {"chance": 2 if baseline else 0.5}
                rows = [
                    own | level | {"step": step, "probe": probe, "value": value}
                    for step, value in zip((20, 40), np.broadcast_to(icl(row), 2), strict=True)
                    for probe in agenda.sweep.task.probes
                ]
                writer.write_rows(layout.metrics_file(each.run_id), rows, layout.METRICS_SCHEMA)
                rows = [own | {"baseline": "ridge", "value": baseline}] if baseline else []
                writer.write_rows(layout.baselines_file(each.run_id), rows, layout.BASELINES_SCHEMA)
                agenda.ledger.record(RunReport(each.run_id, Status.FINISHED, 40, 40))
            agenda.update(writer)
    return analysis.load(out)


def test_each_cell_closes_in_on_its_own_threshold_with_a_seed_for_each_draw(tmp_path):
    def icl(row):
        return 0.9 if row["data.classes"] * row["data.p_bursty"] > 150 else 0.5

    file = write(
        tmp_path, CLASSES + "grid: {data.p_bursty: [0.1, 1]}\nclaims: [{says: x, above: chance}]"
    )
    results = play(file, tmp_path / "out", icl, "search.draws=15", "seed=7")
    for row, truth in zip(
        analysis.thresholds(results, "data.classes").to_pylist(), (1500, 150), strict=True
    ):
        assert 0.6 * truth < row["low"] < truth < row["high"] < truth / 0.6
        assert (row["runs"], row["notes"]) == (15, "")
        own = [r for r in results.runs.to_pylist() if r["data.p_bursty"] == row["data.p_bursty"]]
        own.sort(key=lambda each: each["draw"])
        assert [each["data.classes"] for each in own[:3]] == [40, 400, 4000]
        assert [each["seed"] for each in own] == list(range(7, 22))
        assert all(abs(math.log(each["data.classes"] / truth)) < 0.7 for each in own[9:])
    summary = analysis.condition_summary(results).to_pydict()
    assert (summary["counted"], summary["picked_on"]) == ([15, 15], [None, None])
    assert "they decide no claim" in str(analysis.verdicts(results)[0])


def test_whole_numbers_and_a_loss_that_is_read_against_its_predictor(tmp_path):
    def loss(row):
        """Halfway from chance is 1.5 to the predictor, and would be 1 without it."""
        return None if row["draw"] == 4 else 1.3 if row["task.options.pool"] > 3 else 1.9

    results = play(write(tmp_path, POOL), tmp_path / "out", loss, "search.draws=15", baseline=1)
    pools = results.runs.sort_by("draw")["task.options.pool"].to_pylist()
    assert set(pools[-4:]) <= {2, 3, 4, 5}
    [row] = analysis.thresholds(results, "task.options.pool").to_pylist()
    assert (row["runs"], row["low"] < 3.01 < row["estimate"] < 3.99 < row["high"]) == (14, True)


def test_an_onset_at_the_last_evaluation_steers_the_search_like_any_other(tmp_path):
    def drawn(name, learned):
        def icl(row):
            return learned if row["data.classes"] > 200 else 0.5

        results = play(write(tmp_path), tmp_path / name, icl, "search.draws=7")
        return results.runs["data.classes"].to_pylist()

    assert drawn("late", (0.5, 0.9)) == drawn("early", 0.9) != drawn("never", 0.5)


def test_a_grown_search_equals_a_fresh_one(tmp_path):
    def icl(row):
        return 0.9 if row["data.classes"] > 200 + 50 * (row["seed"] % 3) else 0.5

    file = write(tmp_path)
    for draws in (2, 4, 10):
        grown = play(file, tmp_path / "grown", icl, f"search.draws={draws}")
    assert grown.runs == play(file, tmp_path / "fresh", icl, "search.draws=10").runs


def summary(out):
    return sorted(map(str, runs(out))), str(sorted(metrics(out).items()))


def test_a_search_whose_driver_keeps_dying_equals_an_unbroken_one(tmp_path):
    file = write(tmp_path)
    in_process.work(file, tmp_path / "straight")
    for packs in (2, 10, 1):
        in_process.work(file, tmp_path / "out", packs=packs, heard=False)
    in_process.work(file, tmp_path / "out")
    assert len(runs(tmp_path / "out")) == 6
    assert summary(tmp_path / "out") == summary(tmp_path / "straight")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("seeds=3", "a seed of its own"),
        ("seed=[0, 100]", "a seed of its own"),
        ("search.space.data.zipf={uniform: [0, 1]}", "the threshold of one setting"),
        ("search.pruner=asha", "only tpe reads it"),
        ("seed=2147483645", "the last seed exceeds"),
    ],
)
def test_what_a_boundary_search_cannot_do_is_refused(tmp_path, assignment, message):
    with pytest.raises(InputError, match=message):
        load_sweep(str(write(tmp_path)), sets=[assignment])


@pytest.mark.slow
def test_killing_the_command_in_mid_search_changes_nothing(tmp_path):
    file, out = write(tmp_path), tmp_path / "out"
    with Command(file, "--out", out, *ONE_WORKER) as sweep:
        sweep.until(lambda: (out / layout.RUNS).exists() and len(runs(out)) > 3)
        processes = sweep.descendants()
        sweep.process.kill()
    assert survivors(processes, PATIENCE) == []
    assert sum(map(has_ended, runs(out))) < 6

    output = run(file, "--out", out, *ONE_WORKER)

    assert "6/6 runs done" in output
    in_process.work(file, tmp_path / "straight")
    assert summary(out) == summary(tmp_path / "straight")
