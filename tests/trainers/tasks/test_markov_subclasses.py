"""What a subclass of the Markov task inherits once it has changed a part."""

import math
import types

import jax
import jax.numpy as jnp
import pytest

from search_spaces.settings.run import RunSettings
from trainers import Markov

SIZES = {"states": 4, "length": 9, "pool": 3, "seed": 0}


class Brier(Markov):
    def loss(self, outputs, states):
        right = jax.nn.one_hot(states[:, 1:], self.states)
        return ((jax.nn.softmax(outputs) - right) ** 2).sum(axis=-1)


class Sharp(Markov):
    power: float = 1.0

    def member(self, key):
        return jax.nn.softmax(self.power * jnp.log(super().member(key)))


@pytest.mark.parametrize(("kind", "level"), [(Brier, 3 / 4), (Sharp, math.log(4))])
def test_chance_is_a_uniform_guess_under_the_tasks_own_loss(kind, level):
    assert kind(**SIZES).chance("icl_holdout", {})["loss"] == pytest.approx(level)


@pytest.mark.parametrize(
    ("other", "is_missed"),
    [
        ({"length": 20, "pool": 2}, False),
        ({"pool": 4}, True),
        ({"seed": 1}, True),
        ({"states": 6}, True),
        ({"power": 2.0}, True),
    ],
)
def test_any_option_that_makes_other_chains_misses_the_training(other, is_missed):
    options = {f"task.options.{name}": value for name, value in SIZES.items()}
    trained = RunSettings.from_dotted({"task.name": "mine:Sharp"} | options)
    past = (types.SimpleNamespace(task=trained.task),)
    assert Sharp(**SIZES | other).misses_training("iwl", past) == is_missed
