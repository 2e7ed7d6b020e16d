"""The public check of a task, on sound tasks and on the slips that an author makes."""

import runpy

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from search_spaces.errors import InputError
from tests.orchestrator.second_task.level_task import Level
from tests.shared_files import ROOT
from tests.trainers.tasks.every_task import TASKS, small_task
from trainers import check_task
from trainers.tasks.markov import Markov

Recall = runpy.run_path(str(ROOT / "examples/own_task/my_tasks.py"))["Recall"]


def changed(base=Level, **members):
    return type("Mine", (base,), members)()


@pytest.mark.slow
# Of the two labels on the ICL probe, a spelled one's first token does give the rest away.
@pytest.mark.parametrize("name", [name for name in TASKS if name != "spelled"])
def test_every_task_passes(name, tmp_path):
    check_task(small_task(name, tmp_path))


def whole_batch_of(draw):
    return lambda self, key, arrays, size: draw(key, (size, self.readings))


SLIPS = {
    "sample ignores its random key": {
        "sample": whole_batch_of(lambda key, shape: jax.random.normal(jax.random.key(0), shape))
    },
    "randomness from elsewhere": {
        "sample": whole_batch_of(lambda key, s: jax.random.normal(key, s) + np.random.rand(*s))
    },
    r"sample gave an array of the shape \(6, 37\)": {
        "sample": whole_batch_of(lambda key, shape: jax.random.normal(key, shape[::-1]))
    },
    "returns different values at each call": {"arrays": lambda self: np.random.rand(4)},
    "render should return a tuple": {"render": lambda self, key, arrays, readings: readings},
    "token_count is 6, but net.backbone got 5": {"token_count": 6},
    r"net.backbone got \(37, 5, 1\)": {"predict": lambda self, net, x: net.backbone(x[..., None])},
    "never calls net.backbone": {"predict": lambda self, net, x: nn.Dense(5)(x)},
    r"predict raised AttributeError.*test_task.py, line": {
        "predict": lambda self, net, x: net.widht
    },
    r"score gave loss the shape \(\)": {"score": lambda self, a, s, out: {"loss": out.mean()}},
    "score gives no loss": {"score": lambda self, arrays, readings, out: {"error": out}},
    "a loss of NaN": {"score": lambda self, a, s, out: {"loss": jnp.log(-1 - out**2)}},
    "chance gives los, which": {"chance": lambda self, probe, means: {"los": 1}},
    "baselines gives zero": {"baselines": lambda self, a, s, x: {"zero": {"loss": x}}},
    "the probe fresh returns different sequences at each call": {
        "sample_probe": lambda self, name, key, a, n: self.sample(key, a, n) + np.random.rand()
    },
    "fresh and other_fresh are the same": {
        "sample_probe": lambda self, name, key, a, size: self.sample(jax.random.key(0), a, size)
    },
    r"the output\[:, 0\] sees argument 1\[:, 0\] of predict": {
        "render": lambda self, key, arrays, readings: (3 * readings[:, 1:] + 1,)
    },
}


QUICK = "sample", "arrays", "token_count", "the output"


@pytest.mark.parametrize(
    "message",
    [pytest.param(m, marks=() if m.startswith(QUICK) else pytest.mark.slow) for m in SLIPS],
)
def test_a_slip_is_named(message):
    with pytest.raises(InputError, match=f"^Mine: .*{message}"):
        check_task(changed(**SLIPS[message]))


def test_a_class_in_the_place_of_an_instance_is_refused():
    with pytest.raises(InputError, match=r"Level: is not an instance"):
        check_task(Level)


def next_token(shift):
    """Random tokens, of which every third is scored."""

    def predict(self, net, tokens):
        shown = tokens[:, 1 - shift : 6 - shift]
        return nn.Dense(9)(net.backbone(net.embedding("tokens", 9)[shown]))

    def score(self, arrays, tokens, logits):
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:])
        return {"loss": loss * (tokens[:, :-1] % 3 == 0)}

    return {
        "sample": whole_batch_of(lambda key, shape: jax.random.randint(key, shape, 0, 9)),
        "sample_probe": lambda self, name, *rest: self.sample(*rest),
        "render": lambda self, key, arrays, tokens: (tokens,),
        "baselines": lambda *_: {},
        "predict": predict,
        "score": score,
    }


def test_a_target_may_be_a_later_input_but_not_one_that_its_output_sees():
    check_task(changed(**next_token(shift=1)))
    with pytest.raises(InputError, match=r"leaks .* output\[:, 0\] sees argument 1\[:, 1\]"):
        check_task(changed(**next_token(shift=0)))


def test_a_leak_is_found_where_the_outputs_are_log_probabilities():
    def score(self, arrays, tokens, logs):
        return {"loss": -jnp.take_along_axis(logs, tokens[:, 1:, None], axis=2)[..., 0]}

    with pytest.raises(InputError, match=r"leaks .* output\[:, 0\] sees argument 1\[:, 1\]"):
        check_task(changed(**next_token(shift=0) | {"score": score}))


@pytest.mark.slow
def test_copying_from_a_fixed_place_has_to_be_meant():
    with pytest.raises(InputError, match="copies = True"):
        check_task(Recall(pairs=1))
    check_task(type("Copy", (Recall,), {"copies": True})(pairs=1))


@pytest.mark.parametrize("shift", [1, -1])
def test_a_target_that_is_none_of_the_outputs_is_refused(shift):
    class Shifted(Markov):
        def sequences(self, key, members):
            size = len(members), self.length
            return (jax.random.randint(key, size, 0, self.states) + shift,)

    with pytest.raises(InputError, match="a loss of NaN"):
        check_task(Shifted(states=3, length=9, pool=4, seed=0))
