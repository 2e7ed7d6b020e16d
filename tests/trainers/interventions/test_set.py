"""A `set` on its ramp and in a pack. tests/laws compares it with a second stage."""

import jax
import numpy as np
import pytest

from search_spaces.settings.run import DataSettings, RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.segments import segments_of
from tests.trainers.short_runs import SMALL, few_shot, start
from trainers import kernels
from trainers.interventions.ramps import ramped
from trainers.optimizer import Hyperparameters
from trainers.pack import Pack
from trainers.problem import Problem
from trainers.task_data import TaskData
from trainers.tasks.few_shot.dataset import build_dataset, padded, with_zipf
from trainers.tasks.few_shot.sources.source import Gaussian
from trainers.tasks.regression import Regression

RATE = "optimizer.max_lr"


def rates(*entries):
    """Of the updates from steps 0 to 7, if the run's own is 1."""
    run = RunSettings.from_dotted({RATE: 1, "interventions": entries})
    for step in range(8):
        segment = [each for each in segments_of(run) if each.start <= step][-1]
        hyper = Hyperparameters.of(segment.settings(run))
        yield float(ramped(segment.ramps, step, None, None, hyper)[2].max_lr)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([{"from": 2, "until": 4}], [1, 1, 5, 5, 1, 1, 1, 1]),
        ([{"from": 2, "ramp": 1}], [1, 1, 5, 5, 5, 5, 5, 5]),
        ([{"from": 2, "ramp": 4}], [1, 1, 2, 3, 4, 5, 5, 5]),
        ([{"ramp": 4, "until": 3}], [2, 3, 4, 1, 1, 1, 1, 1]),
        ([{"set": {RATE: 3}, "from": 4, "ramp": 2, "until": 7}, {}], [5, 5, 5, 5, 4, 3, 3, 5]),
        ([{"ramp": 4}, {"set": {RATE: 9}, "from": 1, "until": 2}], [2, 9, 4, 5, 5, 5, 5, 5]),
    ],
)
def test_the_value_of_each_update(entries, expected):
    assert list(rates(*({"set": {RATE: 5}} | each for each in entries))) == expected


@pytest.mark.parametrize("zipf", [0, 3])
def test_a_traced_exponent_gives_the_usual_frequencies(zipf):
    data = DataSettings(classes=500, labels=4, features=2, zipf=zipf)
    usual = padded(build_dataset(Gaussian(), data), data)
    ours = jax.jit(with_zipf, static_argnums=1)(usual, 500, np.float32(zipf)).thresholds
    assert (np.asarray(ours[499:]) == 2**32 - 1).all()
    shares = (np.diff(np.asarray(each, float), prepend=0) for each in (ours, usual.thresholds))
    np.testing.assert_allclose(*shares, rtol=1e-3, atol=2)


class Harder(Regression):
    def chance(self, probe, means):
        return {"loss": self.noise}


@pytest.mark.slow
def test_a_train_row_on_a_ramp_has_the_chance_level_of_its_last_batch():
    entry = {"set": {"task.options.noise": 5}, "ramp": 4}
    settings = {"task.name": f"{__name__}:Harder", "task.options.noise": 1, "interventions": entry}
    run = RunSettings.from_dotted(settings | {"model.arch": "rnn", "model.depth": 1})
    task = Harder.of(run, TaskData())
    pack = Pack([run], Problem(task, task.arrays(), {}, task.description))
    for step, level in {1: 2, 4: 5, 5: 5}.items():
        pack.states = [pack.states[0]._replace(step=np.int32(step))]
        assert {row.chance for row in pack.evaluate()[0] if row.metric == "loss"} == {level}


@pytest.mark.slow
def test_one_call_trains_across_changes_as_single_steps_do():
    entry = {"set": {RATE: 0.1}, "from": 2, "until": 4}
    settings = {"model.arch": "rnn", "model.depth": 1, "interventions": entry}
    at_once, by_steps = (start(settings, eval_sequences=2) for _ in range(2))
    at_once.train_until(5)
    for step in range(6):
        by_steps.train_until(step)
    jax.tree.map(np.testing.assert_array_equal, at_once.states, by_steps.states)


@pytest.mark.slow
def test_a_pack_at_unequal_steps_ramps_as_runs_that_set_each_value_alone(monkeypatch):
    """The pack is an accelerator's, and shares its batches."""
    settings = SMALL | {"model.arch": "rnn", "model.depth": 1, "data.p_bursty": 1}

    def values(share):
        return {"data.p_bursty": 1 - share, "data.zipf": 2 * share, "optimizer.weight_decay": share}

    def pack(entries, *max_lrs, **options):
        given = settings | {"interventions": entries}
        runs = [RunSettings.from_dotted(given | {RATE: rate}) for rate in max_lrs]
        return Pack(runs, Problem.build(few_shot(runs[0]), Schedule(eval_sequences=2)), **options)

    monkeypatch.setattr(kernels, "choose", lambda mesh: kernels.ACCELERATOR)
    ours = pack([{"set": values(1), "from": 2, "ramp": 4}], 0.01, 0.03)
    behind = ours.states[1]
    ours.train_until(3)
    ours.states = [ours.states[0], behind]
    ours.train_until(7)
    stairs = [{"set": values(n / 4), "from": 1 + n} for n in range(1, 5)]
    for state, rate in zip(ours.states, (0.01, 0.03), strict=True):
        alone = pack(stairs, rate, plain_kernels=True)
        alone.train_until(7)
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), [state], alone.states
        )
