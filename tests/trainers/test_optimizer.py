import numpy as np
import optax
import pytest

from search_spaces.settings.run import RunSettings
from trainers.optimizer import Hyperparameters, learning_rate, make_optimizer


def test_the_schedule_warms_up_linearly_and_decays_as_a_square_root():
    hyper = Hyperparameters(max_lr=3e-4, warmup_steps=4000.0, seed=0)
    rates = learning_rate(np.array([1, 2000, 4000, 16_000]), hyper)
    np.testing.assert_allclose(rates, [7.5e-8, 1.5e-4, 3e-4, 1.5e-4], rtol=1e-6)


def test_the_first_update_uses_the_rate_of_step_one():
    optimizer = make_optimizer(Hyperparameters(max_lr=0.1, warmup_steps=10.0, seed=0))
    gradient = np.float32([3, -5])
    update, _ = optimizer.update(gradient, optimizer.init(gradient))
    np.testing.assert_allclose(update, [-0.01, 0.01], rtol=1e-4)


def test_weight_decay_is_decoupled_and_clipping_comes_first():
    hyper = Hyperparameters(max_lr=0.1, warmup_steps=1.0, seed=0, weight_decay=0.5, clip_norm=1.0)
    optimizer, weights = make_optimizer(hyper), np.float32([2, 2])
    update, state = optimizer.update(np.float32([30, -40]), optimizer.init(weights), weights)
    np.testing.assert_allclose(update, [-0.1 - 0.1, 0.1 - 0.1], atol=1e-5)
    np.testing.assert_allclose(state[1][0].mu, [0.06, -0.08], rtol=1e-5)


def hyper(**optimizer):
    return Hyperparameters.of(RunSettings(optimizer={"max_lr": 1} | optimizer))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "constant", "warmup_steps": 4}, [0.25, 1, 1, 1, 1]),
        ({"schedule": "constant", "warmup_steps": 0}, [1, 1, 1, 1, 1]),
        ({"warmup_steps": 0}, [1, 1 / 2, 8**-0.5, 1 / 4, 1 / 10]),
        ({"schedule": "cosine", "warmup_steps": 4, "decay_steps": 16}, [0.25, 1, 0.75, 0, 0]),
        ({"schedule": "cosine", "warmup_steps": 0, "decay_steps": 1}, [0, 0, 0, 0, 0]),
    ],
)
def test_the_other_schedules(settings, expected):
    rates = learning_rate(np.array([1, 4, 8, 16, 100]), hyper(**settings))
    np.testing.assert_allclose(rates, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({"b1": 0.5, "b2": 0.7}, optax.adam(1.0, 0.5, 0.7)),
        ({"b1": 0}, optax.adam(1.0, 0)),
        ({"name": "sgd"}, optax.sgd(1.0, 0.9)),
        ({"name": "sgd", "b1": 0}, optax.sgd(1.0)),
    ],
)
def test_the_moments_are_optaxs(settings, reference):
    gradients = np.float32([[3, -5], [1, 2], [-4, 1]])

    def last_update(optimizer):
        state = optimizer.init(gradients[0])
        for gradient in gradients:
            update, state = optimizer.update(gradient, state)
        return update

    ours = make_optimizer(hyper(schedule="constant", warmup_steps=0, **settings))
    np.testing.assert_allclose(last_update(ours), last_update(reference), rtol=1e-5)
