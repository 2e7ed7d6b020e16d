import jax
import jax.numpy as jnp
import numpy as np
import pytest

from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from tests.trainers.short_runs import SMALL, few_shot
from trainers import kernels
from trainers.kernels.accelerator.joined import apart, joined
from trainers.pack import Pack
from trainers.problem import Problem


def test_weights_of_several_types_come_back_as_they_were():
    weights = {
        "a": {"kernel": jnp.arange(6.0).reshape(2, 3), "empty": jnp.zeros((0, 4))},
        "half": jnp.array([1, 2], jnp.bfloat16),
        "scalar": jnp.float32(7),
    }
    state = jnp.int32(3), weights, {}
    assert [leaf.shape for leaf in jax.tree.leaves(joined(state))] == [(), (2,), (7,)]
    jax.tree.map(
        lambda a, b: np.testing.assert_array_equal(a, b, strict=True), apart(joined(state)), state
    )


@pytest.mark.parametrize(
    ("size", "optimizer"),
    [(1, {"name": "sgd"}), (2, {"clip_norm": 0.1, "weight_decay": 0.1})],
    ids=["alone", "packed"],
)
def test_an_accelerators_loop_trains_as_the_plain_one(size, optimizer, monkeypatch):
    settings = SMALL | {"model.arch": "rnn", "model.depth": 1}
    settings |= {f"optimizer.{name}": value for name, value in optimizer.items()}
    runs = [RunSettings.from_dotted(settings | {"optimizer.max_lr": rate}) for rate in (0.01, 0.03)]
    problem = Problem.build(few_shot(runs[0]), Schedule(eval_sequences=2))
    monkeypatch.setattr(kernels, "choose", lambda mesh: kernels.ACCELERATOR)
    ours, plain = (Pack(runs[:size], problem, plain_kernels=plain) for plain in (False, True))
    for pack in (ours, plain):
        pack.train_until(6)
    assert (ours.kernels, ours.steps) == (kernels.ACCELERATOR, [6] * size)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours.states, plain.states
    )
