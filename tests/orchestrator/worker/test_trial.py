"""A worker's side of the promises, on a real store but without Ray."""

import contextlib
import math
import threading

import jax
import numpy as np
import pytest

from analysis.store import lock, run_tables
from analysis.store.files import Store
from analysis.store.layout import metrics_file
from analysis.store.status import Status
from orchestrator.worker import pack_training
from orchestrator.worker.job import Assignment, Job
from orchestrator.worker.trial import ATTEMPTS, Trainer
from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import plan_runs
from tests.commands import metrics, write_tiny
from tests.trainers.short_runs import few_shot
from trainers import checkpoint, memory
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.tasks.few_shot.data import FewShotData
from trainers.tasks.few_shot.sources.source import Gaussian


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    file = write_tiny(tmp_path_factory.mktemp("sweep"))

    def plan(*sets):
        sweep = load_sweep(str(file), sets=sets)
        return sweep.schedule, plan_runs(sweep, draw(sweep), "gaussian")

    return plan


@contextlib.contextmanager
def trainer_for(out, schedule, runs):
    store = Store.at(out)
    with lock.hold(store) as token:
        pack = [Assignment(run, schedule.steps) for run in runs]
        trainer = Trainer(Job(store, token, schedule, FewShotData(Gaussian()), [pack], None))
        trainer.assign(pack)
        yield trainer


def train(out, schedule, runs, packed=False):
    """Every report of training `runs` to the end."""
    reports = []
    for pack in [runs] if packed else [[run] for run in runs]:
        with trainer_for(out, schedule, pack) as trainer:
            reports.append(trainer.advance())
            while not reports[-1].done:
                reports.append(trainer.advance())
    return reports


def checkpoints(out, run):
    return sorted((out / "checkpoints" / run.run_id).iterdir())


@pytest.fixture(scope="module")
def straight(plan, tmp_path_factory):
    out = tmp_path_factory.mktemp("straight")
    train(out, *plan("steps=110"))
    return out


def test_runs_are_scored_on_the_cadence_and_at_the_end(straight, plan):
    values = metrics(straight)
    assert {key[1] for key in values} == {20, 40, 60, 80, 100, 110}
    shared = {"full_accuracy", "context_rate", "loss"}
    assert {key[2:] for key in values} == {
        *(
            (probe, m)
            for probe in ("icl_holdout", "icl_train")
            for m in {*shared, "choice_accuracy"}
        ),
        *((probe, m) for probe in ("iwl", "iwl_common", "iwl_rare", "train") for m in shared),
    }
    run = plan()[1][0]
    rows = Store.at(straight).read_rows(metrics_file(run.run_id))
    sizes = [row["n"] for row in rows if (row["probe"], row["metric"]) == ("train", "loss")]
    assert sizes == [640] * 5 + [320]
    assert [path.name for path in checkpoints(straight, run)] == [
        "0000000090.ckpt",
        "0000000110.ckpt",
    ]


def test_extending_equals_training_straight_through(straight, plan, tmp_path):
    for sets in (["steps=7"], ["steps=40", "checkpoint_every=9"], ["steps=53"], ["steps=110"]):
        train(tmp_path, *plan(*sets))
    assert metrics(tmp_path) == metrics(straight)
    for run in plan()[1]:
        ours, theirs = (checkpoints(out, run)[-1].read_bytes() for out in (tmp_path, straight))
        assert ours == theirs


def test_stopping_anywhere_loses_nothing(straight, plan, tmp_path, monkeypatch):
    monkeypatch.setattr(pack_training, "SLICE_SECONDS", 0.002)
    schedule, [run, _] = plan("steps=110")
    reached = 0
    for _ in range(4):
        with trainer_for(tmp_path, schedule, [run]) as trainer:
            assert trainer.advance().runs[0].step == reached
            for _ in range(2):
                reached = trainer.advance().runs[0].step
            trainer.save()
    assert 0 < reached < 110
    train(tmp_path, *plan("steps=110"))
    assert metrics(tmp_path) == metrics(straight)


@pytest.mark.parametrize(
    ("damage", "warning", "resumed_from"),
    [
        (lambda new, old, other: new.write_bytes(new.read_bytes()[:-9]), "truncated", 30),
        (lambda new, old, other: new.write_bytes(b""), "truncated", 30),
        (lambda new, old, other: new.write_bytes(other.read_bytes()), "belongs to run", 30),
        (lambda new, old, other: new.write_bytes(old.read_bytes()), "holds step 30", 30),
        (lambda new, old, other: [path.write_text("x") for path in (new, old)], "damaged", 0),
        (
            lambda new, old, other: (
                new.parents[2] / f"metrics/{new.parent.name}.parquet"
            ).unlink(),
            "ahead of the run's stored metrics",
            0,
        ),
    ],
)
def test_a_bad_checkpoint_gives_way_to_the_one_before(
    damage, warning, resumed_from, straight, plan, tmp_path
):
    schedule, runs = plan("steps=60")
    train(tmp_path, schedule, runs)
    old, new = checkpoints(tmp_path, runs[0])
    damage(new, old, checkpoints(tmp_path, runs[1])[-1])

    first, *_ = train(tmp_path, *plan("steps=110"))

    assert new.name in first.warnings[0]
    assert warning in first.warnings[0]
    assert first.runs[0].step == resumed_from
    assert metrics(tmp_path) == metrics(straight)


