import jax
import numpy as np
import pytest

from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from tests.trainers.short_runs import SMALL, few_shot
from trainers.pack import Pack, runs_to_a_batch
from trainers.problem import Problem

SETTINGS = SMALL | {"model.arch": "rnn", "model.depth": 1, "model.dropout": 0.2}


def runs_of(seeds):
    return [
        RunSettings.from_dotted(SETTINGS | {"seed": seed, "optimizer.max_lr": 0.01 * (1 + index)})
        for index, seed in enumerate(seeds)
    ]


@pytest.mark.parametrize(
    ("seeds", "sharing"),
    [([3], None), ([3, 3, 3], 3), ([0, 0, 1, 1, 1, 1], 2), ([0, 1, 0, 1], 1), ([0, 0, 1], 1)],
)
def test_neighbours_share_a_batch_only_if_they_have_one_seed(seeds, sharing):
    assert runs_to_a_batch(runs_of(seeds)) == sharing


@pytest.fixture(scope="module")
def runs():
    return runs_of([0, 0, 1, 1])


@pytest.fixture(scope="module")
def problem(runs):
    return Problem.build(few_shot(runs[0]), Schedule(eval_sequences=2))


def states_at(step, runs, problem):
    pack = Pack(runs, problem)
    pack.train_until(step)
    return pack.states


def test_each_member_trains_on_the_batches_of_its_own_seed(runs, problem):
    for run, packed in zip(runs, states_at(6, runs, problem), strict=True):
        [alone] = states_at(6, [run], problem)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), packed, alone)


def test_members_that_are_behind_ahead_or_diverged_end_as_they_would_have(runs, problem):
    at = {step: states_at(step, runs, problem) for step in (0, 1, 4, 6, 9)}
    spoilt = jax.tree.map(lambda x: np.full_like(x, np.nan), at[1][3].params)
    pack = Pack(runs, problem)
    pack.states = [at[4][0], at[0][1], at[9][2], at[1][3]._replace(params=spoilt)]
    pack.train_until(6)
    assert pack.steps == [6, 6, 9, 2]
    assert pack.diverged == [False, False, False, True]
    jax.tree.map(np.testing.assert_array_equal, pack.states[:3], [at[6][0], at[6][1], at[9][2]])
