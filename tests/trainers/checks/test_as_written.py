"""What a module asks for is done, refused or warned of, and never passed over."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest
from flax import nnx

from search_spaces.errors import InputError
from search_spaces.settings.run import ModelSettings
from trainers import check_architecture
from trainers.models import custom

pytestmark = pytest.mark.slow
SIZES = {"width": 4, "time": 3}


class Assigning(nnx.Module):
    def __init__(self, change):
        self.gain, self.change = nnx.Param(jnp.full(4, 0.1)), change

    def __call__(self, x):
        self.gain[...] = self.change(self.gain[...])
        return x * self.gain[...]


@pytest.mark.parametrize("change", [lambda w: 0.99 * w, lambda w: w.clip(-1, 1)])
def test_a_weight_that_a_pass_changes_is_refused(change):
    with pytest.raises(InputError, match="__call__ changes the weight gain, which would be lost"):
        check_architecture(Assigning(change), **SIZES)


class Usual(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.WeightNorm(nnx.Linear(4, 4, rngs=rngs), rngs=rngs)
        self.second = nnx.SpectralNorm(nnx.Linear(4, 4, rngs=rngs), rngs=rngs)
        self.third = nnx.Linear(4, 4, rngs=rngs)

    def __call__(self, x):
        return nnx.remat(lambda layer, x: layer(x))(self.third, self.second(self.first(x)))


def test_flaxs_own_norms_and_transforms_of_weights_pass():
    check_architecture(Usual(nnx.Rngs(0)), **SIZES, warn=pytest.fail)


class Named(nnx.Module):
    def __init__(self, deterministic=True, rng: nnx.Rngs | None = None):
        self.drawn = nnx.Param(jax.random.normal((rng or nnx.Rngs(0))()))
        self.gain = 1.0 if deterministic else 2.0

    def __call__(self, x):
        return x * self.gain


def test_an_nnx_constructor_gets_its_options_and_the_runs_keys_under_any_name():
    def started(seed, training, **options):
        model = ModelSettings(arch=f"{__name__}:Named", options=tuple(options.items()))
        module = custom.build(model)
        y, variables = module.init_with_output(
            {"params": jax.random.key(seed), "dropout": jax.random.key(0)}, 1.0, training
        )
        return y, float(variables["params"]["drawn"])

    assert [started(0, training)[0] for training in (False, True)] == [1, 2]
    assert [started(0, training, deterministic=False)[0] for training in (False, True)] == [2, 2]
    assert started(0, False)[1] != started(1, False)[1]


class Unaware(nn.Module):
    @nn.compact
    def __call__(self, x, **named):
        return nn.Dropout(0.5, deterministic=not named.get("train"))(x)


class Aware(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return Unaware()(x, train=train)


@pytest.mark.parametrize(("module", "count"), [(Unaware(), 1), (Aware(), 0)])
def test_a_dropout_that_is_never_on_is_warned_of(module, count):
    check_architecture(module, **SIZES, warn=(heard := []).append)
    assert ["its dropout is off in training too" in each for each in heard] == [True] * count


class Plain(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x * self.param("gain", lambda _: 1.0)


def test_a_weight_may_start_as_a_plain_number():
    check_architecture(Plain(), **SIZES, warn=pytest.fail)