def test_a_checkpoint_of_other_shapes_is_refused(plan):
    run = plan()[1][0].settings
    [state] = Pack([run], Problem.build(few_shot(run), plan()[0])).states
    wider = jax.tree.map(lambda x: np.zeros((*x.shape, 2), x.dtype), state.params)
    with pytest.raises(checkpoint.CheckpointError, match="other shapes"):
        checkpoint.from_bytes(checkpoint.to_bytes("a", state._replace(params=wider)), "a", 0, state)


def test_a_pack_matches_its_runs_alone_and_outlives_a_diverged_member(straight, plan, tmp_path):
    schedule, runs = plan("steps=110")
    [doomed] = plan("optimizer.max_lr=1e38", "optimizer.warmup_steps=1")[1]
    train(tmp_path, plan("steps=30")[0], runs[:1])  # members may start at different steps

    last = train(tmp_path, schedule, [*runs, doomed], packed=True)[-1]

    assert [run.status for run in last.runs] == [Status.FINISHED] * 2 + [Status.DIVERGED]
    packed = metrics(tmp_path)
    assert math.isnan(packed.pop((doomed.run_id, last.runs[2].step, "train", "loss")))
    assert last.runs[2].step < 5
    assert packed.keys() == metrics(straight).keys()
    for key, value in metrics(straight).items():
        assert key[3] != "loss" or packed[key] == pytest.approx(value, rel=1e-4)


def test_a_run_that_raises_is_retried_and_then_fails(plan, tmp_path, monkeypatch):
    calls = []

    def broken(self, step):
        calls.append(step)
        raise FloatingPointError("<b>no luck</b>")

    monkeypatch.setattr(Pack, "train_until", broken)
    schedule, runs = plan()
    [report] = train(tmp_path, schedule, runs[:1])[-1].runs
    assert (len(calls), report.status) == (ATTEMPTS, Status.FAILED)
    assert report.error.splitlines()[-1].startswith("FloatingPointError: <b>no luck</b>")


def test_a_worker_that_outlives_its_driver_writes_nothing(plan, tmp_path):
    schedule, runs = plan()
    with trainer_for(tmp_path, schedule, runs[:1]) as orphan:
        orphan.advance()
    with lock.hold(Store.at(tmp_path)):
        assert "took over the lock" in orphan.advance().fatal
    assert {path.name for path in tmp_path.iterdir()} == {".lock", "stretches"}


def test_each_stretch_is_added_to_those_before(plan, tmp_path):
    runs = plan()[1]
    train(tmp_path, plan("steps=25")[0], runs[:1])
    for _ in range(2):  # the second has nothing to train
        train(tmp_path, *plan())
    rows = Store.at(tmp_path).read_rows(f"stretches/{runs[0].run_id}.parquet")
    assert [(row["from_step"], row["pack_size"]) for row in rows] == [(0, 1), (25, 1)]
    assert dict(rows[1]["versions"])["jax"] == jax.__version__
    assert rows[1]["device"].startswith("cpu")


def test_an_evaluation_rewrites_only_the_last_part(straight, plan, tmp_path, monkeypatch):
    monkeypatch.setattr(run_tables, "EVALUATIONS_PER_PART", 2)
    written, write = [], Store.write_table
    monkeypatch.setattr(
        Store, "write_table", lambda *args: (written.append(args[2].num_rows), write(*args))
    )
    for steps in (40, 45, 70, 110):  # a part is full, begun off the cadence, and ended off it
        train(tmp_path, *plan(f"steps={steps}"))
    assert metrics(tmp_path) == metrics(straight)
    assert max(written) == 2 * 20

    run = plan()[1][0]
    assert len(list(tmp_path.glob(f"metrics/{run.run_id}*"))) == 3
    (tmp_path / f"metrics/{run.run_id}-00001.parquet").unlink()
    train(tmp_path, *plan("steps=110"))
    assert metrics(tmp_path) == metrics(straight)


def test_metrics_read_as_one_table_while_they_are_written(plan, tmp_path):
    train(tmp_path, *plan())
    writer = threading.Thread(target=train, args=(tmp_path, *plan("steps=400")))
    writer.start()
    sizes = set()
    while writer.is_alive():
        sizes.add(len(metrics(tmp_path)))
    assert len(sizes) > 2


def test_a_pack_too_large_for_its_device_is_split(plan, tmp_path, monkeypatch):
    schedule, runs = plan("search.draws=5")
    each = memory.bytes_per_run(runs[0].settings, few_shot(runs[0].settings))
    monkeypatch.setattr(memory, "free_device_bytes", lambda _: 1.5 * each)
    store, pack = Store.at(tmp_path), [Assignment(run, 20) for run in runs]
    with lock.hold(store) as token:
        trainer = Trainer(
            Job(store, token, schedule, FewShotData(Gaussian()), [pack], None, fit_to_memory=True)
        )
        trainer.assign(pack)
        while not (report := trainer.advance()).done:
            assert len(report.runs) == 1
    assert {key[0] for key in metrics(tmp_path)} == {run.run_id for run in runs}
