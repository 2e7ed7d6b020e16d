"""Which errors cost a run an attempt, and which cost the worker its life."""

import jax
import jax.numpy as jnp
import pytest

from analysis.store import lock
from analysis.store.lock import Writer
from orchestrator.errors import WorkerLost, describe_failure
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.worker.trial import Trainer
from search_spaces.errors import SweepError
from tests.commands import write_tiny
from tests.orchestrator.in_process import agenda_for
from trainers.pack import Pack


def halted(*_):
    raise jax.errors.JaxRuntimeError("INTERNAL: the chip has halted")


def fail_at(step, fault, monkeypatch):
    train = Pack.train_until
    monkeypatch.setattr(Pack, "train_until", lambda p, to: fault() if to > step else train(p, to))


@pytest.fixture
def train(tmp_path):
    """As a worker of Ray's does, which unlike `--local` tries again."""

    def train():
        agenda = agenda_for(write_tiny(tmp_path), tmp_path / "out", "search.draws=1")
        with lock.hold(agenda.store) as token:
            agenda.update(writer := Writer(agenda.store, token))
            job = agenda.next_job(writer, Placement("cpu", {}, 1), Execution())
            (trainer := Trainer(job)).assign(*job.packs)
            while not (report := trainer.advance()).done:
                pass
        agenda.ledger.record(*report.runs)
        return agenda.rows[0]

    return train


def test_an_error_while_running_fails_a_run_only_on_a_second_worker(train, monkeypatch):
    fail_at(30, halted, monkeypatch)  # just after a checkpoint
    with pytest.raises(WorkerLost, match="the chip has halted"):
        train()
    row = train()
    assert row["status"] == "failed"
    assert "the chip has halted" in describe_failure(row)


def test_a_device_that_cannot_add_costs_the_worker_and_then_the_sweep(train, monkeypatch):
    fail_at(0, lambda: halted(monkeypatch.setattr(jax, "device_put", halted)), monkeypatch)
    with pytest.raises(WorkerLost):
        train()
    with pytest.raises(SweepError, match=r"even in a new process: .*the chip has halted"):
        train()


@pytest.mark.parametrize(
    ("traced", "words"),
    [
        (lambda x: x @ jnp.ones(4), "TypeError: dot_general requires contracting dimensions"),
        (lambda x: x if x[0] else -x, "TracerBoolConversionError: Attempted boolean conversion"),
    ],
)
def test_an_error_while_tracing_is_shown_itself(train, monkeypatch, traced, words):
    fail_at(0, lambda: jax.jit(traced)(jnp.ones(3)), monkeypatch)
    shown = describe_failure(train()).split(": ", 1)[1]
    assert shown.startswith(words)
    assert "test_device_health.py, line" in shown
