"""In a bucket a run's scores are held back. Here no write is ever due by the clock."""

import pytest

from analysis.store.rewrites import Rewrites
from analysis.store.status import Status
from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import plan_runs
from tests.commands import metrics, write_tiny
from tests.orchestrator.worker.test_trial import train
from trainers.pack import Pack


class Killed(BaseException):
    pass


@pytest.fixture
def scored_steps(tmp_path, monkeypatch):
    """Trains a run, and returns its last status and the steps whose scores are stored."""
    monkeypatch.setattr(Rewrites, "store_if_due", lambda _: None)

    def scored_steps(*sets):
        sweep = load_sweep(str(write_tiny(tmp_path)), sets=["steps=110", *sets])
        runs = plan_runs(sweep, draw(sweep), "gaussian")[:1]
        try:
            status = train(tmp_path / "out", sweep.schedule, runs)[-1].runs[0].status
        except Killed:
            status = None
        return status, {step for _, step, _, _ in metrics(tmp_path / "out")}

    return scored_steps


@pytest.mark.parametrize(
    ("error", "stored"), [(Killed, (None, {20})), (ValueError, (Status.FAILED, {20, 40}))]
)
def test_a_checkpoint_and_an_error_store_them(scored_steps, monkeypatch, error, stored):
    train_until = Pack.train_until

    def until_40(pack, step):
        if step > 40:
            raise error
        train_until(pack, step)

    monkeypatch.setattr(Pack, "train_until", until_40)
    assert scored_steps() == stored


def test_a_run_that_cannot_compile_keeps_its_first_scores(scored_steps, monkeypatch):
    monkeypatch.setattr(Pack, "compile", lambda _: 1 / 0)
    assert scored_steps("eval_steps=[0]") == (Status.FAILED, {0})


def test_a_divergence_stores_them(scored_steps, monkeypatch):
    monkeypatch.setattr(Pack, "diverged", property(lambda pack: [pack.steps[0] >= 40]))
    assert scored_steps() == (Status.DIVERGED, {20, 40})
