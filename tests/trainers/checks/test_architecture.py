import flax.linen as nn
import jax.numpy as jnp
import pytest

from search_spaces.errors import InputError
from trainers import check_architecture
from trainers.models.recurrent import GRULayer, RecurrentStack
from trainers.models.state_space import StateSpaceLayer


class Doing(nn.Module):
    action: object

    @nn.compact
    def __call__(self, x):
        return self.action(x)


@pytest.mark.parametrize(
    "module",
    [
        RecurrentStack(GRULayer, 1),
        RecurrentStack(StateSpaceLayer, 1, (0.0, 1.0)),
        nn.Conv(8, 3, padding="CAUSAL"),
    ],
)
def test_causal_modules_pass(module):
    check_architecture(module, width=8, time=5)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: nn.Conv(8, 3)(x), "position 0 depends on the input at position 1"),
        (lambda x: x + nn.Conv(8, 3, kernel_init=nn.initializers.zeros)(x), "future"),
        (lambda x: jnp.cumsum(x, axis=0), "mixes the sequences"),
        (lambda x: x[:, -1], r"returned \(3, 8\)"),
        (lambda x: (x, x), "returned a tuple"),
        (jnp.log, "NaN"),
        (lambda x: nn.BatchNorm(use_running_average=False)(x), "only in training"),
        (lambda x: x @ x, r"raised TypeError: .*\(test_architecture.py, line \d+\)"),
    ],
)
def test_a_broken_module_is_told_why(action, message):
    with pytest.raises(InputError, match=message):
        check_architecture(Doing(action), width=8, time=5)
